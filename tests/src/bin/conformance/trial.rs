//! Runs one case on one device, and grades it.

use std::path::Path;

use kernscope::{Device, Error, ErrorKind, Fate, HostTensor, Model, Port, Result, Tensor, read_onnx_tensor};

use crate::case::Case;
use crate::outcome::{Grade, Outcome};

pub(crate) fn run(case: &Case, device: &Device) -> Outcome {
    let worst = Model::load(device, &case.model).and_then(|model| {
        let trial = Trial { case, device, model };
        let outcomes = case.data_sets.iter().map(|folder| trial.run(folder)).collect::<Result<Vec<_>>>()?;
        Ok(outcomes.into_iter().max_by_key(|outcome| outcome.grade).expect("a case has a data set"))
    });
    worst.unwrap_or_else(|error| {
        let grade = if error.kind() == ErrorKind::Unsupported { Grade::Refused } else { Grade::Wrong };
        Outcome::new(grade, error.to_string().trim_start_matches(&format!("{}: ", case.model.display())))
    })
}

struct Trial<'a> {
    case: &'a Case,
    device: &'a Device,
    model: Model,
}

impl Trial<'_> {
    fn run(&self, data_set: &Path) -> Result<Outcome> {
        let values = read(data_set, "input", self.model.inputs())?;
        let tensors = values.iter().map(|value| self.device.upload(value)).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<_> =
            self.model.inputs().iter().map(|port| port.name.as_str()).zip(&tensors).collect();

        let (outputs, on_host) = match self.outputs(&inputs, true) {
            Err(refusal) if refusal.kind() == ErrorKind::Unsupported && self.device.is_gpu() => {
                (self.outputs(&inputs, false)?, Some(refusal.to_string()))
            }
            outputs => (outputs?, self.folded_output(&inputs)?),
        };
        let outcome = self.compare(&outputs, &read(data_set, "output", self.model.outputs())?)?;
        Ok(match on_host {
            Some(why) if outcome.grade == Grade::Passed => Outcome::new(Grade::Host, why),
            _ => outcome,
        })
    }

    fn outputs(&self, inputs: &[(&str, &Tensor)], strict: bool) -> Result<Vec<HostTensor>> {
        self.device.set_strict(strict);
        self.device.download(&self.model.run(inputs)?.iter().collect::<Vec<_>>())
    }

    /// Strict mode allows folding, but an output that was folded is no result of the GPU.
    fn folded_output(&self, inputs: &[(&str, &Tensor)]) -> Result<Option<String>> {
        if !self.device.is_gpu() {
            return Ok(None);
        }
        let nodes = self.model.source_nodes(inputs)?;
        let is_folded =
            |name: String| nodes.iter().any(|node| node.name == name && node.fate == Fate::Folded);
        let mut outputs = self.model.outputs().iter();
        let folded = outputs.find(|port| self.case.outline.producer(&port.name).is_some_and(is_folded));
        Ok(folded.map(|port| format!("output '{}' is computed while planning", port.name)))
    }

    fn compare(&self, outputs: &[HostTensor], expected: &[HostTensor]) -> Result<Outcome> {
        let mut greatest = 0.0_f64;
        for ((port, actual), expected) in self.model.outputs().iter().zip(outputs).zip(expected) {
            match self.case.tolerance(&port.name).check(actual, expected) {
                Ok(difference) => greatest = greatest.max(difference),
                Err(_) if self.case.outline.is_random() && actual.ty() == expected.ty() => {
                    return Ok(Outcome::new(Grade::Random, "the expected values are one draw from NumPy"));
                }
                Err(error) => return Err(error.at(format_args!("output '{}'", port.name))),
            }
        }
        Ok(Outcome::new(Grade::Passed, format_args!("the greatest error is {greatest:.1e}")))
    }
}

/// The files of a data set go by position. One that cannot be read must not pass for a refusal of the model.
fn read(data_set: &Path, role: &str, ports: &[Port]) -> Result<Vec<HostTensor>> {
    let read = |position| Ok(read_onnx_tensor(data_set.join(format!("{role}_{position}.pb")))?.1);
    (0..ports.len()).map(read).collect::<Result<_>>().map_err(|error| Error::new(ErrorKind::Io, error))
}
