//! Microsoft's operators that cut windows out of a tensor.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, bail, ensure};

use super::LoweringFn::One;
use super::checks::{as_unsigned_indices, count, count_or, dims, shaped};
use super::interpolation::{Edge, Filter, Images, Taps};
use super::node::sizes;
use super::positions::{index_type, positions};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("com.microsoft::CropAndResize", One(crop_and_resize)),
    ("com.microsoft::UnfoldTensor", One(unfold)),
];

/// TensorFlow's operator: it samples each box on a grid whose corners are the box's.
fn crop_and_resize(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let [_, _, height, width] = dims("the input", x)?;
    let [count, _] = dims("rois", node.input(1)?)?;
    let boxes = shaped("rois", node.input(1)?, &[count, 4])?.cast(DType::F32)?;
    let owners = as_unsigned_indices(shaped("batch_indices", node.input(2)?, &[count])?)?;
    let owners = owners.reshape([count, 1, 1])?;
    let crop_size = sizes("crop_size", &node.input_ints(3)?)?;
    let [rows @ (1..), columns @ (1..)] = crop_size[..] else {
        bail!(
            Invalid,
            "crop_size is {crop_size:?}, but must be two positive numbers"
        );
    };
    let ys = grid_line(&boxes, 0, height, rows)?.unsqueeze(2)?;
    let xs = grid_line(&boxes, 1, width, columns)?.unsqueeze(1)?;

    let images = Images::new(node, x)?;
    let samples = if node.choice("mode", &[("bilinear", true), ("nearest", false)])? {
        let taps = |at, length| Taps::around(node, at, Filter::Linear, Edge::Repeat, length);
        images.blend(
            &owners,
            &[taps(&ys, height)?, taps(&xs, width)?],
            Reduction::Sum,
        )?
    } else {
        let nearest = |at: &Tensor, length| Edge::Repeat.indices(&at.add(0.5)?.floor()?, length);
        images.pick(&owners, &[nearest(&ys, height)?, nearest(&xs, width)?])?
    };
    let is_within = |at: &Tensor, length: usize| at.ge(0.0)?.and(at.le(length as f64 - 1.0)?);
    let is_inside = is_within(&ys, height)?.and(is_within(&xs, width)?)?;
    let outside = node.float("extrapolation_value")?.unwrap_or(0.0);
    is_inside
        .unsqueeze(3)?
        .select(samples.cast(x.dtype())?, outside)?
        .permute([0, 3, 1, 2])
}

/// For each box, the coordinates of `points` samples along an axis of `length` pixels. One sample lies in the middle.
fn grid_line(boxes: &Tensor, axis: usize, length: usize, points: usize) -> Result<Tensor> {
    let side = |column: usize| boxes.slice(1, column..=column)?.mul(length as f64 - 1.0);
    let first = side(axis)?;
    let last = side(axis + 2)?;
    if points == 1 {
        return first.add(last)?.mul(0.5);
    }
    let steps = positions(boxes, points, DType::F32)?;
    let gaps = (points - 1) as f64;
    let spaced = last.sub(&first)?.div(gaps)?.mul(&steps)?.add(first)?;
    // Rounding must not take the last sample of a box that ends with the image outside it.
    steps.eq(gaps)?.select(last, spaced)
}

/// PyTorch's `unfold`: the axis counts the windows, and a new last axis holds each one.
fn unfold(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let axis = x.shape().axis(node.int("dim")?.unwrap_or(-1) as isize)?;
    let length = x.shape()[axis];
    let size = count(node, "size")?;
    let step = count_or(node, "step", 1)?;
    ensure!(
        size <= length,
        "axis {axis} of {} is shorter than size = {size}",
        x.ty()
    );
    let dtype = index_type(length);
    let starts = positions(x, (length - size) / step + 1, dtype)?.mul(step as i64)?;
    let indices = starts.unsqueeze(1)?.add(positions(x, size, dtype)?)?;
    let others = (0..=x.rank()).filter(|&other| other != axis + 1);
    x.gather(&indices, axis as isize)?
        .permute(others.chain([axis + 1]).collect::<Vec<_>>())
}
