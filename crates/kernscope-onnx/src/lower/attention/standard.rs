//! ONNX's own softmax attention.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads::{self, Heads};
use super::scoring::Scoring;
use crate::lower::Node;
use crate::lower::checks::{count, shaped};
use crate::lower::padding::pad_with;
use crate::lower::positions::filled;
use crate::tensor::dtype;

pub(super) fn attention(node: &Node) -> Result<Vec<Tensor>> {
    // The softmax is always in wide floats, which is as precise as the result can show.
    node.disregard(&["softmax_precision"]);
    let operand = |index, name| match node.input(index)? {
        x if x.rank() == 4 && node.int(name)?.is_none() => Ok(x.clone()),
        x => heads::split(x, count(node, name)?),
    };
    let q = operand(0, "q_num_heads")?;
    let k = operand(1, "kv_num_heads")?;
    let v = operand(2, "kv_num_heads")?;
    let mut heads = Heads::new(q, k, v)?;
    let past = heads.prepend(heads::past(node, 4)?)?;

    let mut scoring = Scoring::new(node, &heads)?;
    scoring.softcap = node.float("softcap")?.unwrap_or(0.0);
    if let Some(mask) = node.optional_input(3) {
        scoring.mask(&widen(mask, heads.k.shape()[2])?)?;
    }
    mask_by_position(node, &mut scoring, heads.scores_shape(), past)?;

    let y = scoring.zero_blind_rows(&scoring.attend()?)?;
    let y = if node.input(0)?.rank() == 3 {
        heads::merge(&y)?
    } else {
        y
    };
    let mode = node.int("qk_matmul_output_mode")?.unwrap_or(0);
    let stage = node
        .wants_output(3)
        .then(|| stage(&scoring, mode)?.cast(y.dtype()))
        .transpose()?;
    Ok([y, heads.k.clone(), heads.v.clone()]
        .into_iter()
        .chain(stage)
        .collect())
}

/// A mask may stop short of the last keys, which it then hides.
fn widen(mask: &Tensor, keys: usize) -> Result<Tensor> {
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
    node: &Node,
    scoring: &mut Scoring,
    shape: [usize; 4],
    past: usize,
) -> Result<()> {
    let [batch, _, queries, _] = shape;
    let causal = node.flag("is_causal")?.unwrap_or(false);
    let keys = scoring.keys.clone();
    let places = if let Some(lengths) = node.optional_input(6) {
        ensure!(past == 0, "it has both past keys and nonpad_kv_seqlen");
        let lengths = shaped("nonpad_kv_seqlen", lengths, &[batch])?
            .cast(DType::I32)?
            .reshape([batch, 1, 1, 1])?;
        let places = scoring.queries.add(lengths.sub(queries as i64)?)?;
        scoring.mask(&if causal {
            keys.le(&places)
        } else {
            keys.lt(lengths)
        }?)?;
        places
    } else {
        if causal {
            scoring.causal(past)?;
        }
        scoring.queries.add(past as i64)?
    };
    for (name, from, to) in [
        ("left_window_size", &keys, &places),
        ("right_window_size", &places, &keys),
    ] {
        if let Some(reach @ 0..) = node.int(name)? {
            scoring.mask(&to.sub(from)?.le(reach.min(i32::MAX.into()))?)?;
        }
    }
    Ok(())
}

fn stage(scoring: &Scoring, mode: i64) -> Result<Tensor> {
    match mode {
        0 => scoring.scores(),
        1 => scoring.capped(),
        2 => scoring.masked(f32::NEG_INFINITY),
        3 => scoring.zero_blind_rows(&scoring.weights()?),
        _ => bail!(
            Invalid,
            "qk_matmul_output_mode is {mode}, but must be 0 to 3"
        ),
    }
}

/// Attention whose scores and weights each pass through a graph of the model's own.
pub(super) fn flex_attention(node: &Node) -> Result<Tensor> {
    let heads = Heads::new(
        node.input(0)?.clone(),
        node.input(1)?.clone(),
        node.input(2)?.clone(),
    )?;
    let scoring = Scoring::new(node, &heads)?;
    let wide = heads.q.dtype().arithmetic();
    let precision = node.int("softmax_precision")?.map_or(Ok(wide), dtype)?;
    if node.subgraph("score_mod")?.is_none() && node.subgraph("prob_mod")?.is_none() {
        return scoring.attend();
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
    scoring.combine(&modify(
        "prob_mod",
        modify("score_mod", scoring.scores()?)?.softmax(-1)?,
    )?)
}
