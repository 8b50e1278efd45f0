//! Microsoft's `GroupQueryAttention`: attention for decoders, with a key-value cache that may have more rows
//! than the sequences in it.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads::{self, Heads, KeyValue};
use super::quantised_cache::CacheCoding;
use super::rotary::Rotation;
use super::scores::AttentionScores;
use super::windowed_cache::{self, WindowedCache};
use crate::lower::OnnxNode;
use crate::lower::checks::{
    as_unsigned_indices, checked_below, count, dims, same_type, shaped, switch,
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
const V_SCALE: usize = 13;
const Q_NORM_WEIGHT: usize = 14;
const K_NORM_WEIGHT: usize = 15;
const QUERY_SEQLENS: usize = 16;

/// An attribute of Kernscope's own, named after the one that Microsoft's `Attention` has. With it, the present
/// cache is the past one updated in place: it keeps its size, and the rows after a sequence are not cleared.
pub(crate) const SHARES_BUFFER: &str = "past_present_share_buffer";

pub(super) fn group_query_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let mut new = operands(node)?;
    normalise(node, &mut new)?;
    let past = heads::past(node, PAST_KEY)?;
    let cache = CacheLayout::new(node, &new, past.as_ref())?;
    if let Some(rotation) = rotation(node, &cache)? {
        rotate(node, &rotation, &mut new)?;
    }

    let key_coding = CacheCoding::new(node, "k", K_SCALE, &new.k)?;
    let value_coding = CacheCoding::new(node, "v", V_SCALE, &new.v)?;
    new.k = key_coding.encode(&new.k)?;
    new.v = value_coding.encode(&new.v)?;
    if let Some(past) = &past {
        new.past_length(past)?;
    }
    let keys = cache.append(past.as_ref().map(|past| &past.key), &new.k)?;
    let values = cache.append(past.as_ref().map(|past| &past.value), &new.v)?;
    let heads = Heads::new(
        new.q,
        key_coding.decode(&keys.slice(2, ..cache.attended_rows())?)?,
        value_coding.decode(&values.slice(2, ..cache.attended_rows())?)?,
    )?;
    let (output, scores) = attend(node, &heads, &cache)?;
    let mut outputs = vec![
        heads::merge(&output)?,
        cache.evict(keys)?,
        cache.evict(values)?,
    ];
    outputs.extend(scores);
    Ok(outputs)
}

/// The RMS norm of each head of the queries and the keys, as in Qwen3.
fn normalise(node: &OnnxNode, new: &mut Heads) -> Result<()> {
    let common_epsilon = node.float("qk_norm_epsilon")?.unwrap_or(1e-6);
    let is_normalised = has_norms(node);
    for (x, name, index) in [
        (&mut new.q, "q", Q_NORM_WEIGHT),
        (&mut new.k, "k", K_NORM_WEIGHT),
    ] {
        let epsilon = node
            .float(&format!("{name}_norm_epsilon"))?
            .unwrap_or(common_epsilon);
        if is_normalised {
            let weight = shaped(
                &format!("{name}_norm_weight"),
                node.input(index)?,
                &x.shape()[3..],
            )?;
            *x = x.rms_norm(3, Some(weight), epsilon.into())?;
        }
    }
    Ok(())
}

fn has_norms(node: &OnnxNode) -> bool {
    node.optional_input(Q_NORM_WEIGHT).is_some() || node.optional_input(K_NORM_WEIGHT).is_some()
}

/// Whether the first input holds the heads of the query, the key and the value side by side.
fn is_packed(node: &OnnxNode) -> bool {
    node.optional_input(KEY).is_none() && node.optional_input(VALUE).is_none()
}

/// The query, and the keys and values of the new tokens.
pub(super) fn operands(node: &OnnxNode) -> Result<Heads> {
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
        // The padding of a chunk may reach past the end of the tables.
        None if cache.has_padded_chunks => column(&cache.starts)?
            .add(steps)?
            .minimum(column(&cache.lasts)?)?,
        None => column(&cache.starts)?.add(steps)?,
    };
    let cos = node.input(COS_CACHE)?;
    let sin = node.input(SIN_CACHE)?;
    Rotation::look_up(&position_ids, cos, sin, interleaved).map(Some)
}

