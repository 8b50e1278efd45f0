//! Look-ups in quantised tables. Only the entries that are picked are dequantised.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::conversion::{Quantised, repeat};
use super::packed::{bit_width, unpack};
use crate::lower::checks::{optional_count, same_type, shaped};
use crate::lower::{OnnxNode, fused};

/// `QEmbedLayerNormalization`. Inputs 2 to 6 are codes, and their scales and then their zero points follow the mask.
pub(super) fn embed_layer_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let decode = |codes: &Tensor, input: usize| {
        let scale = node.scalar(input + 6)?;
        let zero_point = node.scalar(input + 11)?;
        Quantised::new(codes, &scale, Some(&zero_point))?.floats()
    };
    fused::embed(node, None, decode)
}

/// An index that is out of range picks zeros.
pub(super) fn gather_block_quantized(node: &OnnxNode) -> Result<Tensor> {
    let data = node.input(0)?;
    let scales = node.input(2)?;
    let zero_points = node.optional_input(3);
    let bits = bit_width(node.int("bits")?.unwrap_or(4))?;
    // Bytes hold several codes along their last axis. Any other type has one in each element.
    let is_bytes = data.dtype() == DType::U8;
    let lookup = BlockLookup::new(node, if is_bytes { 8 / bits } else { 1 })?;

    let picked = data.gather(&lookup.indices, lookup.gather_axis as isize)?;
    let centred = if data.dtype().is_float() {
        ensure!(zero_points.is_none(), "{} takes no zero points", data.ty());
        picked
    } else if is_bytes {
        let codes = unpack(&picked, bits)?;
        match zero_points {
            Some(packed) => {
                let packed = same_type("zero_points", packed, data)?;
                codes.sub(lookup.packed_parameter(packed, bits)?)?
            }
            None => codes.sub(1 << (bits - 1))?,
        }
    } else {
        let codes = picked.cast(DType::I32)?;
        match zero_points {
            Some(zero_points) => {
                same_type("zero_points", zero_points, data)?;
                codes.sub(lookup.parameter("zero_points", zero_points, DType::I32)?)?
            }
            None => codes,
        }
    };
    let factors = lookup.parameter("scales", scales, DType::F32)?;
    let values = centred
        .cast(DType::F32)?
        .mul(factors)?
        .cast(scales.dtype())?;
    let later_axes = vec![1; data.rank() - lookup.gather_axis - 1];
    let is_inside = &lookup.is_inside;
    is_inside
        .reshape([&is_inside.shape()[..], &later_axes].concat())?
        .select(values, 0)
}

/// Where `GatherBlockQuantized` looks, and how its table is cut into blocks.
struct BlockLookup {
    /// The shape of the table, counted in codes.
    shape: Vec<usize>,
    gather_axis: usize,
    quantize_axis: usize,
    block: usize,
    /// The indices, counted from the start. One that is out of range is 0 here.
    indices: Tensor,
    is_inside: Tensor,
}

impl BlockLookup {
    fn new(node: &OnnxNode, codes_per_element: usize) -> Result<Self> {
        let data = node.input(0)?;
        let axis = |name, default| {
            data.shape()
                .axis(node.int(name)?.unwrap_or(default) as isize)
        };
        let gather_axis = axis("gather_axis", 0)?;
        let quantize_axis = axis("quantize_axis", 1)?;
        let last_axis = data.rank() - 1;
        ensure!(
            codes_per_element == 1 || (quantize_axis == last_axis && gather_axis != last_axis),
            "{} is packed along its last axis, which must be the one that is quantised, and not the one that is gathered",
            data.ty()
        );
        let mut shape = data.shape().to_vec();
        shape[last_axis] *= codes_per_element;
        let block = match node.int("block_size")? {
            None => 128,
            // Zero makes the whole axis one block.
            Some(_) => optional_count(node, "block_size")?.unwrap_or(shape[quantize_axis].max(1)),
        };

        let given = node.input(1)?;
        let length = shape[gather_axis] as i64;
        let is_inside = given.ge(-length)?.and(given.lt(length)?)?;
        let from_start = given.lt(0)?.select(given.add(length)?, given)?;
        Ok(Self {
            indices: is_inside.select(from_start, 0)?,
            is_inside,
            shape,
            gather_axis,
            quantize_axis,
            block,
        })
    }

    /// The shape of a table that has an entry for each block.
    fn per_block(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[self.quantize_axis] = shape[self.quantize_axis].div_ceil(self.block);
        shape
    }

    /// The scale or the zero point of each code that is picked. The table may be broadcast along some axes.
    fn parameter(&self, name: &str, table: &Tensor, dtype: DType) -> Result<Tensor> {
        let per_block = self.per_block();
        let mut expected = per_block.clone();
        for (axis, (size, &given)) in expected.iter_mut().zip(table.shape().iter()).enumerate() {
            if given == 1 && axis != self.quantize_axis {
                *size = 1;
            }
        }
        let mut table = shaped(name, table, &expected)?.clone();
        if expected != per_block {
            table = table.broadcast_to(per_block)?;
        }
        self.spread(&self.pick(&table)?.cast(dtype)?)
    }

    /// The same for zero points that are packed into bytes along the quantised axis.
    fn packed_parameter(&self, table: &Tensor, bits: usize) -> Result<Tensor> {
        if bits == 8 {
            return self.parameter("zero_points", table, DType::I32);
        }
        let mut shape = self.per_block();
        shape[self.quantize_axis] = (shape[self.quantize_axis] * bits).div_ceil(8);
        let picked = self.pick(shaped("zero_points", table, &shape)?)?;
        self.spread(&unpack(&picked, bits)?)
    }

    /// The entries of a table of blocks that the indices reach.
    fn pick(&self, table: &Tensor) -> Result<Tensor> {
        let axis = self.gather_axis as isize;
        if self.gather_axis == self.quantize_axis {
            table.gather(&self.indices.div(self.block as i64)?, axis)
        } else {
            table.gather(&self.indices, axis)
        }
    }

    /// Repeats each picked entry for the codes of its block.
    fn spread(&self, picked: &Tensor) -> Result<Tensor> {
        if self.gather_axis == self.quantize_axis {
            return Ok(picked.clone());
        }
        let length = self.shape[self.quantize_axis];
        repeat(picked, self.picked_quantize_axis(), self.block, length)
    }

    /// Where the quantised axis lies once the indices have taken the place of another.
    fn picked_quantize_axis(&self) -> usize {
        if self.quantize_axis < self.gather_axis {
            self.quantize_axis
        } else {
            self.quantize_axis + self.indices.rank() - 1
        }
    }
}
