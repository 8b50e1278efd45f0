//! Products and convolutions of codes, which are summed exactly as `i32`.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::conversion::{Quantised, centre, encode};
use crate::lower::Node;
use crate::lower::product::{oriented, plus};
use crate::lower::window::convolve;

/// An input that may be a scale or a zero point for each entry of one axis, shaped to broadcast.
///
/// `axes_after` is the number of axes that follow that one. An input of a higher rank broadcasts as it is.
fn parameter(node: &Node, index: usize, axes_after: usize) -> Result<Tensor> {
    let values = node.input(index)?;
    match values.shape()[..] {
        [1] => values.reshape([]),
        [size] => values.reshape([vec![size], vec![1; axes_after]].concat()),
        _ => Ok(values.clone()),
    }
}

fn zero_point(node: &Node, index: usize, axes_after: usize) -> Result<Option<Tensor>> {
    node.optional_input(index)
        .map(|_| parameter(node, index, axes_after))
        .transpose()
}

fn centred(node: &Node, [codes, zero]: [usize; 2], axes_after: usize) -> Result<Tensor> {
    centre(
        node.input(codes)?,
        zero_point(node, zero, axes_after)?.as_ref(),
    )
}

fn operand(node: &Node, [codes, scale, zero]: [usize; 3], axes_after: usize) -> Result<Quantised> {
    let zero = zero_point(node, zero, axes_after)?;
    Quantised::new(
        node.input(codes)?,
        &parameter(node, scale, axes_after)?,
        zero.as_ref(),
    )
}

/// Turns sums of products, which are multiples of `scale`, into codes by inputs 6 and 7.
fn requantise(node: &Node, sums: &Tensor, scale: &Tensor) -> Result<Tensor> {
    let factor = scale.div(parameter(node, 6, 1)?.cast(DType::F32)?)?;
    let codes = encode(
        &sums.cast(DType::F32)?.mul(factor)?,
        &parameter(node, 7, 1)?,
    )?;
    ensure!(
        codes.shape() == sums.shape(),
        "the scales and zero points do not suit the result {}",
        sums.ty()
    );
    Ok(codes)
}

pub(super) fn matmul_integer(node: &Node) -> Result<Tensor> {
    centred(node, [0, 2], 1)?.matmul(&centred(node, [1, 3], 0)?)
}

pub(super) fn qlinear_matmul(node: &Node) -> Result<Tensor> {
    let a = operand(node, [0, 1, 2], 1)?;
    let b = operand(node, [3, 4, 5], 0)?;
    requantise(node, &a.centred.matmul(&b.centred)?, &a.scale.mul(b.scale)?)
}

/// The bias is in the units of the sums. Without a scale for the result, that stays in floats.
pub(super) fn qgemm(node: &Node) -> Result<Tensor> {
    let transposes_b = node.flag("transB")?.unwrap_or(false);
    let a = centred(node, [0, 2], 0)?;
    let b = centred(node, [3, 5], transposes_b.into())?;
    let sums = plus(
        &oriented(node, "transA", &a)?.matmul(&oriented(node, "transB", &b)?)?,
        node.optional_input(6),
    )?;
    let scale = node
        .scalar(1)?
        .mul(parameter(node, 4, 0)?)?
        .mul(node.float("alpha")?.unwrap_or(1.0))?;
    let floats = sums.cast(DType::F32)?;
    match node.optional_scalar(7)? {
        Some(unit) => encode(&floats.mul(scale.div(unit)?)?, &node.scalar(8)?),
        None => floats.mul(scale),
    }
}

pub(super) fn matmul_integer_to_float(node: &Node) -> Result<Tensor> {
    let product = operand(node, [0, 2, 4], 1)?.matmul(&operand(node, [1, 3, 5], 0)?)?;
    plus(&product, node.optional_input(6))?.cast(node.input(2)?.dtype())
}

pub(super) fn dynamic_quantize_matmul(node: &Node) -> Result<Tensor> {
    let a = node.input(0)?;
    let product = Quantised::dynamic(a, 0)?.matmul(&operand(node, [1, 2, 3], 0)?)?;
    plus(&product, node.optional_input(4))?.cast(a.dtype())
}

/// Centring comes first, so the padding stands for zero.
pub(super) fn conv_integer(node: &Node) -> Result<Tensor> {
    let axes = node.input(0)?.rank().saturating_sub(2);
    convolve(
        node,
        &centred(node, [0, 2], axes)?,
        &centred(node, [1, 3], axes + 1)?,
        None,
    )
}

pub(super) fn qlinear_conv(node: &Node) -> Result<Tensor> {
    let axes = node.input(0)?.rank().saturating_sub(2);
    let x = centred(node, [0, 2], axes)?;
    let filter = centred(node, [3, 5], axes + 1)?;
    let scale = node.input(1)?.reshape([])?.mul(parameter(node, 4, axes)?)?;
    requantise(
        node,
        &convolve(node, &x, &filter, node.optional_input(8))?,
        &scale,
    )
}
