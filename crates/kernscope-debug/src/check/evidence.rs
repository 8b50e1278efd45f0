//! Says where a tensor is not finite, and what went into it there.

use kernscope_graph::{Op, Tally, TensorStatistics};
use kernscope_registry::Call;
use kernscope_tensor::{HostTensor, Layout, Result, Scalar, Shape, TensorType};

use crate::text::quoted;
use crate::walk::survey_host;
use crate::{Finding, FindingKind, InputValue};

/// The inputs of a concatenation may be hundreds.
const SHOWN_INPUTS: usize = 6;

/// What is new in a result: a NaN where no input had one, or else an infinity where all were finite.
pub(super) fn novelty<'s>(
    mut inputs: impl Iterator<Item = &'s TensorStatistics>,
    output: &TensorStatistics,
) -> Option<FindingKind> {
    match (output.nans.count, output.infinities().count) {
        (0, 0) => None,
        (0, _) => inputs
            .all(TensorStatistics::is_finite)
            .then_some(FindingKind::Inf),
        _ => inputs
            .all(|input| input.nans.count == 0)
            .then_some(FindingKind::Nan),
    }
}

/// Whether a survey has the sort of value that a finding is about.
pub(super) fn has(survey: &TensorStatistics, kind: FindingKind) -> bool {
    match kind {
        FindingKind::Nan => survey.nans.count > 0,
        _ => !survey.is_finite(),
    }
}

/// A finding on a tensor's NaNs, or on its infinities if it has none. Its message has no full stop yet.
pub(super) fn locate(
    kind: FindingKind,
    name: &str,
    op: &str,
    ty: &TensorType,
    survey: &TensorStatistics,
) -> Finding {
    let (what, Tally { count, first, .. }) = match (
        survey.nans.count,
        survey.positive.count,
        survey.negative.count,
    ) {
        (1.., ..) => ("NaN", survey.nans),
        (_, 0, _) => ("-Inf", survey.negative),
        (_, _, 0) => ("+Inf", survey.positive),
        _ => ("Inf", survey.infinities()),
    };
    let index = ty.shape.coordinates(first as usize);
    let elements = ty.shape.elements();
    let message =
        format!("{what} in {count} of the {elements} elements of {ty}, first at {index:?}");
    Finding {
        index: Some(index),
        ..Finding::new(kind, name, op, message)
    }
}

/// Whether an element of a result goes with the elements at the same place in the inputs.
pub(super) fn keeps_places(call: &Call) -> bool {
    matches!(call.op(), Op::Map(_) | Op::Softmax { .. } | Op::Norm { .. })
}

/// Ends a finding's first sentence with the values that went into its element, of a result of this shape.
pub(super) fn add_inputs<'n>(
    finding: &mut Finding,
    inputs: impl Iterator<Item = (&'n str, Result<HostTensor>)>,
    same_places: Option<&Shape>,
) -> Result<()> {
    for (name, input) in inputs.take(SHOWN_INPUTS) {
        let input = input?;
        let element = same_places
            .zip(finding.index.as_ref())
            .and_then(|(shape, at)| element(&input, shape, at));
        let value = match (element, survey_host(&input)?) {
            (Some(element), _) => element.to_string(),
            (None, TensorStatistics { range: None, .. }) => continue,
            (
                None,
                survey @ TensorStatistics {
                    range: Some((least, greatest)),
                    ..
                },
            ) => {
                let least = if survey.negative.count > 0 {
                    f64::NEG_INFINITY
                } else {
                    least
                };
                let greatest = if survey.positive.count > 0 {
                    f64::INFINITY
                } else {
                    greatest
                };
                format!(
                    "from {} to {}",
                    Scalar::Float(least),
                    Scalar::Float(greatest)
                )
            }
        };
        let opening = if finding.inputs.is_empty() {
            ", where"
        } else {
            " and"
        };
        let subject = if name.is_empty() {
            "the input".to_owned()
        } else {
            quoted(name)
        };
        finding.message += &format!("{opening} {subject} is {value}");
        finding.inputs.push(InputValue {
            name: name.to_owned(),
            value,
        });
    }
    finding.message.push('.');
    Ok(())
}

fn element(input: &HostTensor, result: &Shape, index: &[usize]) -> Option<Scalar> {
    let layout = Layout::contiguous(input.shape()).broadcast(result).ok()?;
    input.get(
        index
            .iter()
            .zip(layout.strides())
            .map(|(&at, &stride)| at * stride as usize)
            .sum(),
    )
}
