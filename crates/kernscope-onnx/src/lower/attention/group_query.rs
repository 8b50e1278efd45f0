//! Microsoft's attention for decoders, whose caches may be longer than the sequences in them.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads::{self, Heads};
use super::rotary::Rotation;
use super::scoring::Scoring;
use crate::lower::Node;
use crate::lower::checks::{below, count, dims, refuse_inputs};
use crate::lower::padding::pad_with;
use crate::lower::positions::{filled, positions};

pub(super) fn group_query_attention(node: &Node) -> Result<Vec<Tensor>> {
    refuse_unsupported(node)?;
    let Heads {
        mut q,
        k: mut new_k,
        v: new_v,
    } = operands(node)?;
    let past = heads::past(node, 3)?;
    let cache = Cache::new(node, &q, past.map(|[k, _]| k))?;
    if let Some(rotation) = rotation(node, &cache)? {
        [q, new_k] = rotate(node, &rotation, [&q, &new_k])?;
    }
    let k = cache.append(past.map(|[k, _]| k), &new_k)?;
    let v = cache.append(past.map(|[_, v]| v), &new_v)?;
    let heads = Heads::new(
        q,
        k.slice(2, ..cache.longest)?,
        v.slice(2, ..cache.longest)?,
    )?;
    Ok(vec![
        heads::merge(&scoring(node, &heads, &cache)?.attend()?)?,
        k,
        v,
    ])
}

fn refuse_unsupported(node: &Node) -> Result<()> {
    refuse_inputs(
        node,
        12,
        &[
            "k_scale",
            "v_scale",
            "q_norm_weight",
            "k_norm_weight",
            "query_seqlens",
        ],
    )?;
    // These only describe the inputs that were just refused.
    node.disregard(&["k_quant_type", "v_quant_type", "kv_cache_bit_width"]);
    node.disregard(&["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"]);
    node.supports_only("qk_output", 0)?;
    node.supports_only("sliding_window_cache", 0)
}

/// Without a key and a value, the first input holds the heads of all three.
fn operands(node: &Node) -> Result<Heads> {
    let x = node.input(0)?;
    let own = count(node, "num_heads")?;
    let shared = count(node, "kv_num_heads")?;
    if node.optional_input(1).is_some() {
        let [k, v] = [1, 2].map(|index| heads::split(node.input(index)?, shared));
        return Heads::new(heads::split(x, own)?, k?, v?);
    }
    let all = heads::split(x, own + 2 * shared)?;
    Heads::new(
        all.slice(1, ..own)?,
        all.slice(1, own..own + shared)?,
        all.slice(1, own + shared..)?,
    )
}

fn rotation(node: &Node, cache: &Cache) -> Result<Option<Rotation>> {
    let interleaved = node.flag("rotary_interleaved")?.unwrap_or(false);
    if !node.flag("do_rotary")?.unwrap_or(false) {
        return Ok(None);
    }
    let steps = positions(&cache.starts, cache.new_tokens, DType::I32)?;
    let places = match node.optional_input(9) {
        // A first prompt counts on from the first number, whatever the others are.
        Some(ids) if cache.is_first_prompt() => ids
            .reshape([ids.shape().elements()])?
            .slice(0, ..1)?
            .cast(DType::I32)?
            .add(steps.unsqueeze(0)?)?,
        Some(ids) => ids.clone(),
        None => cache.starts.squeeze(1)?.squeeze(1)?.add(steps)?,
    };
    Rotation::at(&places, [node.input(7)?, node.input(8)?], interleaved).map(Some)
}

/// Queries and keys that are packed side by side turn in one kernel.
fn rotate(node: &Node, rotation: &Rotation, [q, k]: [&Tensor; 2]) -> Result<[Tensor; 2]> {
    if node.optional_input(1).is_some() {
        return Ok([rotation.apply(q)?, rotation.apply(k)?]);
    }
    let own = q.shape()[1];
    let shared = k.shape()[1];
    let both = rotation
        .apply(&heads::split(node.input(0)?, own + 2 * shared)?.slice(1, ..own + shared)?)?;
    Ok([both.slice(1, ..own)?, both.slice(1, own..)?])
}

