//! Operators that add or remove entries at the ends of axes.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure, error};

use super::LoweringFn::One;
use super::node::{required, sizes};
use super::positions::{filled, positions};
use super::resampling::{AxisTable, resample};
use super::shaping::distinct_axes;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("CenterCropPad", One(center_crop_pad)),
    ("Pad", One(pad)),
    ("com.microsoft::Pad", One(microsoft_pad)),
];

/// Maps positions, which may lie outside an axis of the given length, to the indices that they read.
type Continuation = fn(&Tensor, i64) -> Result<Tensor>;

const MODES: &[(&str, Option<Continuation>)] = &[
    ("constant", None),
    ("edge", Some(|at, length| at.clamp(0, length - 1))),
    ("reflect", Some(reflected)),
    // The first remainder may be negative.
    (
        "wrap",
        Some(|at, length| at.rem(length)?.add(length)?.rem(length)),
    ),
];

fn pad(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let pads = required("pads", node.attribute_or_input_ints("pads", 1, 11)?)?;
    let named_axes = if node.opset() < 18 {
        None
    } else {
        node.optional_input_ints(3)?
    };
    let axes = named_or_all(x, named_axes)?;
    pad_axes(node, &pads, &axes, padding_value(node)?)
}

/// It is the standard's of opset 11, whatever the model's opset is.
fn microsoft_pad(node: &OnnxNode) -> Result<Tensor> {
    let axes = named_or_all(node.input(0)?, None)?;
    pad_axes(node, &node.input_ints(1)?, &axes, value_from_input(node)?)
}

fn pad_axes(node: &OnnxNode, pads: &[i64], axes: &[usize], value: Tensor) -> Result<Tensor> {
    let mut x = node.input(0)?.clone();
    ensure!(
        pads.len() == 2 * axes.len(),
        "the pads {pads:?} are not two for each of the axes {axes:?}"
    );
    let continuation = node.choice("mode", MODES)?;
    let mut growing = Vec::new();
    for (index, &axis) in axes.iter().enumerate() {
        let (kept, margins) = crop(&x, axis, [pads[index], pads[index + axes.len()]])?;
        x = kept;
        if margins != [0, 0] {
            growing.push((axis, margins));
        }
    }
    // A concatenation needs no table and no entries, but it takes a pass for each axis.
    if continuation.is_none() && (growing.len() < 2 || x.shape().elements() == 0) {
        for (axis, margins) in growing {
            x = pad_with(&x, axis, margins, &value)?;
        }
        return Ok(x);
    }
    growing.sort_unstable();
    let mut tables = Vec::new();
    for (axis, margins) in growing.into_iter().rev() {
        tables.push(padding_table(&x, axis, margins, continuation)?);
    }
    resample(&x, &tables, &value)
}

fn padding_value(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    if node.opset() < 11 {
        return filled(x, node.float("value")?.unwrap_or(0.0), x.dtype(), []);
    }
    value_from_input(node)
}

fn value_from_input(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    match node.optional_scalar(2)? {
        Some(value) => Ok(value),
        None => filled(x, 0, x.dtype(), []),
    }
}

/// An odd difference leaves its extra entry at the end, whether that is cut or added.
fn center_crop_pad(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let lengths = sizes("shape", &node.input_ints(1)?)?;
    let axes = named_or_all(x, node.ints("axes")?.map(<[i64]>::to_vec))?;
    ensure!(
        lengths.len() == axes.len(),
        "the sizes {lengths:?} are not one for each of the axes {axes:?}"
    );
    let mut x = x.clone();
    for (axis, length) in axes.into_iter().zip(lengths) {
        let growth = length as i64 - x.shape()[axis] as i64;
        let (kept, margins) = crop(&x, axis, [growth / 2, growth - growth / 2])?;
        x = pad_with_zeros(&kept, axis, margins)?;
    }
    Ok(x)
}

fn named_or_all(x: &Tensor, named: Option<Vec<i64>>) -> Result<Vec<usize>> {
    let Some(named) = named else {
        return Ok((0..x.rank()).collect());
    };
    distinct_axes(&named, x.rank())?;
    named
        .into_iter()
        .map(|axis| x.shape().axis(axis as isize))
        .collect()
}

/// Applies the negative ones of two pads, and gives the margins that are left to add.
fn crop(x: &Tensor, axis: usize, pads: [i64; 2]) -> Result<(Tensor, [usize; 2])> {
    let length = x.shape()[axis] as i128;
    let before = i128::from(pads[0]);
    let after = i128::from(pads[1]);
    let total = usize::try_from(length + before + after).map_err(|_| {
        error!(
            Invalid,
            "the pads {pads:?} remove more than axis {axis} of {} has",
            x.ty()
        )
    })?;
    let start = (-before).clamp(0, length);
    let kept = start as usize..(length + after).clamp(start, length) as usize;
    let margin_before = before.clamp(0, total as i128) as usize;
    let margin_after = total - margin_before - kept.len();
    let cropped = if kept.len() == x.shape()[axis] {
        x.clone()
    } else {
        x.slice(axis as isize, kept)?
    };
    Ok((cropped, [margin_before, margin_after]))
}

