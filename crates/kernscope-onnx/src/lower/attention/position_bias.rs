//! Biases of attention scores that depend on how far apart two tokens are.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::heads;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, dims, refuse_inputs, shaped};
use crate::lower::gates::split_features;
use crate::lower::node::{required, size};
use crate::lower::positions::positions;
use crate::lower::tabulate::tabulate;

/// T5's bias: short distances have a bucket each, and longer ones share buckets that grow geometrically.
pub(super) fn bucketed(node: &OnnxNode) -> Result<Tensor> {
    let table = node.input(0)?;
    let [buckets, head_count] = dims("bias_table", table)?;
    let length = |name: &str, index: usize| size(name, required(name, node.input_int(index)?)?);
    let queries = length("query_length", 1)?;
    let keys = length("key_length", 2)?;
    let max_distance = count(node, "max_distance")?;
    let is_bidirectional = node.flag("is_bidirectional")?.unwrap_or(false);
    let per_side = if is_bidirectional {
        buckets / 2
    } else {
        buckets
    };
    let exact = per_side / 2;
    ensure!(
        (1..max_distance).contains(&exact),
        "{buckets} buckets do not suit max_distance = {max_distance}"
    );

    // This is in `f32`, as it was in training, since many distances lie at the very edge of a bucket.
    let bucket_of_distance = |distance: usize| {
        if distance < exact {
            return distance;
        }
        let reach =
            (distance as f32 / exact as f32).ln() / (max_distance as f32 / exact as f32).ln();
        (exact + (reach * (per_side - exact) as f32) as usize).min(per_side - 1)
    };
    // Entry `queries` is for a key at its query's own position.
    let by_offset = tabulate(node, DType::I32, [queries.saturating_add(keys)], |at| {
        let bucket = if at <= queries {
            bucket_of_distance(queries - at)
        } else if is_bidirectional {
            per_side + bucket_of_distance(at - queries)
        } else {
            // In a decoder every later key counts as the query's own.
            0
        };
        bucket as f64
    })?;
    let offsets = positions(table, keys, DType::I32)?
        .add(queries as i64)?
        .sub(positions(table, queries, DType::I32)?.unsqueeze(1)?)?;
    // Whatever its shape says, the table is stored head by head.
    table
        .reshape([1, head_count, buckets])?
        .gather(&by_offset, 2)?
        .gather(&offsets, 2)
}

/// WavLM's bias: a given one, scaled for each query by two gates.
pub(super) fn gated(node: &OnnxNode) -> Result<Tensor> {
    refuse_inputs(node, 6, &["token_offset"])?;
    let query = node.input(0)?;
    let [_, tokens, width] = dims("query_layer", query)?;
    let head_count = count(node, "num_heads")?;
    let biased = query.add(shaped("query_bias", node.input(1)?, &[width])?)?;
    let bias = shaped("rel_pos", node.input(2)?, &[1, head_count, tokens, tokens])?;
    let [_, columns] = dims("the weight", node.input(3)?)?;
    let projected = heads::split(&biased, head_count)?
        .matmul(node.input(3)?)?
        .add(shaped("the bias", node.input(4)?, &[columns])?)?;
    let gates = split_features(&projected, 2, columns / 2)?
        .sum(4)?
        .sigmoid()?;
    let per_head = shaped("eco_a", node.input(5)?, &[1, head_count, 1, 1])?;
    let reset = gates.slice(3, 1..)?.mul(per_head)?.sub(1)?;
    gates.slice(3, ..1)?.mul(reset)?.add(2)?.mul(bias)
}
