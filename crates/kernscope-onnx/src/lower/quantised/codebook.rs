//! The 4-bit weights of bitsandbytes, whose codes stand for the entries of a fixed table.

use kernscope_graph::ops::{QuantisedMatMul, WeightCoding};
use kernscope_graph::{Op, Tensor};
use kernscope_tensor::{HostTensor, Result, bail, ensure};

use super::conversion::repeat;
use super::packed::unpack;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, same_type, shaped};
use crate::lower::gates::features;
use crate::lower::node::required;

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
    let codebook = codebook(node)?;

    // The packed op takes columns of whole bytes, along which it sums. Other weights are unpacked in each run.
    if !is_transposed || !k.is_multiple_of(2) {
        let pairs = unpack(&bytes.unsqueeze(1)?, 4)?.slice_by(1, .., -1)?;
        let codes = pairs
            .reshape([pairs.shape().elements()])?
            .slice(0, ..n * k)?;
        let entries = codebook.cast(x.dtype())?.gather(&codes, 0)?;
        let weights = entries
            .mul(repeat(scales, 0, block, n * k)?)?
            .reshape([n, k])?;
        return if is_transposed {
            x.matmul(&weights.transpose(0, 1)?)
        } else {
            x.matmul(&weights)
        };
    }

    // The longest parts of blocks into which every column divides.
    let part = block.min(1 << k.trailing_zeros());
    let parts = k / part;
    let weights = bytes.reshape([n, parts, part / 2])?;
    let scales = repeat(scales, 0, block / part, n * parts)?.reshape([n, parts])?;
    let op = QuantisedMatMul {
        bits: 4,
        zero_points: false,
        coding: WeightCoding::Codebook,
    };
    let mut outputs = Op::from(op).apply(&[x, &weights, &scales, &codebook])?;
    Ok(outputs.swap_remove(0))
}
