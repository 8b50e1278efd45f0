//! ONNX's own softmax attention.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads::{self, Heads};
use super::scores::AttentionScores;
use crate::lower::OnnxNode;
use crate::lower::checks::{count, shaped};
use crate::lower::padding::pad_with;
use crate::lower::positions::filled;
use crate::tensor::dtype;

/// A window is cut to this, so that its bounds fit an `i32`.
const MAX_REACH: i64 = 1 << 30;

pub(super) fn attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // The softmax is always in wide floats, which is as precise as the result can show.
    node.ignore(&["softmax_precision"]);
    let operand = |index, heads_attribute| {
        let x = node.input(index)?;
        if x.rank() == 4 && node.int(heads_attribute)?.is_none() {
            return Ok(x.clone());
        }
        heads::split_if_merged(x, count(node, heads_attribute)?)
    };
    let q = operand(0, "q_num_heads")?;
    let k = operand(1, "kv_num_heads")?;
    let v = operand(2, "kv_num_heads")?;
    let mut heads = Heads::new(q, k, v)?;
    let past_length = heads.prepend(heads::past(node, 4)?)?;

    let mut scores = AttentionScores::new(node, &heads)?;
    scores.softcap = node.float("softcap")?.unwrap_or(0.0);
    if let Some(mask) = node.optional_input(3) {
        let mask = pad_mask(mask, heads.k.shape()[2])?;
        if mask.dtype() == DType::Bool {
            scores.show_only(&mask)?;
        } else {
            scores.add_bias(&mask)?;
        }
    }
    mask_by_position(node, &mut scores, heads.scores_shape(), past_length)?;

    let mut y = scores.attend_or_zero()?;
    if node.input(0)?.rank() == 3 {
        y = heads::merge(&y)?;
    }
    let mut outputs = vec![y, heads.k.clone(), heads.v.clone()];
    let mode = node.int("qk_matmul_output_mode")?.unwrap_or(0);
    if node.wants_output(3) {
        outputs.push(qk_matmul_output(&scores, mode)?.cast(heads.q.dtype())?);
    }
    Ok(outputs)
}

/// A mask may stop short of the last keys, which it then hides.
fn pad_mask(mask: &Tensor, keys: usize) -> Result<Tensor> {
    let missing = mask
        .shape()
        .last()
        .map_or(0, |&covered| keys.saturating_sub(covered));
    let hidden = if mask.dtype().is_float() {
        f64::NEG_INFINITY
    } else {
        0.0
    };
    pad_with(
        mask,
        mask.rank().saturating_sub(1),
        [0, missing],
        &filled(mask, hidden, mask.dtype(), [])?,
    )
}

/// Applies the lengths, causality and the window. The queries are the last tokens of each sequence.
fn mask_by_position(
    node: &OnnxNode,
    scores: &mut AttentionScores,
    scores_shape: [usize; 4],
    past_length: usize,
) -> Result<()> {
    let [batch, _, query_count, _] = scores_shape;
    let is_causal = node.flag("is_causal")?.unwrap_or(false);
    let queries = if let Some(lengths) = node.optional_input(6) {
        ensure!(
            past_length == 0,
            "it has both past keys and nonpad_kv_seqlen"
        );
        let lengths = shaped("nonpad_kv_seqlen", lengths, &[batch])?
            .cast(DType::I32)?
            .reshape([batch, 1, 1, 1])?;
        let queries = scores
            .query_positions
            .add(lengths.sub(query_count as i64)?)?;
        if is_causal {
            scores.show_up_to(&queries)?;
        } else {
            scores.show_up_to(&lengths.sub(1)?)?;
        }
        queries
    } else {
        if is_causal {
            scores.make_causal(past_length)?;
        }
        scores.query_positions.add(past_length as i64)?
    };
    if let Some(reach @ 0..) = node.int("left_window_size")? {
        scores.show_from(&queries.sub(reach.min(MAX_REACH))?)?;
    }
    if let Some(reach @ 0..) = node.int("right_window_size")? {
        scores.show_up_to(&queries.add(reach.min(MAX_REACH))?)?;
    }
    Ok(())
}

/// The scores at the stage that `mode` names.
fn qk_matmul_output(scores: &AttentionScores, mode: i64) -> Result<Tensor> {
    match mode {
        0 => scores.scaled(),
        1 => scores.capped(),
        2 => scores.masked(f32::NEG_INFINITY),
        3 => scores.zero_fully_masked_rows(&scores.weights()?),
        _ => bail!(
            Invalid,
            "qk_matmul_output_mode is {mode}, but must be 0 to 3"
        ),
    }
}

/// Attention whose scores and weights each pass through a graph of the model's own.
pub(super) fn flex_attention(node: &OnnxNode) -> Result<Tensor> {
    let heads = Heads::new(
        node.input(0)?.clone(),
        node.input(1)?.clone(),
        node.input(2)?.clone(),
    )?;
    let scores = AttentionScores::new(node, &heads)?;
    let wide = heads.q.dtype().arithmetic();
    let precision = match node.int("softmax_precision")? {
        Some(code) => dtype(code)?,
        None => wide,
    };
    if node.subgraph("score_mod")?.is_none() && node.subgraph("prob_mod")?.is_none() {
        return scores.attend();
    }
    let modify = |name, x: Tensor| {
        let Some(graph) = node.subgraph(name)? else {
            return Ok(x);
        };
        match &graph.call(&[x.cast(precision)?])?[..] {
            [y] => shaped(name, y, x.shape())?.cast(wide),
            outputs => bail!(
                Invalid,
                "{name} has {} outputs, but must have one",
                outputs.len()
            ),
        }
    };
    let weights = modify("score_mod", scores.scaled()?)?.softmax(-1)?;
    scores.weigh_values(&modify("prob_mod", weights)?)
}
