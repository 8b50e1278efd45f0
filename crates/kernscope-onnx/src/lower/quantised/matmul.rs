//! Matmuls and convolutions of quantised tensors, which are summed exactly as `i32`.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::conversion::{Quantised, centre, encode};
use crate::lower::OnnxNode;
use crate::lower::checks::shaped;
use crate::lower::convolution::convolve;
use crate::lower::matmul::{add_bias, oriented};

/// An input that may be a scale or a zero point for each entry of one axis, shaped to broadcast.
///
/// `axes_after` is the number of axes that follow that one. An input of a higher rank broadcasts as it is.
fn parameter(node: &OnnxNode, index: usize, axes_after: usize) -> Result<Tensor> {
    let values = node.input(index)?;
    match values.shape()[..] {
        [1] => values.reshape([]),
        [size] => values.reshape([vec![size], vec![1; axes_after]].concat()),
        _ => Ok(values.clone()),
    }
}

fn zero_point(node: &OnnxNode, index: usize, axes_after: usize) -> Result<Option<Tensor>> {
    node.optional_input(index)
        .map(|_| parameter(node, index, axes_after))
        .transpose()
}

/// The input at index `codes`, less the zero point at index `zero`.
fn centred(node: &OnnxNode, codes: usize, zero: usize, axes_after: usize) -> Result<Tensor> {
    centre(
        node.input(codes)?,
        zero_point(node, zero, axes_after)?.as_ref(),
    )
}

/// Input `first` and the next two: codes, their scale and their zero point.
fn operand(node: &OnnxNode, first: usize, axes_after: usize) -> Result<Quantised> {
    let scale = parameter(node, first + 1, axes_after)?;
    let zero = zero_point(node, first + 2, axes_after)?;
    Quantised::new(node.input(first)?, &scale, zero.as_ref())
}

