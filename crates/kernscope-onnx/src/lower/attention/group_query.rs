//! Microsoft's `GroupQueryAttention`: attention for decoders, with a key-value cache that may have more rows
//! than the sequences in it.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads::{self, Heads, KeyValue};
use super::rotary::Rotation;
use super::scores::AttentionScores;
use crate::lower::OnnxNode;
use crate::lower::checks::{
    as_unsigned_indices, checked_below, count, dims, refuse_inputs, same_type, shaped, switch,
};
use crate::lower::padding::with_length;
use crate::lower::positions::{filled, positions};

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;
const PAST_KEY: usize = 3;
const SEQLENS_K: usize = 5;
const TOTAL_SEQUENCE_LENGTH: usize = 6;
const COS_CACHE: usize = 7;
const SIN_CACHE: usize = 8;
const POSITION_IDS: usize = 9;
const ATTENTION_BIAS: usize = 10;
const HEAD_SINK: usize = 11;
const K_SCALE: usize = 12;

/// An attribute of Kernscope's own, named after the one that Microsoft's `Attention` has. With it, the present
/// cache is the past one updated in place: it keeps its size, and the rows after a sequence are not cleared.
pub(crate) const SHARES_BUFFER: &str = "past_present_share_buffer";

pub(super) fn group_query_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    refuse_unsupported(node)?;
    let mut new = operands(node)?;
    let past = heads::past(node, PAST_KEY)?;
    let cache = CacheLayout::new(node, &new, past.as_ref())?;
    if let Some(rotation) = rotation(node, &cache)? {
        rotate(node, &rotation, &mut new)?;
    }
    let present_key = cache.present(past.as_ref().map(|past| &past.key), &new.k)?;
    let present_value = cache.present(past.as_ref().map(|past| &past.value), &new.v)?;
    let heads = Heads::new(
        new.q,
        present_key.slice(2, ..cache.total_length)?,
        present_value.slice(2, ..cache.total_length)?,
    )?;
    let output = heads::merge(&attend(node, &heads, &cache)?)?;
    Ok(vec![output, present_key, present_value])
}

fn refuse_unsupported(node: &OnnxNode) -> Result<()> {
    let inputs = [
        "k_scale",
        "v_scale",
        "q_norm_weight",
        "k_norm_weight",
        "query_seqlens",
    ];
    refuse_inputs(node, K_SCALE, &inputs)?;
    // These only describe the inputs that were just refused.
    node.ignore(&["kv_cache_bit_width"]);
    node.ignore(&["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"]);
    node.choice("k_quant_type", &[("NONE", ())])?;
    node.choice("v_quant_type", &[("NONE", ())])?;
    node.supports_only("qk_output", 0)?;
    node.supports_only("sliding_window_cache", 0)
}

/// Whether the first input holds the heads of the query, the key and the value side by side.
fn is_packed(node: &OnnxNode) -> bool {
    node.optional_input(KEY).is_none() && node.optional_input(VALUE).is_none()
}

/// The query, and the keys and values of the new tokens.
fn operands(node: &OnnxNode) -> Result<Heads> {
    let query_heads = count(node, "num_heads")?;
    let kv_heads = count(node, "kv_num_heads")?;
    if is_packed(node) {
        let all = heads::split(node.input(QUERY)?, query_heads + 2 * kv_heads)?;
        return Heads::new(
            all.slice(1, ..query_heads)?,
            all.slice(1, query_heads..query_heads + kv_heads)?,
            all.slice(1, query_heads + kv_heads..)?,
        );
    }
    Heads::new(
        heads::split(node.input(QUERY)?, query_heads)?,
        heads::split(node.input(KEY)?, kv_heads)?,
        heads::split(node.input(VALUE)?, kv_heads)?,
    )
}

