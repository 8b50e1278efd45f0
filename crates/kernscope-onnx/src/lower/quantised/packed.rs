//! Weights of 2, 4 or 8 bits that are packed into bytes, with a scale for each block.

use kernscope_graph::ops::{QuantisedMatMul, WeightCoding};
use kernscope_graph::{Op, Tensor};
use kernscope_tensor::{DType, HostTensor, Result, Shape, bail, ensure};

use super::matmul::add_column_bias;
use crate::lower::OnnxNode;
use crate::lower::checks::{checked_below, count, shaped};
use crate::lower::positions::filled;

/// The width of a code, from an attribute's value.
pub(in crate::lower) fn bit_width(bits: i64) -> Result<usize> {
    match bits {
        2 | 4 | 8 => Ok(bits as usize),
        _ => bail!(Unsupported, "bits = {bits} is not supported"),
    }
}

pub(super) fn matmul_n_bits(node: &OnnxNode) -> Result<Tensor> {
    // The level permits less precision, but never asks for it.
    node.ignore(&["accuracy_level"]);
    node.supports_only("weight_prepacked", 0)?;
    let x = node.input(0)?;
    let bits = bit_width(node.int("bits")?.unwrap_or(4))?;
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
    let product = match block_indices(node, k, block)? {
        None => x.quantised_matmul(&weights, &scales, zero_points.as_ref(), bits)?,
        Some(indices) => {
            let op = QuantisedMatMul {
                bits,
                zero_points: zero_points.is_some(),
                coding: WeightCoding::Indexed,
            };
            let mut inputs = vec![x, &weights, &scales];
            inputs.extend(&zero_points);
            inputs.push(&indices);
            Op::from(op).apply(&inputs)?.swap_remove(0)
        }
    };
    add_column_bias(&product, bias)
}

/// The input `g_idx`: the block whose scale and zero point each row of the weights takes. It may cover the padding of
/// the last block.
fn block_indices(node: &OnnxNode, k: usize, block: usize) -> Result<Option<Tensor>> {
    let Some(indices) = node.optional_input(4) else {
        return Ok(None);
    };
    // Without a view between, the check of a constant is folded.
    let indices = if *indices.shape() == [k] {
        indices.clone()
    } else {
        shaped("g_idx", indices, &[k.next_multiple_of(block)])?.slice(0, ..k)?
    };
    let checked = checked_below(&indices, k.div_ceil(block));
    checked.map(Some).map_err(|error| error.at("g_idx"))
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

/// Splits each byte along the last axis into `i32` codes, of which the first has the lowest bits.
pub(in crate::lower) fn unpack(bytes: &Tensor, bits: usize) -> Result<Tensor> {
    let shifts: Vec<i32> = (0..8).step_by(bits).collect();
    let last = bytes.rank() - 1;
    let shape = bytes.shape().with(last, bytes.shape()[last] * shifts.len());
    let shifts = bytes.beside(HostTensor::new(&shifts, [shifts.len()])?)?;
    let shifted = bytes.unsqueeze(-1)?.cast(DType::I32)?.shr(shifts)?;
    shifted.and((1 << bits) - 1)?.reshape(shape)
}
