//! Operators that pick, join or repeat elements without looking at them.

use std::ops::Range;

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, ensure};

use super::LoweringFn::{Many, One};
use super::node::{required, sizes};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("Concat", One(concat)),
    (
        "Gather",
        One(|node| {
            node.input(0)?
                .gather(node.input(1)?, node.axis()?.unwrap_or(0))
        }),
    ),
    ("Slice", One(slice)),
    ("Split", Many(split)),
    ("Tile", One(tile)),
];

/// An empty input that adds nothing along the axis may have any shape, as in PyTorch and ONNX Runtime.
fn concat(node: &OnnxNode) -> Result<Tensor> {
    let axis = required("axis", node.axis()?)?;
    let mut parts = node.inputs()?;
    let first_with_elements = parts.iter().find(|part| part.shape().elements() > 0);
    let reference = *first_with_elements.unwrap_or(&parts[0]);
    let axis = reference.shape().axis(axis)?;
    parts.retain(|part| {
        let adds_nothing = part.shape()[..] == [0] || part.shape().get(axis) == Some(&0);
        !adds_nothing || part.shape() == reference.shape() || part.dtype() != reference.dtype()
    });
    Tensor::concat(&parts, axis as isize)
}

fn slice(node: &OnnxNode) -> Result<Tensor> {
    let starts = required("starts", node.attribute_or_input_ints("starts", 1, 10)?)?;
    let ends = required("ends", node.attribute_or_input_ints("ends", 2, 10)?)?;
    let axes = node.attribute_or_input_ints("axes", 3, 10)?;
    let steps = node.optional_input_ints(4)?;
    slice_by_bounds(node.input(0)?, &starts, &ends, axes, steps)
}

/// Without axes, the bounds are for the first ones. Without steps, each is one.
pub(super) fn slice_by_bounds(
    x: &Tensor,
    starts: &[i64],
    ends: &[i64],
    axes: Option<Vec<i64>>,
    steps: Option<Vec<i64>>,
) -> Result<Tensor> {
    let count = starts.len();
    let axes = axes.unwrap_or_else(|| (0..count as i64).collect());
    let steps = steps.unwrap_or_else(|| vec![1; count]);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [count; 3],
        "the starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length"
    );
    let mut x = x.clone();
    for index in 0..count {
        let axis = axes[index] as isize;
        let step = steps[index];
        let length = x.shape()[x.shape().axis(axis)?];
        let range = covered(length, starts[index], ends[index], step);
        // In WebAssembly an `isize` has 32 bits. A step past those takes one entry, whatever its size.
        let stride = step.clamp(-isize::MAX as i64, isize::MAX as i64) as isize;
        x = x.slice_by(axis, range, stride)?;
    }
    Ok(x)
}

/// The entries that a slice walks over. Bounds count from the end when negative, and are then clamped.
fn covered(length: usize, start: i64, end: i64, step: i64) -> Range<usize> {
    let length = length as i64;
    let from_start = |bound: i64| if bound < 0 { bound + length } else { bound };
    let clamp = |bound: i64| bound.clamp(0, length) as usize;
    if step > 0 {
        let low = clamp(from_start(start));
        return low..clamp(from_start(end)).max(low);
    }
    // Exporters write the greatest integer for "to the end" in either direction, and ONNX Runtime reads it so.
    let is_open_ended = end == i64::MAX || end == i64::from(i32::MAX);
    let low = if is_open_ended {
        0
    } else {
        clamp(from_start(end).saturating_add(1))
    };
    let high = clamp(from_start(start).max(0).saturating_add(1));
    low..high.max(low)
}

fn split(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let axis = node.axis()?.unwrap_or(0);
    let parts = node.output_count();
    let length = x.shape()[x.shape().axis(axis)?];
    let declared = node.int("num_outputs")?.unwrap_or(parts as i64);
    ensure!(
        declared == parts as i64,
        "num_outputs is {declared}, but it has {parts} outputs"
    );
    let lengths = match node
        .attribute_or_input_ints("split", 1, 13)?
        .filter(|lengths| !lengths.is_empty())
    {
        Some(lengths) => sizes("split", &lengths)?,
        None => {
            let even = node.opset() >= 18 || length.is_multiple_of(parts);
            ensure!(
                even,
                "axis {axis} of {} does not split into {parts} equal parts",
                x.ty()
            );
            even_lengths(length, parts)
        }
    };
    ensure!(
        lengths.len() == parts,
        "{lengths:?} does not split axis {axis} of {} into {parts} outputs",
        x.ty()
    );
    split_into(x, axis, &lengths)
}

/// Cuts an axis into parts, whose lengths must add up to its own.
pub(super) fn split_into(x: &Tensor, axis: isize, lengths: &[usize]) -> Result<Vec<Tensor>> {
    let total = lengths.iter().copied().fold(0, usize::saturating_add);
    ensure!(
        total == x.shape()[x.shape().axis(axis)?],
        "{lengths:?} does not split axis {axis} of {}",
        x.ty()
    );
    let mut parts = Vec::new();
    let mut start = 0;
    for &length in lengths {
        parts.push(x.slice(axis, start..start + length)?);
        start += length;
    }
    Ok(parts)
}

