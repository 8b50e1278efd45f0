//! Weights of 2, 4 or 8 bits that are packed into bytes, with a scale for each block.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, Shape, bail, ensure};

use super::conversion::repeat;
use super::matmul::add_column_bias;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, refuse_inputs, same_type, shaped};
use crate::lower::positions::filled;

fn bits(node: &OnnxNode) -> Result<usize> {
    match node.int("bits")?.unwrap_or(4) {
        bits @ (2 | 4 | 8) => Ok(bits as usize),
        bits => bail!(Unsupported, "bits = {bits} is not supported"),
    }
}

pub(super) fn matmul_n_bits(node: &OnnxNode) -> Result<Tensor> {
    // The level permits less precision, but never asks for it.
    node.ignore(&["accuracy_level"]);
    node.supports_only("weight_prepacked", 0)?;
    refuse_inputs(node, 4, &["g_idx"])?;
    let x = node.input(0)?;
    let bits = bits(node)?;
    let k = count(node, "K")?;
    let n = count(node, "N")?;
    let block = count(node, "block_size")?;
    ensure!(
        x.shape().last() == Some(&k),
        "the last axis of {} is not K = {k}",
        x.ty()
    );
    ensure!(
        block.is_multiple_of(8),
        "'block_size' is {block}, but must be a multiple of 8"
    );

    let weights = node.input(1)?;
    let bias = node.optional_input(5);
    // Empty weights stand for a projection that is left out, such as an adapter that is not in use.
    if weights.rank() == 3 && weights.shape().elements() == 0 {
        let zeros = filled(x, 0, x.dtype(), x.shape().with(x.rank() - 1, n))?;
        return add_column_bias(&zeros, bias);
    }

    let blocks = k.div_ceil(block);
    let weights = unflatten("B", weights, &[n, blocks, block * bits / 8])?;
    let scales = unflatten("scales", node.input(2)?, &[n, blocks])?;
    let zero_points = match node.optional_input(3) {
        Some(zero_points) => {
            let is_packed = zero_points.dtype() == DType::U8;
            let width = if is_packed {
                (blocks * bits).div_ceil(8)
            } else {
                blocks
            };
            Some(unflatten("zero_points", zero_points, &[n, width])?)
        }
        None => None,
    };
    let product = x.quantised_matmul(&weights, &scales, zero_points.as_ref(), bits)?;
    add_column_bias(&product, bias)
}

/// A weight in its shape. Older files store it with its last axes merged, or flat.
///
/// One that needs no view stays a constant, which rewrites can join with others.
fn unflatten(name: &str, weight: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let has_rows = weight.rank() == 1 || weight.shape().first() == shape.first();
    let is_merged = has_rows && weight.rank() < shape.len();
    if is_merged && weight.shape().elements() == Shape::from(shape).elements() {
        return weight.reshape(shape);
    }
    shaped(name, weight, shape).cloned()
}

/// Only the rows that are picked are unpacked. An index that is out of range picks zeros.
pub(super) fn gather_block_quantized(node: &OnnxNode) -> Result<Tensor> {
    let data = node.input(0)?;
    let indices = node.input(1)?;
    let scales = node.input(2)?;
    let bits = bits(node)?;
    let block = if node.int("block_size")?.is_some() {
        count(node, "block_size")?
    } else {
        128
    };
    let axis = |name, default| {
        data.shape()
            .axis(node.int(name)?.unwrap_or(default) as isize)
    };
    let gather_axis = axis("gather_axis", 0)?;
    let quantize_axis = axis("quantize_axis", 1)?;
    if data.dtype() != DType::U8
        || gather_axis != 0
        || quantize_axis == 0
        || quantize_axis + 1 != data.rank()
    {
        bail!(
            Unsupported,
            "only u8 data that is picked by its first axis and packed along its last is supported"
        );
    }
    let rows = data.shape()[0] as i64;
    let size = data.shape()[quantize_axis] * 8 / bits;
    let blocks = size.div_ceil(block);

    let inside = indices.ge(-rows)?.and(indices.lt(rows)?)?;
    let indices = inside.select(indices, 0)?;
    let pick = |name, table, width| {
        shaped(name, table, &data.shape().with(quantize_axis, width))?.gather(&indices, 0)
    };
    let spread = |values: &Tensor| repeat(values, values.rank() - 1, block, size);
    let codes = unpack(&data.gather(&indices, 0)?, bits)?;
    let centred = match node.optional_input(3) {
        Some(zero_points) => {
            same_type("zero_points", zero_points, data)?;
            let packed = pick("zero_points", zero_points, (blocks * bits).div_ceil(8))?;
            codes.sub(spread(&unpack(&packed, bits)?)?)?
        }
        None => codes.sub(1 << (bits - 1))?,
    };
    let picked_scales = spread(&pick("scales", scales, blocks)?)?;
    let values = centred.cast(scales.dtype())?.mul(picked_scales)?;
    inside
        .reshape([&inside.shape()[..], &vec![1; quantize_axis]].concat())?
        .select(values, 0)
}

/// Splits each byte along the last axis into `i32` codes, of which the first has the lowest bits.
fn unpack(bytes: &Tensor, bits: usize) -> Result<Tensor> {
    let shifts: Vec<i32> = (0..8).step_by(bits).collect();
    let last = bytes.rank() - 1;
    let shape = bytes.shape().with(last, bytes.shape()[last] * shifts.len());
    let shifts = bytes.beside(HostTensor::new(&shifts, [shifts.len()])?)?;
    let shifted = bytes.unsqueeze(-1)?.cast(DType::I32)?.shr(shifts)?;
    shifted.and((1 << bits) - 1)?.reshape(shape)
}
