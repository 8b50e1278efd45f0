//! Weights of 2, 4 or 8 bits that are packed into bytes, with a scale for each block.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};

use super::conversion::repeat;
use crate::lower::Node;
use crate::lower::checks::{count, refuse_inputs, shaped};
use crate::lower::product::plus;

fn bits(node: &Node) -> Result<usize> {
    match node.int("bits")?.unwrap_or(4) {
        bits @ (2 | 4 | 8) => Ok(bits as usize),
        bits => bail!(Unsupported, "bits = {bits} is not supported"),
    }
}

pub(super) fn matmul_n_bits(node: &Node) -> Result<Tensor> {
    // The level permits less precision, but never asks for it.
    node.disregard(&["accuracy_level"]);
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

    // Older files store the scales and the zero points flat.
    let blocks = k.div_ceil(block);
    let weights = in_shape(node.input(1)?, &[n, blocks, block * bits / 8])?;
    let scales = in_shape(node.input(2)?, &[n, blocks])?;
    let width = |zero: &Tensor| {
        if zero.dtype() == DType::U8 {
            (blocks * bits).div_ceil(8)
        } else {
            blocks
        }
    };
    let zero_points = node
        .optional_input(3)
        .map(|zero| in_shape(zero, &[n, width(zero)]))
        .transpose()?;
    plus(
        &x.quantised_matmul(&weights, &scales, zero_points.as_ref(), bits)?,
        node.optional_input(5),
    )
}

/// A weight that needs no view stays a constant, which rewrites can join with others.
fn in_shape(weight: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if weight.shape()[..] == *shape {
        Ok(weight.clone())
    } else {
        weight.reshape(shape)
    }
}

/// Only the rows that are picked are unpacked. An index that is out of range picks zeros.
pub(super) fn gather_block_quantized(node: &Node) -> Result<Tensor> {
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
    let picked = axis("gather_axis", 0)?;
    let last = axis("quantize_axis", 1)?;
    if data.dtype() != DType::U8 || picked != 0 || last == 0 || last + 1 != data.rank() {
        bail!(
            Unsupported,
            "only u8 data that is picked by its first axis and packed along its last is supported"
        );
    }
    let rows = data.shape()[0] as i64;
    let size = data.shape()[last] * 8 / bits;
    let blocks = size.div_ceil(block);

    let inside = indices.ge(-rows)?.and(indices.lt(rows)?)?;
    let indices = inside.select(indices, 0)?;
    let pick = |name, table, width| {
        shaped(name, table, &data.shape().with(last, width))?.gather(&indices, 0)
    };
    let spread = |values: &Tensor| repeat(values, values.rank() - 1, block, size);
    let codes = unpack(&data.gather(&indices, 0)?, bits)?;
    let centred = match node.optional_input(3) {
        Some(zero) => codes.sub(spread(&unpack(
            &pick("zero_points", zero, (blocks * bits).div_ceil(8))?,
            bits,
        )?)?),
        None => codes.sub(1 << (bits - 1)),
    };
    let values = centred?
        .cast(scales.dtype())?
        .mul(spread(&pick("scales", scales, blocks)?)?)?;
    inside
        .reshape([&inside.shape()[..], &vec![1; last]].concat())?
        .select(values, 0)
}

/// Splits each byte along the last axis into `i32` codes, of which the first has the lowest bits.
fn unpack(bytes: &Tensor, bits: usize) -> Result<Tensor> {
    let shifts: Vec<i32> = (0..8).step_by(bits).collect();
    let last = bytes.rank() - 1;
    let shape = bytes.shape().with(last, bytes.shape()[last] * shifts.len());
    let shifts = bytes.beside(HostTensor::new(&shifts, [shifts.len()])?)?;
    bytes
        .unsqueeze(-1)?
        .cast(DType::I32)?
        .shr(shifts)?
        .and((1 << bits) - 1)?
        .reshape(shape)
}