fn rotation(node: &OnnxNode, cache: &CacheLayout) -> Result<Option<Rotation>> {
    let interleaved = switch(node, "rotary_interleaved")?.unwrap_or(false);
    if !switch(node, "do_rotary")?.unwrap_or(false) {
        return Ok(None);
    }
    let steps = positions(&cache.starts, cache.queries, DType::I32)?;
    let position_ids = match node.optional_input(POSITION_IDS) {
        // A first prompt counts on from the first id, whatever the others are.
        Some(ids) if cache.is_first_prompt() => {
            let first = ids.reshape([1, ids.shape().elements()])?.slice(1, ..1)?;
            as_unsigned_indices(&first.add(steps.cast(ids.dtype())?)?)?
        }
        Some(ids) => as_unsigned_indices(ids)?,
        None => cache.start_column()?.add(steps)?,
    };
    let cos = node.input(COS_CACHE)?;
    let sin = node.input(SIN_CACHE)?;
    Rotation::look_up(&position_ids, cos, sin, interleaved).map(Some)
}

/// Rotates the query and the new keys. Those that are packed side by side take one kernel.
fn rotate(node: &OnnxNode, rotation: &Rotation, new: &mut Heads) -> Result<()> {
    if is_packed(node) {
        let query_heads = new.q.shape()[1];
        let kv_heads = new.k.shape()[1];
        let all = heads::split(node.input(QUERY)?, query_heads + 2 * kv_heads)?;
        let rotated = rotation.apply(&all.slice(1, ..query_heads + kv_heads)?)?;
        new.q = rotated.slice(1, ..query_heads)?;
        new.k = rotated.slice(1, query_heads..)?;
        return Ok(());
    }
    new.q = rotation.apply(&new.q)?;
    if new.k.shape()[2] > 0 {
        new.k = rotation.apply(&new.k)?;
    }
    Ok(())
}

/// Attention over the present cache. A query that sees no key gives zeros.
fn attend(node: &OnnxNode, heads: &Heads, cache: &CacheLayout) -> Result<Tensor> {
    let mut scores = AttentionScores::new(node, heads)?;
    scores.softcap = node.float("softcap")?.unwrap_or(0.0);
    scores.sinks = sinks(node, &heads.q)?;

    let is_causal = switch(node, "causal")?.unwrap_or(true);

    // ONNX Runtime has one kernel for plain causal attention in `f32`, and another for the rest. They differ only
    // in rows that are padding or fully masked, which no definition covers. Following each of them there lets
    // users compare whole outputs.
    let is_plain_f32 = heads.q.dtype() == DType::F32
        && !node.is_widened()
        && scores.softcap <= 0.0
        && is_causal
        && cache.total_length > 1
        && scores.sinks.is_none();

    let query_positions = scores.query_positions.add(&cache.starts)?;
    let last_visible = if is_causal {
        query_positions.minimum(&cache.lasts)?
    } else {
        cache.lasts.clone()
    };
    scores.show_up_to(&last_visible)?;

    let mut may_hide_a_row = false;
    if let Some(window @ 0..) = node.int("local_window_size")? {
        ensure!(
            is_causal,
            "local_window_size is {window}, but must be -1 when causal is 0"
        );
        let window_end = if is_plain_f32 {
            &query_positions
        } else {
            &last_visible
        };
        scores.show_from(&window_end.sub(window.min(i32::MAX.into()) - 1)?)?;
        // The padding of a prompt can reach a whole window past its last token.
        may_hide_a_row = window < cache.queries as i64;
    }
    if let Some(bias) = node.optional_input(ATTENTION_BIAS) {
        let [_, _, _, columns] = dims("attention_bias", bias)?;
        ensure!(
            columns >= cache.total_length,
            "attention_bias is {}, but there are {} keys",
            bias.ty(),
            cache.total_length
        );
        let bias = same_type("attention_bias", bias, &heads.q)?.slice(3, ..cache.total_length)?;
        scores.add_bias(&bias)?;
        if is_plain_f32 {
            scores.show_only(&bias.ne(f32::MIN)?)?;
        }
        may_hide_a_row = true;
    }

    if may_hide_a_row {
        scores.attend_or_zero()
    } else {
        scores.attend()
    }
}

/// The attention sink of each head. A smooth softmax is one whose sinks are zero.
fn sinks(node: &OnnxNode, q: &Tensor) -> Result<Option<Tensor>> {
    let head_count = q.shape()[1];
    let is_smooth = node.int("smooth_softmax")? == Some(1);
    Ok(match node.optional_input(HEAD_SINK) {
        Some(sinks) => Some(shaped("head_sink", sinks, &[head_count])?.clone()),
        None if is_smooth => Some(filled(q, 0, DType::F32, [head_count])?),
        None => None,
    })
}

