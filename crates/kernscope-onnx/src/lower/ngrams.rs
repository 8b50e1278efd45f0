//! Operators on runs of neighbouring tokens.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, ensure};

use super::LoweringFn::{Many, One};
use super::checks::{check_steps, checked_below, count, dims, same_type, shaped};
use super::node::required;
use super::padding::pad_with_zeros;
use super::positions::{filled, index_type, positions};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("com.microsoft::NGramHashMapping", Many(hash_mapping)),
    ("com.microsoft::NGramRepeatBlock", One(repeat_block)),
];

const PAST_IDS: usize = 3;
const HEAD_OFFSETS: usize = 4;
const EOS_TOKEN_ID: usize = 5;
const SEGMENT_IDS: usize = 6;

/// The rows of Engram's tables for the n-grams that end at each token, and the last ids, which the next call continues
/// from. Each size of n-gram has several heads, which take one hash modulo different numbers.
fn hash_mapping(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let ids = node.input(0)?;
    let [batch, tokens] = dims("input_ids", ids)?;
    let reach = count(node, "max_ngram_size")? - 1;
    ensure!(reach > 0, "'max_ngram_size' must be at least 2");
    check_steps(reach)?;
    let heads = count(node, "n_head_per_ngram")?;
    let multipliers = same_type("multipliers", node.input(1)?, ids)?;
    ensure!(
        dims::<1>("multipliers", multipliers)?[0] > reach,
        "multipliers is {}, but an n-gram has up to {} tokens",
        multipliers.ty(),
        reach + 1
    );
    let table_sizes = shaped("vocab_sizes", node.input(2)?, &[reach * heads])?;

    // This id stands for each token before the start of a text.
    let pad_id = required("pad_id", node.int("pad_id")?)?;
    let eos = node.optional_scalar(EOS_TOKEN_ID)?;
    let filler = match &eos {
        Some(eos) => eos.clone(),
        None => filled(ids, pad_id, ids.dtype(), [])?,
    };
    let past = match node.optional_input(PAST_IDS) {
        Some(past) => shaped("past_ids", past, &[batch, reach])?.clone(),
        None => filler.broadcast_to([batch, reach])?,
    };
    let history = Tensor::concat(&[&past, ids], 1)?;
    let ends_text = text_ends(node, &history, eos.as_ref(), reach)?;

    let mut hash = ids.mul(multipliers.slice(0, ..1)?)?;
    let mut is_before_text = filled(ids, false, DType::Bool, [])?;
    let mut hashes = Vec::new();
    for shift in 1..=reach {
        let shifted = |x: &Tensor| x.slice(1, reach - shift..reach - shift + tokens);
        is_before_text = is_before_text.or(shifted(&ends_text)?)?;
        let earlier = is_before_text.select(&filler, shifted(&history)?)?;
        hash = hash.xor(earlier.mul(multipliers.slice(0, shift..=shift)?)?)?;
        hashes.push(hash.unsqueeze(2)?.broadcast_to([batch, tokens, heads])?);
    }
    let remainders = Tensor::concat(&hashes.iter().collect::<Vec<_>>(), 2)?.rem(table_sizes)?;
    let mut rows = remainders
        .lt(0)?
        .select(remainders.add(table_sizes)?, &remainders)?;
    if let Some(offsets) = node.optional_input(HEAD_OFFSETS) {
        rows = rows.add(shaped("head_offsets", offsets, &[reach * heads])?)?;
    }
    Ok(vec![rows, history.slice(1, tokens..)?])
}

/// Whether a new text starts after each token of `history`, whose first `reach` tokens are those of earlier calls.
fn text_ends(
    node: &OnnxNode,
    history: &Tensor,
    eos: Option<&Tensor>,
    reach: usize,
) -> Result<Tensor> {
    let resets = node.flag("reset_on_eos")?.unwrap_or(false);
    let ends = match eos {
        Some(eos) if resets => history.eq(eos)?,
        _ => filled(history, false, DType::Bool, history.shape())?,
    };
    let ids = node.input(0)?;
    let tokens = ids.shape()[1];
    match node.optional_input(SEGMENT_IDS) {
        Some(segments) if tokens > 1 => {
            let segments = shaped("segment_ids", segments, ids.shape())?;
            let changes = segments
                .slice(1, 1..)?
                .ne(segments.slice(1, ..tokens - 1)?)?;
            ends.or(pad_with_zeros(&changes, 1, [reach, 1])?)
        }
        _ => Ok(ends),
    }
}

/// Gives `-inf` to each token that would repeat an n-gram of its sequence.
fn repeat_block(node: &OnnxNode) -> Result<Tensor> {
    let ids = node.input(0)?;
    let [batch, tokens] = dims("input_ids", ids)?;
    let [_, vocabulary] = dims("scores", node.input(1)?)?;
    let scores = shaped("scores", node.input(1)?, &[batch, vocabulary])?;
    let prefix = count(node, "ngram_size")? - 1;
    if prefix >= tokens {
        return Ok(scores.clone());
    }
    check_steps(prefix)?;

    // Whether each n-gram starts with the tokens that the sequence ends with.
    let ngrams = tokens - prefix;
    let mut is_match = filled(ids, true, DType::Bool, [batch, ngrams])?;
    for at in 0..prefix {
        let wanted = ids.slice(1, ngrams + at..=ngrams + at)?;
        is_match = is_match.and(ids.slice(1, at..at + ngrams)?.eq(wanted)?)?;
    }
    let last_tokens = is_match.select(ids.slice(1, prefix..)?, 0)?;

    let dtype = index_type(batch * vocabulary);
    let row_starts = positions(ids, batch, dtype)?.mul(vocabulary as i64)?;
    let places = checked_below(&last_tokens, vocabulary)?
        .cast(dtype)?
        .add(row_starts.unsqueeze(1)?)?;
    let repeats = filled(ids, 0, DType::I32, [batch * vocabulary])?
        .scatter(
            &places,
            &is_match.cast(DType::I32)?,
            0,
            Some(Reduction::Max),
        )?
        .reshape([batch, vocabulary])?;
    repeats.gt(0)?.select(f32::NEG_INFINITY, scores)
}
