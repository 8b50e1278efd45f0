//! The 4-bit weights of bitsandbytes, whose codes stand for the entries of a fixed table.

use std::ops::Range;

use kernscope_graph::ops::{QuantisedMatMul, WeightCoding};
use kernscope_graph::{Op, Tensor};
use kernscope_tensor::{HostTensor, Result, bail, ensure};

use super::conversion::repeat;
use super::packed::unpack;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, same_type, shaped};
use crate::lower::gates::features;
use crate::lower::node::required;
use crate::lower::padding::pad_with_zeros;

/// The magnitudes of FP4, in twelfths. The highest bit of a code is its sign.
const FP4_TWELFTHS: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// NF4: quantiles of the normal distribution, scaled to ±1.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

fn codebook(node: &OnnxNode) -> Result<Tensor> {
    let entries = match required("quant_type", node.int("quant_type")?)? {
        0 => {
            let positive = FP4_TWELFTHS.map(|twelfths| twelfths / 12.0);
            [positive, positive.map(|entry| -entry)].concat()
        }
        1 => NF4.to_vec(),
        other => bail!(Invalid, "quant_type is {other}, but must be 0 or 1"),
    };
    node.constant(HostTensor::new(&entries, [16])?)
}

/// The weights are `[N, K]`, flattened before they were cut into blocks. So a block may reach into the next column.
pub(super) fn matmul_bnb4(node: &OnnxNode) -> Result<Tensor> {
    // It changes no result.
    node.ignore(&["training_mode"]);
    let x = node.input(0)?;
    let k = count(node, "K")?;
    let n = count(node, "N")?;
    let block = count(node, "block_size")?;
    ensure!(
        block.is_power_of_two() && block >= 2,
        "'block_size' is {block}, but must be a power of two"
    );
    let is_transposed = node.flag("transB")?.unwrap_or(true);
    let inner = if is_transposed { k } else { n };
    ensure!(
        features(x)? == inner,
        "the last axis of {} is not {inner}",
        x.ty()
    );
    let bytes = shaped("B", node.input(1)?, &[(n * k).div_ceil(2)])?;
    let scales = shaped("absmax", node.input(2)?, &[(n * k).div_ceil(block)])?;
    same_type("absmax", scales, x)?;
    let weights = FlatWeights {
        bytes,
        scales,
        codebook: codebook(node)?,
        block,
    };
    if !is_transposed {
        // The packed op sums along the bytes, and this form, which only training uses, sums across them.
        x.matmul(&weights.unpacked(0..n * k)?.reshape([n, k])?)
    } else if k.is_multiple_of(2) {
        weights.multiply(x, n)
    } else {
        weights.multiply_odd_columns(x, n)
    }
}

/// The codes and the scales as flat lists.
struct FlatWeights<'a> {
    bytes: &'a Tensor,
    scales: &'a Tensor,
    codebook: Tensor,
    /// The codes that share a scale.
    block: usize,
}

impl FlatWeights<'_> {
    /// The product with the first `n` columns, which are as long as a row of `x`. That length must be even.
    fn multiply(&self, x: &Tensor, n: usize) -> Result<Tensor> {
        let k = features(x)?;
        // The op's blocks are the longest parts of ours into which every column divides.
        let part = self.block.min(1 << k.trailing_zeros());
        let blocks_per_scale = self.block / part;
        let bytes = self.bytes.slice(0, ..n * k / 2)?;
        let codes = bytes.reshape([n, k / part, part / 2])?;
        let mut scales = self.scales.slice(0, ..(n * k).div_ceil(self.block))?;
        if blocks_per_scale == 1 {
            scales = scales.reshape([n, k / part])?;
        }
        let op = QuantisedMatMul {
            bits: 4,
            zero_points: false,
            coding: WeightCoding::Codebook { blocks_per_scale },
        };
        let mut outputs = Op::from(op).apply(&[x, &codes, &scales, &self.codebook])?;
        Ok(outputs.swap_remove(0))
    }

    /// Every second column of an odd length starts inside a byte. So two columns count as one, and each row of `x`
    /// meets them twice: with zeros after it, and with zeros before it.
    fn multiply_odd_columns(&self, x: &Tensor, n: usize) -> Result<Tensor> {
        let last = x.rank() - 1;
        let k = x.shape()[last];
        let pairs = n / 2;
        let mut products = Vec::new();
        if pairs > 0 {
            let for_first = pad_with_zeros(x, last, [0, k])?.unsqueeze(-2)?;
            let for_second = pad_with_zeros(x, last, [k, 0])?.unsqueeze(-2)?;
            let both = self.multiply(&Tensor::concat(&[&for_first, &for_second], -2)?, pairs)?;
            let in_turn = both.transpose(-2, -1)?;
            products.push(in_turn.reshape(x.shape().with(last, 2 * pairs))?);
        }
        if 2 * pairs < n {
            let last_column = self.unpacked(2 * pairs * k..n * k)?;
            products.push(x.matmul(&last_column.unsqueeze(1)?)?);
        }
        Tensor::concat(&products.iter().collect::<Vec<_>>(), -1)
    }

    /// A range of the weights as floats. It must start at a byte.
    fn unpacked(&self, range: Range<usize>) -> Result<Tensor> {
        let bytes = self
            .bytes
            .slice(0, range.start / 2..range.end.div_ceil(2))?;
        let pairs = unpack(&bytes.unsqueeze(1)?, 4)?.slice_by(1, .., -1)?;
        let codes = pairs
            .reshape([pairs.shape().elements()])?
            .slice(0, ..range.len())?;
        let entries = self.codebook.cast(self.scales.dtype())?.gather(&codes, 0)?;

        let first_block = range.start / self.block;
        let scales = self
            .scales
            .slice(0, first_block..range.end.div_ceil(self.block))?;
        let block_start = first_block * self.block;
        let factors = repeat(&scales, 0, self.block, range.end - block_start)?;
        entries.mul(factors.slice(0, range.start - block_start..)?)
    }
}
