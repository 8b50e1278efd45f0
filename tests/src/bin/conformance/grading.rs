//! Runs one case on one device, and grades it.

use std::path::Path;

use kernscope::{
    Device, Error, ErrorKind, Fate, HostTensor, Model, Port, Result, Tolerance, Value,
};

use crate::case::Case;
use crate::outcome::{Grade, Outcome};

/// A decoder has an output for each part of its cache, which would fill the screen.
const ERRORS_SHOWN: usize = 5;

pub(crate) fn run(case: &Case, device: &Device) -> Outcome {
    let worst = Model::load(device, &case.model).and_then(|model| {
        let grader = Grader {
            case,
            device,
            model,
        };
        let outcomes = case
            .data_sets
            .iter()
            .map(|folder| grader.run(folder))
            .collect::<Result<Vec<_>>>()?;
        Ok(outcomes
            .into_iter()
            .max_by_key(|outcome| outcome.grade)
            .expect("a case has a data set"))
    });
    worst.unwrap_or_else(|error| {
        let grade = if error.kind() == ErrorKind::Unsupported {
            Grade::Refused
        } else {
            Grade::Wrong
        };
        Outcome::new(
            grade,
            error
                .to_string()
                .trim_start_matches(&format!("{}: ", case.model.display())),
        )
    })
}

/// A case whose model has loaded.
struct Grader<'a> {
    case: &'a Case,
    device: &'a Device,
    model: Model,
}

impl Grader<'_> {
    fn run(&self, data_set: &Path) -> Result<Outcome> {
        let ports = self.model.inputs();
        let mut inputs = Vec::new();
        for (port, value) in ports.iter().zip(read(data_set, "input", ports)?) {
            inputs.push((
                port.name.as_str(),
                value.try_map(|tensor| self.device.upload(tensor))?,
            ));
        }
        // Strict mode refuses a step on the host. If it does, the case runs again without it, and keeps the reason.
        let (outputs, on_host) = match self.outputs(&inputs, true) {
            Err(refusal) if refusal.kind() == ErrorKind::Unsupported && self.device.is_gpu() => {
                (self.outputs(&inputs, false)?, Some(refusal.to_string()))
            }
            outputs => (outputs?, self.folded_output(&inputs)?),
        };
        let outcome = self.grade(&outputs, &read(data_set, "output", self.model.outputs())?)?;
        Ok(match on_host {
            Some(why) if outcome.grade == Grade::Passed => Outcome::new(Grade::Host, why),
            _ => outcome,
        })
    }

    fn outputs(&self, inputs: &[(&str, Value)], strict: bool) -> Result<Vec<Value<HostTensor>>> {
        self.device.set_strict(strict);
        self.model
            .run_values(inputs)?
            .iter()
            .map(|value| value.try_map(|tensor| tensor.to_host()))
            .collect()
    }

    /// Strict mode allows folding, but an output that was folded is no result of the GPU.
    fn folded_output(&self, inputs: &[(&str, Value)]) -> Result<Option<String>> {
        if !self.device.is_gpu() {
            return Ok(None);
        }
        let nodes = self.model.nodes();
        let fates = self.model.source_nodes(inputs)?;
        let is_folded = |port: &&Port| {
            let producer = nodes.iter().find(|node| node.outputs.contains(&port.name));
            let source =
                producer.and_then(|node| fates.iter().find(|source| source.name == node.name));
            source.is_some_and(|source| source.fate == Fate::Folded)
        };
        let folded = self.model.outputs().iter().find(is_folded);
        Ok(folded.map(|port| format!("output '{}' is computed while planning", port.name)))
    }

    fn grade(
        &self,
        outputs: &[Value<HostTensor>],
        expected: &[Value<HostTensor>],
    ) -> Result<Outcome> {
        let operators = &self.case.operators;
        let is_repeatable = self.case.is_repeatable();
        let mut errors = Vec::new();
        let mut shortfall = None;
        for ((port, actual), expected) in self.model.outputs().iter().zip(outputs).zip(expected) {
            let place = |error: Error| error.at(format_args!("output '{}'", port.name));
            let tolerance = self.case.tolerance(&port.name);
            compare_types(actual, expected).map_err(place)?;
            match compare_values(actual, expected, tolerance).map_err(place) {
                // A short draw can equal the expected one by luck, which must not change the grade.
                compared
                    if !is_repeatable
                        && (operators.draws() || (operators.may_draw() && compared.is_err())) =>
                {
                    shortfall = Some(Outcome::new(
                        Grade::Random,
                        "the expected values are one draw from NumPy",
                    ));
                }
                Ok(difference) => errors.push(format!("{difference:.1e}")),
                Err(error)
                    if compare_values(actual, expected, with_noise(tolerance, expected))
                        .is_ok() =>
                {
                    shortfall = Some(Outcome::new(Grade::Noise, error));
                }
                Err(error) if self.case.is_disputed => {
                    shortfall = Some(Outcome::new(Grade::Disputed, error));
                }
                Err(error) => return Err(error),
            }
        }
        errors.truncate(ERRORS_SHOWN);
        let passed = format!("its first outputs are off by {}", errors.join(", "));
        Ok(shortfall.unwrap_or_else(|| Outcome::new(Grade::Passed, passed)))
    }
}