/// Equal lengths, rounded up, so that it is the last that falls short.
fn even_lengths(length: usize, parts: usize) -> Vec<usize> {
    let full = length.div_ceil(parts.max(1));
    (0..parts)
        .map(|part| full.min(length.saturating_sub(part * full)))
        .collect()
}

/// Each axis gets a broadcast one in front of it, and merging the pairs makes the copies.
fn tile(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let repeats = sizes("repeats", &node.input_ints(1)?)?;
    ensure!(
        repeats.len() == x.rank(),
        "the repeats {repeats:?} are not one for each axis of {}",
        x.ty()
    );
    let mut with_ones = Vec::new();
    let mut with_repeats = Vec::new();
    let mut merged = Vec::new();
    for (&times, &size) in repeats.iter().zip(x.shape().iter()) {
        with_ones.extend([1, size]);
        with_repeats.extend([times, size]);
        merged.push(times.saturating_mul(size));
    }
    x.reshape(with_ones)?
        .broadcast_to(with_repeats)?
        .reshape(merged)
}

#[cfg(test)]
mod tests {
    use super::covered;
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn slice_bounds_are_clamped_by_the_direction_of_the_step() {
        let cases = [
            ((5, 1, i64::MAX, 1), 1..5),
            ((5, i64::MIN, -1, 2), 0..4),
            ((5, 4, 2, 1), 4..4),
            ((5, i64::MAX, i64::MIN, -1), 0..5),
            ((5, -2, 0, -1), 1..4),
            ((5, -99, -99, -1), 0..1),
            ((5, 1, i64::MAX, -1), 0..2),
            ((5, -1, i32::MAX.into(), -2), 0..5),
            ((5, 1, 99, -1), 5..5),
            ((0, -1, i64::MIN, -1), 0..0),
        ];
        for ((length, start, end, step), expected) in cases {
            assert_eq!(
                covered(length, start, end, step),
                expected,
                "{start}:{end}:{step} of {length}"
            );
        }
    }

    #[test]
    fn results() {
        assert_results(&[
            (
                "Concat-13 axis=-1",
                "u8[5,0], u8[1,2] 1 2, u8[0], u8[1,1] 3",
                "u8[1,3] 1 2 3",
            ),
            (
                "Concat-13 axis=-1",
                "u8[2,1] 1 2, u8[2,0], u8[2,1] 3 4",
                "u8[2,2] 1 3 2 4",
            ),
            ("Gather-13 axis=1", "u8[2,2] 1 2 3 4, i64[] -1", "u8[2] 2 4"),
            (
                "Slice-9 starts=[1] ends=[99] axes=[1]",
                "u8[2,2] 1 2 3 4",
                "u8[2,1] 2 4",
            ),
            (
                "Slice-13",
                "u8[2,2] 1 2 3 4, i32[2] 1 0, i32[2] 2 -1",
                "u8[1,1] 3",
            ),
            (
                "Slice-13",
                "u8[5] 1 2 3 4 5, i64[1] -1, i64[1] -99, _, i64[1] -2",
                "u8[3] 5 3 1",
            ),
            (
                "Slice-13",
                "u8[2] 1 2, i64[1] 1, i64[1] -9, _, i64[1] -9223372036854775808",
                "u8[1] 2",
            ),
            (
                "Split-11 split=[2,0,1]",
                "u8[3] 1 2 3",
                "u8[2] 1 2, u8[0], u8[1] 3",
            ),
            (
                "Split-13 axis=1",
                "u8[2,2] 1 2 3 4",
                "u8[2,1] 1 3, u8[2,1] 2 4",
            ),
            (
                "Split-18 num_outputs=2",
                "u8[3] 1 2 3",
                "u8[2] 1 2, u8[1] 3",
            ),
            (
                "Tile-13",
                "u8[1,2] 1 2, i64[2] 2 2",
                "u8[2,4] 1 2 1 2 1 2 1 2",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("Concat-13 axis=1", "u8[1,1] 1, u8[0,5]", "[0, 5]"),
            ("Gather-13", "u8[2] 1 2, i64[] 2", "index 2 is out of range"),
            (
                "Slice-13",
                "u8[1] 1, i64[1] 0, i64[1] 1, _, i64[1] 0",
                "cannot step by zero",
            ),
            ("Slice-13", "u8[1] 1, i64[1] 0, i64[0]", "differ in length"),
            (
                "Split-13",
                "u8[3] 1 2 3, i64[1] 2",
                "[2] does not split axis 0 of u8[3]",
            ),
            (
                "Tile-13",
                "u8[2] 1 2, i64[1] 9223372036854775807",
                "past the limit",
            ),
        ]);
    }
}