/// Adds margins before and after an axis, filled with `value`, which is a scalar of the type of `x`.
pub(super) fn pad_with(
    x: &Tensor,
    axis: usize,
    margins: [usize; 2],
    value: &Tensor,
) -> Result<Tensor> {
    if margins == [0, 0] {
        return Ok(x.clone());
    }
    let before = value.broadcast_to(x.shape().with(axis, margins[0]))?;
    let after = value.broadcast_to(x.shape().with(axis, margins[1]))?;
    Tensor::concat(&[&before, x, &after], axis as isize)
}

pub(super) fn pad_with_zeros(x: &Tensor, axis: usize, margins: [usize; 2]) -> Result<Tensor> {
    pad_with(x, axis, margins, &filled(x, 0, x.dtype(), [])?)
}

/// Cuts an axis short, or lengthens it with zeros.
pub(super) fn with_length(x: &Tensor, axis: usize, length: usize) -> Result<Tensor> {
    match length.checked_sub(x.shape()[axis]) {
        Some(missing) => pad_with_zeros(x, axis, [0, missing]),
        None => x.slice(axis as isize, ..length),
    }
}

/// The entries of an axis with margins. With no continuation, the indices in those lie outside the axis.
fn padding_table(
    x: &Tensor,
    axis: usize,
    margins: [usize; 2],
    continuation: Option<Continuation>,
) -> Result<AxisTable> {
    let length = x.shape()[axis];
    let [before, after] = margins;
    ensure!(
        length > 0,
        "axis {axis} of {} has no entry to pad with",
        x.ty()
    );
    let total = before + length + after;
    ensure!(
        total < 1 << 30,
        "an axis of {total} entries is past the limit of 2^30"
    );
    let mut indices = positions(x, total, DType::I32)?.sub(before as u64)?;
    if let Some(continuation) = continuation {
        indices = continuation(&indices, length as i64)?;
    }
    AxisTable::copying(axis, &indices)
}

/// A margin that is longer than the axis goes back and forth over it, as in NumPy.
fn reflected(at: &Tensor, length: i64) -> Result<Tensor> {
    let last = length - 1;
    last - at.abs()?.rem(2 * last)?.sub(last)?.abs()?
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "Pad-7 pads=[1,0,0,1] value=0.5",
                "f16[1,1] 7",
                "f16[2,2] 0.5 0.5 7 0.5",
            ),
            ("Pad-7 pads=[1,1] mode=edge", "f32[2] 1 2", "f32[4] 1 1 2 2"),
            ("Pad-11", "u8[3] 1 2 3, i64[2] -1 1, u8[1] 9", "u8[3] 2 3 9"),
            (
                "Pad-11",
                "i64[1,1,2] 1 2, i64[6] 1 0 1 0 1 -1, i64[] -9",
                "i64[2,2,2] -9 -9 -9 -9 -9 1 -9 -9",
            ),
            ("Pad-11", "u8[0,1], i64[4] 1 0 0 1, u8[] 9", "u8[1,2] 9 9"),
            (
                "Pad-13 mode=reflect",
                "u8[2,2] 1 2 3 4, i64[4] 1 0 0 1",
                "u8[3,3] 3 4 3 1 2 1 3 4 3",
            ),
            ("Pad-11", "u8[2] 1 2, i64[2] -3 2", "u8[1] 0"),
            ("Pad-11", "u8[2] 1 2, i64[2] 4 -5", "u8[1] 0"),
            ("Pad-13", "bool[0], i64[2] 1 1, bool[] 1", "bool[2] 1 1"),
            (
                "Pad-13 mode=reflect",
                "u8[4] 1 2 3 4, i64[2] -1 2",
                "u8[5] 2 3 4 3 2",
            ),
            (
                "Pad-13 mode=reflect",
                "u8[3] 1 2 3, i64[2] 5 3",
                "u8[11] 2 1 2 3 2 1 2 3 2 1 2",
            ),
            ("Pad-13 mode=reflect", "u8[1] 7, i64[2] 1 1", "u8[3] 7 7 7"),
            (
                "Pad-18",
                "u8[1,1] 7, i64[4] 1 0 0 1, _, i32[2] -1 0",
                "u8[2,2] 0 7 0 0",
            ),
            (
                "Pad-19 mode=wrap",
                "u8[3] 1 2 3, i64[2] 3 -1",
                "u8[5] 2 1 2 1 2",
            ),
            (
                "CenterCropPad-18",
                "u8[1,4] 1 2 3 4, i64[2] 2 1",
                "u8[2,1] 2 0",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "Pad-13",
                "u8[2] 1 2, i64[1] 1",
                "the pads [1] are not two for each of the axes [0]",
            ),
            (
                "Pad-13",
                "u8[2] 1 2, i64[2] -2 -1",
                "the pads [-2, -1] remove more than axis 0 of u8[2] has",
            ),
            (
                "Pad-13 mode=edge",
                "u8[0], i64[2] 1 0",
                "axis 0 of u8[0] has no entry to pad with",
            ),
            (
                "Pad-13 mode=edge",
                "u8[1] 1, i64[2] 9223372036854775807 0",
                "past the limit",
            ),
            (
                "Pad-13 mode=mirror",
                "u8[1] 1, i64[2] 0 0",
                "mode = 'mirror' is not one of constant",
            ),
            (
                "Pad-18",
                "u8[1] 1, i64[4] 0 0 0 0, _, i64[2] 0 -1",
                "the axes [0, -1] repeat",
            ),
        ]);
    }
}
