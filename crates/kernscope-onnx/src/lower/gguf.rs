//! `DequantizePacked` and `GatherPacked`, which decode weights in the block formats of GGUF files.
//!
//! A format's function takes the bytes as a matrix with a row for each block. It gives each block's values in their
//! order, under any shape. The formats whose values come from large codebooks are left out.

use std::ops::Range;

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, Shape, bail, ensure};

use super::LoweringFn::One;
use super::checks::{count, dims};
use super::node::{required, sizes};
use super::{OnnxNode, Table};
use crate::tensor::dtype;

pub(super) const OPERATORS: Table = &[
    ("DequantizePacked", One(dequantize_packed)),
    ("com.microsoft::GatherPacked", One(gather_packed)),
];

/// The values in a block, its bytes, and how they are decoded.
type BlockFormat = (usize, usize, fn(&Blocks) -> Result<Tensor>);

const Q4_0: BlockFormat = (32, 18, q4_0);
const Q5_0: BlockFormat = (32, 22, q5_0);
const Q8_0: BlockFormat = (32, 34, |blocks| q8(blocks, 2..34));
const Q5_K: BlockFormat = (256, 176, q5_k);
const Q6_K: BlockFormat = (256, 210, q6_k);
const IQ4_NL: BlockFormat = (32, 18, iq4_nl);
const IQ4_XS: BlockFormat = (256, 136, iq4_xs);

/// The formats of `DequantizePacked`.
const FORMATS: &[(&str, BlockFormat)] = &[
    ("gguf:q4_0", Q4_0),
    ("gguf:q4_1", (32, 20, q4_1)),
    ("gguf:q5_0", Q5_0),
    ("gguf:q5_1", (32, 24, q5_1)),
    ("gguf:q8_0", Q8_0),
    ("gguf:q8_1", (32, 36, |blocks| q8(blocks, 4..36))),
    ("gguf:q2_k", (256, 84, q2_k)),
    ("gguf:q3_k", (256, 110, q3_k)),
    ("gguf:q4_k", (256, 144, q4_k)),
    ("gguf:q5_k", Q5_K),
    ("gguf:q6_k", Q6_K),
    ("gguf:iq4_nl", IQ4_NL),
    ("gguf:iq4_xs", IQ4_XS),
    ("gguf:tq2_0", (256, 66, tq2_0)),
    ("gguf:mxfp4", (32, 17, mxfp4)),
];

/// A format of `GatherPacked`, by its number in ggml.
fn numbered_format(number: i64) -> Result<BlockFormat> {
    Ok(match number {
        0 => (1, 4, |blocks| blocks.integer(0..4)?.bitcast(DType::F32)),
        1 => (1, 2, |blocks| blocks.half(0)),
        2 => Q4_0,
        6 => Q5_0,
        8 => Q8_0,
        13 => Q5_K,
        14 => Q6_K,
        20 => IQ4_NL,
        23 => IQ4_XS,
        30 => (1, 2, bf16),
        42 => (64, 18, q2_0),
        _ => bail!(Unsupported, "packed_type = {number} is not supported"),
    })
}

/// The levels of the two formats whose 4-bit codes are not evenly spaced.
const UNEVEN_LEVELS: [i32; 16] = [
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113,
];

fn dequantize_packed(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    required("format", node.text("format")?)?;
    let (block_values, block_bytes, decode) = node.choice("format", FORMATS)?;
    let shape = Shape::from(sizes("shape", required("shape", node.ints("shape")?)?)?);
    shape.check()?;
    let output = node.int("output_dtype")?.map_or(Ok(DType::F32), dtype)?;
    ensure!(
        shape
            .last()
            .is_some_and(|row| row.is_multiple_of(block_values)),
        "the rows of {shape} are not whole blocks of {block_values}"
    );
    let block_count = shape.elements() / block_values;
    ensure!(
        x.dtype() == DType::U8 && x.shape()[..] == [block_count * block_bytes],
        "the input is {}, but {shape} takes u8[{}]",
        x.ty(),
        block_count * block_bytes
    );
    let blocks = Blocks(x.reshape([block_count, block_bytes])?);
    decode(&blocks)?.reshape(shape)?.cast(output)
}

