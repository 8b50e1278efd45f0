//! A cache of a fixed size, of which the node is told how many rows are in use.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::heads::{Heads, KeyValue};
use crate::lower::OnnxNode;
use crate::lower::checks::{checked_below, dims};
use crate::lower::node::{required, size};
use crate::lower::positions::{filled, index_type, positions};

/// The input `past_sequence_length`. It decides the shapes of the masks and the scores, so the host reads it.
pub(super) fn past_length(node: &OnnxNode, index: usize) -> Result<usize> {
    let name = "past_sequence_length";
    size(name, required(name, node.input_int(index)?)?)
}

/// Writes the new keys and values after the first `past_length` rows, and gives the whole cache. `heads` is left with
/// the rows that are in use.
pub(super) fn append(heads: &mut Heads, past: &KeyValue, past_length: usize) -> Result<KeyValue> {
    let rows = heads.past_length(past)?;
    let new_rows = heads.k.shape()[2];
    let total = past_length.saturating_add(new_rows);
    ensure!(
        total <= rows,
        "the cache has {rows} rows, but there are {past_length} + {new_rows} tokens"
    );
    let start = filled(&heads.k, past_length as i64, DType::I32, [])?;
    let present = KeyValue {
        key: past.key.dynamic_update_slice(&heads.k, &start, 2)?,
        value: past.value.dynamic_update_slice(&heads.v, &start, 2)?,
    };
    heads.k = present.key.slice(2, ..total)?;
    heads.v = present.value.slice(2, ..total)?;
    Ok(present)
}

/// In a beam search, gives each beam the past rows of the beams that its tokens came from.
///
/// `indirection` is `[batch, beams, rows]`, where each sequence of the cache is one beam.
pub(super) fn follow_beams(
    heads: &mut Heads,
    present: &KeyValue,
    indirection: &Tensor,
    past_length: usize,
) -> Result<()> {
    let [sequences, head_count, rows, _] = dims("past_key", &present.key)?;
    let [batch, beams, known_rows] = dims("cache_indirection", indirection)?;
    ensure!(
        batch * beams == sequences && known_rows >= past_length,
        "cache_indirection is {}, but the cache is {}",
        indirection.ty(),
        present.key.ty()
    );
    let dtype = index_type(sequences * head_count * rows);
    let counting = |count: usize| positions(indirection, count, dtype);
    let total = heads.k.shape()[2];
    let past_beams = checked_below(&indirection.slice(2, ..past_length)?, beams)?.cast(dtype)?;
    let own_beams =
        counting(beams)?
            .unsqueeze(1)?
            .broadcast_to([batch, beams, total - past_length])?;
    let first_beams = counting(batch)?.mul(beams as i64)?.reshape([batch, 1, 1])?;
    let sources = Tensor::concat(&[&past_beams, &own_beams], 2)?.add(first_beams)?;
    let indices = sources
        .reshape([sequences, 1, total])?
        .mul(head_count as i64)?
        .add(counting(head_count)?.unsqueeze(1)?)?
        .mul(rows as i64)?
        .add(counting(total)?)?;
    let pick = |cache: &Tensor| {
        let flat = cache.reshape([sequences * head_count * rows, cache.shape()[3]])?;
        flat.gather(&indices, 0)
    };
    heads.k = pick(&present.key)?;
    heads.v = pick(&present.value)?;
    Ok(())
}