/// Turns sums of products, which are multiples of `scale`, into codes by inputs 6 and 7.
fn requantise(node: &OnnxNode, sums: &Tensor, scale: &Tensor) -> Result<Tensor> {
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

pub(super) fn matmul_integer(node: &OnnxNode) -> Result<Tensor> {
    centred(node, 0, 2, 1)?.matmul(&centred(node, 1, 3, 0)?)
}

pub(super) fn matmul_integer_16(node: &OnnxNode) -> Result<Tensor> {
    centre(node.input(0)?, None)?.matmul(&centre(node.input(1)?, None)?)
}

/// The queries, keys and values of `QAttention`, side by side.
pub(in crate::lower) fn attention_projection(node: &OnnxNode) -> Result<Tensor> {
    let zero_point = node.optional_scalar(6)?;
    let input = Quantised::new(node.input(0)?, &node.scalar(3)?, zero_point.as_ref())?;
    check_per_column("weight_scale", node.input(4)?, node.input(1)?)?;
    let weights = right_operand(node, node.input(1)?, 4, 7)?;
    let bias = node.input(2)?;
    add_column_bias(&input.matmul(&weights)?, Some(bias))?.cast(bias.dtype())
}

pub(super) fn qlinear_matmul(node: &OnnxNode) -> Result<Tensor> {
    let a = operand(node, 0, 1)?;
    let b = operand(node, 3, 0)?;
    requantise(node, &a.centred.matmul(&b.centred)?, &a.scale.mul(b.scale)?)
}

/// The bias is in the units of the sums. Without a scale for the result, that stays in floats.
pub(super) fn qgemm(node: &OnnxNode) -> Result<Tensor> {
    let a = centre(node.input(0)?, node.optional_scalar(2)?.as_ref())?;
    let a = oriented(node, "transA", &a)?;
    let b = oriented(node, "transB", node.input(3)?)?;
    check_per_column("b_scale", node.input(4)?, &b)?;
    let b = right_operand(node, &b, 4, 5)?;
    let sums = add_bias(&a.matmul(&b.centred)?, node.optional_input(6))?.cast(DType::F32)?;
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    let scale = node.scalar(1)?.mul(b.scale)?.mul(alpha)?;
    if node.optional_input(7).is_none() && node.optional_input(8).is_none() {
        return sums.mul(scale);
    }
    encode(&sums.mul(scale.div(node.scalar(7)?)?)?, &node.scalar(8)?)
}

/// The right operand of one of Microsoft's matmuls. Its scale and zero point are the inputs at these indices.
fn right_operand(node: &OnnxNode, codes: &Tensor, scale: usize, zero: usize) -> Result<Quantised> {
    if let Some(zero_point) = node.optional_input(zero) {
        check_per_column("b_zero_point", zero_point, codes)?;
    }
    Quantised::new(
        codes,
        &parameter(node, scale, 0)?,
        zero_point(node, zero, 0)?.as_ref(),
    )
}

/// Refuses all but one number, one for each column, and one for each column of each matrix in a batch.
fn check_per_column(name: &str, values: &Tensor, matrices: &Tensor) -> Result<()> {
    let rank = matrices.rank();
    let is_one_number = values.rank() <= 1 && values.shape().elements() == 1;
    let is_per_column = rank >= 2
        && (values.shape()[..] == matrices.shape()[rank - 1..]
            || *values.shape() == matrices.shape().with(rank - 2, 1));
    if !is_one_number && !is_per_column {
        bail!(
            Unsupported,
            "{name} is {}, but must be one number, or one for each column of {}",
            values.ty(),
            matrices.ty()
        );
    }
    Ok(())
}

/// It stands for `MatMulInteger` and a product with both scales, so those broadcast against the result.
pub(super) fn matmul_integer_to_float(node: &OnnxNode) -> Result<Tensor> {
    let a_scale = parameter(node, 2, 0)?;
    let a = Quantised::new(node.input(0)?, &a_scale, node.optional_scalar(4)?.as_ref())?;
    let b = right_operand(node, node.input(1)?, 3, 5)?;
    let bias = node.optional_input(6);
    if bias.is_some() {
        // ONNX Runtime would apply any other scales to the bias as well.
        node.scalar(2)?;
        check_per_column("b_scale", node.input(3)?, node.input(1)?)?;
    }
    add_column_bias(&a.matmul(&b)?, bias)?.cast(a_scale.dtype())
}

pub(super) fn dynamic_quantize_matmul(node: &OnnxNode) -> Result<Tensor> {
    let a = node.input(0)?;
    let b = right_operand(node, node.input(1)?, 2, 3)?;
    let bias = node.optional_input(4);
    if bias.is_some() {
        // ONNX Runtime would apply any other scale to the bias as well.
        check_per_column("b_scale", node.input(2)?, node.input(1)?)?;
    }
    let product = Quantised::dynamic(a)?.matmul(&b)?;
    add_column_bias(&product, bias)?.cast(a.dtype())
}

/// Adds a bias that has one value for each column, if there is one.
pub(super) fn add_column_bias(product: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    if let Some(bias) = bias {
        let columns = product.shape().last().copied().unwrap_or(1);
        shaped("the bias", bias, &[columns])?;
    }
    add_bias(product, bias)
}

/// Centring comes first, so the padding stands for zero.
pub(super) fn conv_integer(node: &OnnxNode) -> Result<Tensor> {
    let axes = node.input(0)?.rank().saturating_sub(2);
    convolve(
        node,
        &centred(node, 0, 2, axes)?,
        &centred(node, 1, 3, axes + 1)?,
        None,
    )
}

pub(super) fn qlinear_conv(node: &OnnxNode) -> Result<Tensor> {
    let axes = node.input(0)?.rank().saturating_sub(2);
    let x = centred(node, 0, 2, axes)?;
    let filter = centred(node, 3, 5, axes + 1)?;
    let scale = node.input(1)?.reshape([])?.mul(parameter(node, 4, axes)?)?;
    requantise(
        node,
        &convolve(node, &x, &filter, node.optional_input(8))?,
        &scale,
    )
}