/// Only the rows that are picked are decoded. An index that is out of range picks the first.
fn gather_packed(node: &OnnxNode) -> Result<Tensor> {
    let table = node.input(0)?;
    let indices = node.input(1)?;
    let number = required("packed_type", node.int("packed_type")?)?;
    let (block_values, block_bytes, decode) = numbered_format(number)?;
    let width = count(node, "K")?;
    let output = node.int("output_dtype")?.map_or(Ok(DType::BF16), dtype)?;
    ensure!(
        width.is_multiple_of(block_values),
        "K = {width} is not whole blocks of {block_values}"
    );
    let [rows, row_bytes] = dims("the table", table)?;
    let blocks_per_row = width / block_values;
    ensure!(
        table.dtype() == DType::U8 && Some(row_bytes) == blocks_per_row.checked_mul(block_bytes),
        "the table is {}, but a row has {blocks_per_row} blocks of {block_bytes} bytes",
        table.ty()
    );
    let is_inside = indices.ge(0)?.and(indices.lt(rows as i64)?)?;
    let picked = table.gather(&is_inside.select(indices, 0)?, 0)?;
    let blocks = picked.reshape([picked.shape().elements() / block_bytes, block_bytes])?;
    let shape = picked.shape().with(indices.rank(), width);
    decode(&Blocks(blocks))?.reshape(shape)?.cast(output)
}

/// Bytes, with a row for each block. Each method gives a row for each block too.
struct Blocks(Tensor);

impl Blocks {
    fn bytes(&self, range: Range<usize>) -> Result<Tensor> {
        self.0.slice(1, range)?.cast(DType::I32)
    }

    /// Up to four bytes as one little-endian `i32`.
    fn integer(&self, range: Range<usize>) -> Result<Tensor> {
        let mut integer = self.bytes(range.end - 1..range.end)?;
        for at in range.rev().skip(1) {
            integer = integer.shl(8)?.or(self.bytes(at..at + 1)?)?;
        }
        Ok(integer)
    }

    /// The `f16` that starts at this byte, as an `f32`.
    fn half(&self, at: usize) -> Result<Tensor> {
        let bits = self.integer(at..at + 2)?.cast(DType::U16)?;
        bits.bitcast(DType::F16)?.cast(DType::F32)
    }

    /// The codes of `bits` in a range of bytes. Each run of `run` bytes gives the lowest code of all its bytes, then the
    /// next, and so on.
    fn codes(&self, range: Range<usize>, bits: usize, run: usize) -> Result<Tensor> {
        let count = self.0.shape()[0];
        let length = range.len();
        let shifts: Vec<i32> = (0..8).step_by(bits).collect();
        let shifts = self.0.beside(HostTensor::new(&shifts, [8 / bits, 1])?)?;
        let runs = self
            .0
            .slice(1, range)?
            .reshape([count, length / run, 1, run])?;
        let codes = runs.cast(DType::I32)?.shr(shifts)?.and((1 << bits) - 1)?;
        codes.reshape([count, length * 8 / bits])
    }
}

/// Codes whose bits are stored in two places.
fn join(low: &Tensor, low_bits: i32, high: &Tensor) -> Result<Tensor> {
    high.shl(low_bits)?.or(low)
}

/// Integers times floats. If a block has several scales, each is for an equal part of its integers.
fn scaled(integers: &Tensor, scales: &Tensor) -> Result<Tensor> {
    let parts = scales.shape()[1];
    let by_part = [integers.shape()[0], parts, integers.shape()[1] / parts];
    let floats = integers.reshape(by_part)?.cast(DType::F32)?;
    floats.mul(scales.unsqueeze(-1)?)
}

/// A scale for each part of a block: an integer times the block's `f16` at this byte.
fn part_scales(blocks: &Blocks, at: usize, integers: &Tensor) -> Result<Tensor> {
    integers.cast(DType::F32)?.mul(blocks.half(at)?)
}

fn bf16(blocks: &Blocks) -> Result<Tensor> {
    blocks.integer(0..2)?.shl(16)?.bitcast(DType::F32)
}

fn q2_0(blocks: &Blocks) -> Result<Tensor> {
    scaled(&blocks.codes(2..18, 2, 1)?.sub(1)?, &blocks.half(0)?)
}

fn q4_0(blocks: &Blocks) -> Result<Tensor> {
    scaled(&blocks.codes(2..18, 4, 16)?.sub(8)?, &blocks.half(0)?)
}

fn q4_1(blocks: &Blocks) -> Result<Tensor> {
    with_minimum(blocks, &blocks.codes(4..20, 4, 16)?)
}

fn q5_0(blocks: &Blocks) -> Result<Tensor> {
    let codes = join(&blocks.codes(6..22, 4, 16)?, 4, &blocks.codes(2..6, 1, 1)?)?;
    scaled(&codes.sub(16)?, &blocks.half(0)?)
}

fn q5_1(blocks: &Blocks) -> Result<Tensor> {
    let codes = join(&blocks.codes(8..24, 4, 16)?, 4, &blocks.codes(4..8, 1, 1)?)?;
    with_minimum(blocks, &codes)
}

/// The values of a block that starts with its scale and its least value.
fn with_minimum(blocks: &Blocks, codes: &Tensor) -> Result<Tensor> {
    scaled(codes, &blocks.half(0)?)?.add(blocks.half(2)?.unsqueeze(-1)?)
}