/// Where the sequences of a batch lie in the cache.
struct CacheLayout {
    /// The number of queries in each sequence.
    queries: usize,
    /// The length of the longest sequence, with its new tokens.
    total_length: usize,
    /// The number of rows in the present cache.
    rows: usize,
    /// The position of each sequence's first query, as `i32[batch, 1, 1, 1]`.
    starts: Tensor,
    /// The position of each sequence's last token, as `i32[batch, 1, 1, 1]`.
    lasts: Tensor,
    /// Whether the node has the attribute [`SHARES_BUFFER`].
    shares_buffer: bool,
}

impl CacheLayout {
    fn new(node: &OnnxNode, new: &Heads, past: Option<&KeyValue>) -> Result<Self> {
        let [batch, _, queries, new_rows] = new.scores_shape();
        // A layer with no keys of its own reads the cache that another layer has filled.
        let borrows_cache = new_rows == 0 && past.is_some();
        ensure!(
            new_rows == queries || borrows_cache,
            "it has {queries} queries and {new_rows} new keys, but needs a key for each query, or only past keys"
        );
        let past_rows = match past {
            Some(past) => new.past_length(past)?,
            None => 0,
        };

        let shares_buffer = node.flag(SHARES_BUFFER)?.unwrap_or(false);
        let total_length = if shares_buffer {
            // Reading the input would take a plan for each length, and the size of the cache is a bound too.
            node.input(TOTAL_SEQUENCE_LENGTH)?;
            past_rows
        } else {
            total_length(node, queries)?
        };
        ensure!(
            total_length <= past_rows + new_rows,
            "total_sequence_length is {total_length}, but there are {past_rows} + {new_rows} tokens"
        );

        let seqlens = node.input(SEQLENS_K)?;
        ensure!(
            seqlens.shape().elements() == batch,
            "seqlens_k is {}, but the batch has {batch} sequences",
            seqlens.ty()
        );
        let lasts = checked_below(&seqlens.reshape([batch, 1, 1, 1])?, total_length)?;
        // A first prompt starts at zero, even where it is padded and so has more queries than tokens.
        let starts = lasts.sub(queries as i64 - 1)?.maximum(0)?;
        Ok(Self {
            queries,
            total_length,
            rows: total_length.max(past_rows),
            starts,
            lasts,
            shares_buffer,
        })
    }

    fn is_first_prompt(&self) -> bool {
        self.total_length == self.queries
    }

    /// The starts as `[batch, 1]`.
    fn start_column(&self) -> Result<Tensor> {
        self.starts.squeeze(1)?.squeeze(1)
    }

    /// The present keys or values: for each sequence its past rows, then its new ones, and then zeros.
    fn present(&self, past: Option<&Tensor>, new: &Tensor) -> Result<Tensor> {
        match past {
            Some(past) if new.shape()[2] == 0 => self.clear_from(past, &self.lasts.add(1)?),
            Some(past) if !self.is_first_prompt() => {
                let kept = self.clear_from(&with_length(past, 2, self.rows)?, &self.starts)?;
                kept.dynamic_update_slice(new, &self.start_column()?, 2)
            }
            _ => with_length(new, 2, self.rows),
        }
    }

    /// Zeroes each sequence's rows from `ends` on, unless the cache is updated in place.
    fn clear_from(&self, cache: &Tensor, ends: &Tensor) -> Result<Tensor> {
        if self.shares_buffer {
            return Ok(cache.clone());
        }
        let rows = positions(cache, self.rows, DType::I32)?.unsqueeze(1)?;
        rows.lt(ends)?.select(cache, 0)
    }
}

fn total_length(node: &OnnxNode, queries: usize) -> Result<usize> {
    match node.input_ints(TOTAL_SEQUENCE_LENGTH)?[..] {
        [total] if total > 0 && total >= queries as i64 => Ok(total as usize),
        ref other => bail!(
            Invalid,
            "total_sequence_length is {other:?}, but {queries} tokens are new"
        ),
    }
}