/// Rotates the query and the new keys. Those that are packed side by side take one kernel.
fn rotate(node: &OnnxNode, rotation: &Rotation, new: &mut Heads) -> Result<()> {
    if is_packed(node) && !has_norms(node) {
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

/// Attention over the present cache, and its scores if the node asks for them. A query that sees no key gives zeros.
fn attend(node: &OnnxNode, heads: &Heads, cache: &CacheLayout) -> Result<(Tensor, Option<Tensor>)> {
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

    let query_positions = scores.query_positions.add(cache.row_of(&cache.starts)?)?;
    let last_rows = cache.row_of(&cache.lasts)?;
    let last_visible = if is_causal {
        query_positions.minimum(last_rows)?
    } else {
        last_rows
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
        same_type("attention_bias", bias, &heads.q)?;
        let bias = match &cache.window {
            Some(window) => window.columns(bias, cache.attended_rows())?,
            None => bias.slice(3, ..cache.total_length)?,
        };
        scores.add_bias(&bias)?;
        if is_plain_f32 {
            scores.show_only(&bias.ne(f32::MIN)?)?;
        }
        may_hide_a_row = true;
    }

    let output = if may_hide_a_row {
        scores.attend_or_zero()?
    } else {
        scores.attend()?
    };
    let shown = match node.int("qk_output")?.unwrap_or(0) {
        0 => return Ok((output, None)),
        _ if cache.window.is_some() => bail!(
            Unsupported,
            "qk_output is not supported with sliding_window_cache"
        ),
        1 => scores.masked(0.0)?,
        2 => scores.zero_fully_masked_rows(&scores.weights()?)?,
        other => bail!(Invalid, "'qk_output' is {other}, but must be 0, 1 or 2"),
    };
    Ok((output, Some(shown.cast(heads.q.dtype())?)))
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
    /// The number of rows in the cache once it has the new tokens, and before a window evicts any.
    rows: usize,
    /// The position of each sequence's first query, as `i32[batch, 1, 1, 1]`.
    starts: Tensor,
    /// The position of each sequence's last token, as `i32[batch, 1, 1, 1]`.
    lasts: Tensor,
    /// Whether the node has the attribute [`SHARES_BUFFER`].
    shares_buffer: bool,
    /// Whether the input `query_seqlens` says how many of the new tokens are not padding.
    has_padded_chunks: bool,
    window: Option<WindowedCache>,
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
            Some(past) => dims::<4>("past_key", &past.key)?[2],
            None => 0,
        };

        let shares_buffer = node.flag(SHARES_BUFFER)?.unwrap_or(false);
        let total_length = if shares_buffer {
            // Reading the input would take a plan for each length, and the size of the cache is a bound too.
            node.input(TOTAL_SEQUENCE_LENGTH)?;
            past_rows
        } else {
            total_length(node, TOTAL_SEQUENCE_LENGTH, queries)?
        };
        let counts = node.optional_input(QUERY_SEQLENS);
        // A cache that is updated in place has room for the whole sequence.
        let is_windowed = windowed_cache::evicts(node, past_rows)? && !shares_buffer;
        ensure!(
            total_length <= past_rows + new_rows || is_windowed || counts.is_some(),
            "total_sequence_length is {total_length}, but there are {past_rows} + {new_rows} tokens"
        );

        let seqlens = node.input(SEQLENS_K)?;
        ensure!(
            seqlens.shape().elements() == batch,
            "seqlens_k is {}, but the batch has {batch} sequences",
            seqlens.ty()
        );
        let lasts = checked_below(&seqlens.reshape([batch, 1, 1, 1])?, total_length)?;
        let rows = if is_windowed {
            past_rows + new_rows
        } else {
            total_length.max(past_rows)
        };
        let starts = match counts {
            Some(counts) => {
                let counts =
                    shaped("query_seqlens", counts, &[batch])?.reshape([batch, 1, 1, 1])?;
                let starts = lasts.add(1)?.sub(checked_below(&counts, queries + 1)?)?;
                // The cache must hold the past tokens, and have room for the padding too.
                let last_start = if is_windowed {
                    total_length
                } else {
                    past_rows.min(rows.saturating_sub(queries))
                };
                checked_below(&starts, last_start + 1)?
            }
            // A first prompt starts at zero, even where it is padded and so has more queries than tokens.
            None => lasts.sub(queries as i64 - 1)?.maximum(0)?,
        };
        let window = is_windowed.then(|| WindowedCache::new(node, past_rows, &starts, &lasts));
        Ok(Self {
            queries,
            total_length,
            rows,
            starts,
            lasts,
            shares_buffer,
            has_padded_chunks: counts.is_some(),
            window: window.transpose()?,
        })
    }

    fn is_first_prompt(&self) -> bool {
        self.total_length == self.queries && !self.has_padded_chunks
    }

    /// The rows among which every query finds its keys.
    fn attended_rows(&self) -> usize {
        match self.window {
            Some(_) => self.rows,
            None => self.total_length,
        }
    }

    /// The row of the cache that holds a position of each sequence.
    fn row_of(&self, positions: &Tensor) -> Result<Tensor> {
        match &self.window {
            Some(window) => window.row_of(positions),
            None => Ok(positions.clone()),
        }
    }

    /// All the keys or values: for each sequence its past rows, then its new ones, and then zeros.
    fn append(&self, past: Option<&Tensor>, new: &Tensor) -> Result<Tensor> {
        let ends = || self.row_of(&self.lasts)?.add(1);
        match past {
            Some(past) if new.shape()[2] == 0 => self.clear_from(past, &ends()?),
            Some(past) if !self.is_first_prompt() => {
                let starts = self.row_of(&self.starts)?;
                let kept = self.clear_from(&with_length(past, 2, self.rows)?, &starts)?;
                let joined = kept.dynamic_update_slice(new, &column(&starts)?, 2)?;
                if self.has_padded_chunks {
                    self.clear_from(&joined, &ends()?)
                } else {
                    Ok(joined)
                }
            }
            _ => with_length(new, 2, self.rows),
        }
    }

    /// The present cache, from all the keys or values.
    fn evict(&self, all: Tensor) -> Result<Tensor> {
        match &self.window {
            Some(window) => window.evict(&all),
            None => Ok(all),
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

/// A number for each sequence, from `[batch, 1, 1, 1]` to `[batch, 1]`.
fn column(per_sequence: &Tensor) -> Result<Tensor> {
    per_sequence.squeeze(1)?.squeeze(1)
}

/// The input `total_sequence_length`, which the host reads.
pub(super) fn total_length(node: &OnnxNode, index: usize, queries: usize) -> Result<usize> {
    match node.input_ints(index)?[..] {
        [total] if total > 0 && total >= queries as i64 => Ok(total as usize),
        ref other => bail!(
            Invalid,
            "total_sequence_length is {other:?}, but {queries} tokens are new"
        ),
    }
}
