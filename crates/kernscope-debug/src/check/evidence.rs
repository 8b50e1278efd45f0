//! Says where a tensor is not finite, and what went into it there.

use kernscope_graph::TensorStatistics;
use kernscope_tensor::{HostTensor, Layout, Result, Scalar, Shape};

use super::dependence::Levels;
use crate::diagnosis::{Finding, FindingKind, InputValue};
use crate::walk::statistics_of;
use crate::wording::quoted;

/// The inputs of a concatenation may be hundreds.
const SHOWN_INPUTS: usize = 6;

/// A finding on the elements of a tensor that have a level above 0. Its message has no full stop yet.
pub(super) fn locate(
    kind: FindingKind,
    name: &str,
    op: &str,
    tensor: &HostTensor,
    elements: &Levels,
) -> Finding {
    let mut bad = TensorStatistics::default();
    for (index, (value, &level)) in tensor.scalars().zip(elements.as_slice()).enumerate() {
        if level > 0 {
            bad.add(index, value.to_f64());
        }
    }
    let (what, tally) = if bad.nans.count > 0 {
        ("NaN", bad.nans)
    } else if bad.positive.count == 0 {
        ("-Inf", bad.negative)
    } else if bad.negative.count == 0 {
        ("+Inf", bad.positive)
    } else {
        ("Inf", bad.infinities())
    };
    let index = tensor.shape().coordinates(tally.first as usize);
    let message = format!(
        "{what} in {} of the {} elements of {}, first at {index:?}",
        tally.count,
        tensor.shape().elements(),
        tensor.ty()
    );
    Finding {
        index: Some(index),
        ..Finding::new(kind, name, op, message)
    }
}

/// Ends a finding's first sentence with the values that went into its element.
///
/// With the shape of an elementwise result, those are the inputs at the finding's index. Otherwise they are ranges.
pub(super) fn add_inputs<'a>(
    finding: &mut Finding,
    inputs: impl Iterator<Item = (&'a str, &'a HostTensor)>,
    elementwise_shape: Option<&Shape>,
) -> Result<()> {
    for (name, input) in inputs.take(SHOWN_INPUTS) {
        let element = match (elementwise_shape, &finding.index) {
            (Some(shape), Some(index)) => broadcast_element(input, shape, index),
            _ => None,
        };
        let value = match element {
            Some(element) => Some(element.to_string()),
            None => describe_range(&statistics_of(input)?),
        };
        let Some(value) = value else {
            continue;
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

/// The range of a tensor's values with its infinities, unless it has no finite float.
fn describe_range(statistics: &TensorStatistics) -> Option<String> {
    let (mut least, mut greatest) = statistics.range?;
    if statistics.negative.count > 0 {
        least = f64::NEG_INFINITY;
    }
    if statistics.positive.count > 0 {
        greatest = f64::INFINITY;
    }
    let least = Scalar::Float(least);
    let greatest = Scalar::Float(greatest);
    Some(format!("from {least} to {greatest}"))
}

/// The element of an input that is at `index` when the input is broadcast to `shape`.
fn broadcast_element(input: &HostTensor, shape: &Shape, index: &[usize]) -> Option<Scalar> {
    let layout = Layout::contiguous(input.shape()).broadcast(shape).ok()?;
    let offset = std::iter::zip(index, layout.strides())
        .map(|(&coordinate, &stride)| coordinate * stride as usize)
        .sum();
    input.get(offset)
}