fn scoring<'a>(node: &Node, heads: &'a Heads, cache: &Cache) -> Result<Scoring<'a>> {
    let mut scoring = Scoring::new(node, heads)?;
    let places = scoring.queries.add(&cache.starts)?;
    let causal = node.flag("causal")?.unwrap_or(true);
    let last_seen = if causal {
        places.minimum(&cache.lasts)?
    } else {
        cache.lasts.clone()
    };
    scoring.mask(&scoring.keys.le(&last_seen)?)?;
    if let Some(window @ 0..) = node.int("local_window_size")? {
        scoring.mask(&places.sub(&scoring.keys)?.lt(window.min(i32::MAX.into()))?)?;
    }
    if let Some(bias) = node.optional_input(10) {
        scoring.mask(&bias.slice(-1, ..cache.longest)?)?;
    }
    scoring.softcap = node.float("softcap")?.unwrap_or(0.0);
    let smooth = node.int("smooth_softmax")? == Some(1);
    let zeros = smooth
        .then(|| filled(&heads.q, 0, DType::F32, [heads.q.shape()[1]]))
        .transpose()?;
    scoring.sinks = node.optional_input(11).cloned().or(zeros);
    Ok(scoring)
}

fn total_length(node: &Node, new_tokens: usize) -> Result<usize> {
    match node.input_ints(6)?[..] {
        [total] if total > 0 && total >= new_tokens as i64 => Ok(total as usize),
        ref other => bail!(
            Invalid,
            "total_sequence_length is {other:?}, but {new_tokens} tokens are new"
        ),
    }
}

/// Where the sequences of a batch lie in the cache. The tensors are `i32[batch, 1, 1, 1]`.
struct Cache {
    new_tokens: usize,
    /// The length of the longest sequence, with its new tokens.
    longest: usize,
    /// The place of each sequence's first new token.
    starts: Tensor,
    /// The place of each sequence's last token.
    lasts: Tensor,
    /// For each row of the present cache, its distance from the start, as `[batch, 1, rows, 1]`.
    offsets: Tensor,
    /// Whether the rows after the new ones stay as they are.
    is_shared: bool,
}

impl Cache {
    fn new(node: &Node, q: &Tensor, past: Option<&Tensor>) -> Result<Self> {
        let [batch, _, new_tokens, _] = dims("the query", q)?;
        let past_rows = past.map_or(Ok([0; 4]), |past| dims("past_key", past))?[2];
        // Reading the total would take a plan for each length. The rows of a shared cache bound it as well.
        let longest = if node.shares_caches() {
            node.input(6).map(|_| past_rows)?
        } else {
            total_length(node, new_tokens)?
        };
        let held = longest <= past_rows + new_tokens;
        ensure!(
            held,
            "total_sequence_length is {longest}, but there are {past_rows} + {new_tokens} tokens"
        );

        let lasts = below(&node.input(5)?.reshape([batch, 1, 1, 1])?, longest)?;
        // A first prompt starts at zero, even where it is padded and so has more tokens than its sequence.
        let starts = lasts.sub(new_tokens as i64 - 1)?.maximum(0)?;
        let offsets = positions(q, longest.max(past_rows), DType::I32)?
            .unsqueeze(1)?
            .sub(&starts)?;
        Ok(Self {
            new_tokens,
            longest,
            starts,
            lasts,
            offsets,
            is_shared: node.shares_caches(),
        })
    }

    fn is_first_prompt(&self) -> bool {
        self.longest == self.new_tokens
    }

    /// The present cache: for each sequence its past rows, then the new ones, and then zeros unless it is shared.
    fn append(&self, past: Option<&Tensor>, new: &Tensor) -> Result<Tensor> {
        let rows = self.offsets.shape()[2];
        let padded = |x: &Tensor| {
            pad_with(
                x,
                2,
                [0, rows.saturating_sub(x.shape()[2])],
                &filled(x, 0, x.dtype(), [])?,
            )
        };
        let Some(past) = past.filter(|_| !self.is_first_prompt()) else {
            return padded(new);
        };
        ensure!(
            past.shape().with(2, 0) == new.shape().with(2, 0),
            "the cache {} does not suit {}",
            past.ty(),
            new.ty()
        );
        let past = padded(past)?;
        let kept = if self.is_shared {
            past
        } else {
            self.offsets.lt(0)?.select(past, 0)?
        };
        kept.dynamic_update_slice(new, &self.starts.squeeze(1)?.squeeze(1)?, 2)
    }
}