fn q8(blocks: &Blocks, codes: Range<usize>) -> Result<Tensor> {
    scaled(&blocks.bytes(codes)?.cast(DType::I8)?, &blocks.half(0)?)
}

fn q2_k(blocks: &Blocks) -> Result<Tensor> {
    let factors = blocks.bytes(0..16)?;
    let scales = part_scales(blocks, 80, &factors.and(15)?)?;
    let offsets = part_scales(blocks, 82, &factors.shr(4)?)?;
    scaled(&blocks.codes(16..80, 2, 32)?, &scales)?.sub(offsets.unsqueeze(-1)?)
}

fn q3_k(blocks: &Blocks) -> Result<Tensor> {
    let codes = join(
        &blocks.codes(32..96, 2, 32)?,
        2,
        &blocks.codes(0..32, 1, 32)?,
    )?;
    let factors = join(
        &blocks.codes(96..104, 4, 8)?,
        4,
        &blocks.codes(104..108, 2, 4)?,
    )?;
    scaled(
        &codes.sub(4)?,
        &part_scales(blocks, 108, &factors.sub(32)?)?,
    )
}

fn q4_k(blocks: &Blocks) -> Result<Tensor> {
    with_six_bit_factors(blocks, &blocks.codes(16..144, 4, 32)?)
}

fn q5_k(blocks: &Blocks) -> Result<Tensor> {
    let codes = join(
        &blocks.codes(48..176, 4, 32)?,
        4,
        &blocks.codes(16..48, 1, 32)?,
    )?;
    with_six_bit_factors(blocks, &codes)
}

/// The values of a block whose eight parts have a scale and an offset of 6 bits each.
///
/// Those of the first four parts are the low bits of a byte each. Those of the others take the high bits of the same
/// bytes, and share four more.
fn with_six_bit_factors(blocks: &Blocks, codes: &Tensor) -> Result<Tensor> {
    let factors = |own: Tensor, shared: Tensor| {
        let last_four = join(&shared, 4, &own.shr(6)?)?;
        Tensor::concat(&[&own.and(63)?, &last_four], 1)
    };
    let shared = blocks.bytes(12..16)?;
    let scales = part_scales(blocks, 0, &factors(blocks.bytes(4..8)?, shared.and(15)?)?)?;
    let offsets = part_scales(blocks, 2, &factors(blocks.bytes(8..12)?, shared.shr(4)?)?)?;
    scaled(codes, &scales)?.sub(offsets.unsqueeze(-1)?)
}

fn q6_k(blocks: &Blocks) -> Result<Tensor> {
    let codes = join(
        &blocks.codes(0..128, 4, 64)?,
        4,
        &blocks.codes(128..192, 2, 32)?,
    )?;
    let factors = blocks.bytes(192..208)?.cast(DType::I8)?;
    scaled(&codes.sub(32)?, &part_scales(blocks, 208, &factors)?)
}

fn uneven_levels(codes: &Tensor) -> Result<Tensor> {
    let levels = codes.beside(HostTensor::new(&UNEVEN_LEVELS, [UNEVEN_LEVELS.len()])?)?;
    levels.gather(codes, 0)
}

fn iq4_nl(blocks: &Blocks) -> Result<Tensor> {
    scaled(
        &uneven_levels(&blocks.codes(2..18, 4, 16)?)?,
        &blocks.half(0)?,
    )
}

fn iq4_xs(blocks: &Blocks) -> Result<Tensor> {
    let factors = join(&blocks.codes(4..8, 4, 1)?, 4, &blocks.codes(2..4, 2, 1)?)?;
    let levels = uneven_levels(&blocks.codes(8..136, 4, 16)?)?;
    scaled(&levels, &part_scales(blocks, 0, &factors.sub(32)?)?)
}

fn tq2_0(blocks: &Blocks) -> Result<Tensor> {
    scaled(&blocks.codes(0..64, 2, 32)?.sub(1)?, &blocks.half(64)?)
}

fn mxfp4(blocks: &Blocks) -> Result<Tensor> {
    let scale = blocks.0.slice(1, ..1)?.bitcast(DType::F8E8M0)?;
    let codes = blocks.codes(1..17, 4, 16)?.cast(DType::U4)?;
    let values = codes.bitcast(DType::F4E2M1)?.cast(DType::F32)?;
    values.mul(scale.cast(DType::F32)?)
}

#[cfg(test)]
mod tests {
    use crate::fixture::assert_errors;

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "DequantizePacked-29 format=gguf:q4_0 shape=[32]",
                "u8[1] 0",
                "[32] takes u8[18]",
            ),
            (
                "DequantizePacked-29 format=gguf:q4_k shape=[0,32]",
                "u8[0]",
                "not whole blocks of 256",
            ),
        ]);
    }
}