/// Adds the last place of the greatest finite expected value, taken as an `f32`.
fn with_noise(tolerance: Tolerance, expected: &Value<HostTensor>) -> Tolerance {
    let magnitudes = expected
        .tensors()
        .iter()
        .flat_map(HostTensor::scalars)
        .map(|value| value.to_f64().abs());
    let greatest = magnitudes
        .filter(|magnitude| magnitude.is_finite())
        .fold(0.0, f64::max);
    Tolerance {
        absolute: tolerance.absolute + greatest * f64::from(f32::EPSILON),
        ..tolerance
    }
}

fn compare_types(actual: &Value<HostTensor>, expected: &Value<HostTensor>) -> Result<()> {
    let actual = actual.map(|tensor| tensor.ty().to_string());
    let expected = expected.map(|tensor| tensor.ty().to_string());
    if actual != expected {
        return Err(Error::new(
            ErrorKind::Invalid,
            format_args!("got {actual:?}, expected {expected:?}"),
        ));
    }
    Ok(())
}

/// The greatest difference, if all are allowed.
fn compare_values(
    actual: &Value<HostTensor>,
    expected: &Value<HostTensor>,
    allowed: Tolerance,
) -> Result<f64> {
    let mut greatest = 0.0;
    for (actual, expected) in actual.tensors().iter().zip(expected.tensors()) {
        greatest = allowed.check(actual, expected)?.max(greatest);
    }
    Ok(greatest)
}

/// The files of a data set go by position.
fn read(data_set: &Path, role: &str, ports: &[Port]) -> Result<Vec<Value<HostTensor>>> {
    let read = |(position, port): (usize, &Port)| {
        port.read(data_set.join(format!("{role}_{position}.pb")))
    };
    // A file that cannot be read must not pass for a refusal of the model.
    ports
        .iter()
        .enumerate()
        .map(read)
        .collect::<Result<_>>()
        .map_err(|error| Error::new(ErrorKind::Io, error))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::operators::Operators;

    /// Grades a field case after putting other files in the place of some of its own, and filing it
    /// under an operator with that many inputs.
    fn grade_with(replacements: &[(&str, &str)], node: (&str, usize)) -> Outcome {
        grade_with_settings(replacements, node, "{}")
    }

    fn grade_with_settings(
        replacements: &[(&str, &str)],
        (op_type, inputs): (&str, usize),
        settings: &str,
    ) -> Outcome {
        let field = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases/field");
        let folder = tempfile::tempdir();
        let folder = folder.as_ref().unwrap().path();
        fs::create_dir(folder.join("test_data_set_0")).unwrap();
        for file in [
            "model.onnx",
            "test_data_set_0/input_0.pb",
            "test_data_set_0/output_0.pb",
        ] {
            fs::copy(field.join("tanh_large").join(file), folder.join(file)).unwrap();
        }
        for (file, other) in replacements {
            fs::copy(field.join(other), folder.join(file)).unwrap();
        }
        fs::write(folder.join("data.json"), settings).unwrap();
        let mut case = Case::find_all(folder).unwrap().remove(0);
        case.operators = Operators::of_one(op_type, inputs);
        run(&case, &Device::cpu())
    }

    #[test]
    fn other_values_and_other_types_are_wrong() {
        assert_eq!(grade_with(&[], ("Tanh", 1)).grade, Grade::Passed);
        let cases = [
            ("tanh_large/test_data_set_0/input_0.pb", "differ"),
            ("is_nan/test_data_set_0/output_0.pb", "bool"),
        ];
        for (other, cause) in cases {
            let outcome = grade_with(&[("test_data_set_0/output_0.pb", other)], ("Tanh", 1));
            assert!(
                outcome.grade == Grade::Wrong && outcome.reason.contains(cause),
                "{outcome}"
            );
        }
    }

    #[test]
    fn a_draw_has_one_grade_whether_or_not_it_matches() {
        let other_values = [(
            "test_data_set_0/output_0.pb",
            "tanh_large/test_data_set_0/input_0.pb",
        )];
        let grades = |node| [&[][..], &other_values].map(|files| grade_with(files, node).grade);
        assert_eq!(grades(("Bernoulli", 1)), [Grade::Random, Grade::Random]);
        assert_eq!(grades(("Dropout", 3)), [Grade::Passed, Grade::Random]);
        assert_eq!(grades(("Dropout", 2)), [Grade::Passed, Grade::Wrong]);

        let settings = r#"{"atol_by_output": {}}"#;
        let grades = [&[][..], &other_values]
            .map(|files| grade_with_settings(files, ("Bernoulli", 1), settings).grade);
        assert_eq!(grades, [Grade::Passed, Grade::Wrong]);
    }
}
