//! The operators of models with hyper-connections, whose residual is several streams side by side.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Layout, Result, ensure};

use super::LoweringFn::{Many, One};
use super::checks::{dims, optional_count, shaped};
use super::gates::{features, split_features};
use super::normalisation::epsilon;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("com.microsoft::BranchwiseRMSNorm", One(branchwise_rms_norm)),
    ("com.microsoft::EngramGate", Many(engram_gate)),
    ("com.microsoft::HyperConnectionPostMix", One(post_mix)),
    ("com.microsoft::HyperConnectionPreMix", One(pre_mix)),
];

/// Input 0 as `f32[..., streams, features]`. With `num_branches`, it comes with those two axes merged.
fn streams(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let split = match optional_count(node, "num_branches")? {
        Some(count) => split_features(x, count, features(x)? / count)?,
        None => x.clone(),
    };
    ensure!(split.rank() >= 2, "{} has no axis of streams", x.ty());
    split.cast(DType::F32)
}

fn stream_count(streams: &Tensor) -> usize {
    streams.shape()[streams.rank() - 2]
}

/// Factors for each stream or for each of its features, in a shape that broadcasts to the streams.
fn factors(name: &str, values: &Tensor, streams: &Tensor) -> Result<Tensor> {
    let count = stream_count(streams);
    let split = if values.rank() < streams.rank() {
        split_features(values, count, features(values)? / count.max(1))?
    } else {
        values.clone()
    };
    Layout::contiguous(split.shape())
        .broadcast(streams.shape())
        .map_err(|error| error.at(name))?;
    split.cast(DType::F32)
}

fn branchwise_rms_norm(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let streams = streams(node)?;
    let size = features(&streams)?;
    let mut y = streams.rms_norm(-1, None, epsilon(node)?)?;
    if let Some(scale) = node.optional_input(1) {
        let rows = scale.shape().elements() / size.max(1);
        ensure!(
            rows == 1 || rows == stream_count(&streams),
            "the scale {} does not suit the streams {}",
            scale.ty(),
            streams.ty()
        );
        y = y.mul(scale.cast(DType::F32)?.reshape([rows, size])?)?;
    }
    y.cast(x.dtype())?.reshape(x.shape())
}

/// The weighted sum of the streams.
fn pre_mix(node: &OnnxNode) -> Result<Tensor> {
    let streams = streams(node)?;
    let weighted = streams.mul(factors("pre_mix", node.input(1)?, &streams)?)?;
    let scale = node.float("reduction_scale")?.unwrap_or(1.0);
    weighted.sum(-2)?.mul(scale)?.cast(node.input(0)?.dtype())
}

/// Mixes the streams by a matrix, and adds a multiple of a block's output to each.
fn post_mix(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let streams = streams(node)?;
    let last = streams.rank() - 1;
    let tokens = &streams.shape()[..last - 1];
    let output_shape = [tokens, &[features(&streams)?]].concat();
    let output = shaped("block_output", node.input(1)?, &output_shape)?.unsqueeze(-2)?;
    let injected = factors("post_mix", node.input(2)?, &streams)?.mul(output.cast(DType::F32)?)?;
    let mixed = match node.optional_input(3) {
        Some(matrix) => {
            let shape = streams.shape().with(last, stream_count(&streams));
            let matrix = shaped("stream_mix", matrix, &shape)?.cast(DType::F32)?;
            matrix.transpose(-2, -1)?.matmul(&streams)?
        }
        None => streams,
    };
    mixed.add(injected)?.cast(x.dtype())?.reshape(x.shape())
}

/// One value for all streams, gated in each by how well its key agrees with its query.
fn engram_gate(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let key = node.input(0)?;
    let [batch, tokens, count, size] = dims("the key", key)?;
    let query = shaped("the query", node.input(1)?, key.shape())?;
    let value = shaped("the value", node.input(2)?, &[batch, tokens, size])?;
    let normalise = |x: &Tensor, name: &str, scale: usize| {
        let scale = shaped(name, node.input(scale)?, &[count, size])?.cast(DType::F32)?;
        let wide = x.cast(DType::F32)?;
        wide.rms_norm(-1, None, epsilon(node)?)?.mul(scale)
    };
    let products =
        normalise(key, "key_norm_scale", 3)?.mul(normalise(query, "query_norm_scale", 4)?)?;
    let agreement = products.sum(-1)?.div((size as f64).sqrt())?;
    let root = agreement.abs()?.maximum(1e-6)?.sqrt()?;
    let gate = root.mul(agreement.sign()?)?.sigmoid()?.unsqueeze(-1)?;
    let gated = gate.mul(value.cast(DType::F32)?.unsqueeze(2)?)?;

    let mut outputs = vec![gated.cast(key.dtype())?];
    if node.optional_input(5).is_some() {
        outputs.push(normalise(&gated, "conv_norm_scale", 5)?.cast(key.dtype())?);
    }
    Ok(outputs)
}
