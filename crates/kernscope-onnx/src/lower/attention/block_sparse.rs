//! Microsoft's `SparseAttention`: causal attention in which a layout says which blocks of keys each block of queries sees.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::group_query::{operands, total_length};
use super::heads::{self, Heads, KeyValue};
use super::rotary::Rotation;
use super::scores::AttentionScores;
use crate::lower::OnnxNode;
use crate::lower::advanced_indexing::take_along;
use crate::lower::checks::{checked_below, count, dims, shaped, switch};
use crate::lower::positions::{filled, index_type, positions};

const PAST_KEY: usize = 3;
const PAST_VALUE: usize = 4;
const BLOCK_ROW_INDICES: usize = 5;
const BLOCK_COL_INDICES: usize = 6;
const TOTAL_SEQUENCE_LENGTH: usize = 7;
const KEY_TOTAL_SEQUENCE_LENGTHS: usize = 8;
const COS_CACHE: usize = 9;
const SIN_CACHE: usize = 10;

/// The cache has a fixed size, and the present one is the past one with the new rows written into it.
pub(super) fn sparse_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let mut new = operands(node)?;
    let [batch, _, queries, _] = new.scores_shape();
    let past = KeyValue {
        key: node.input(PAST_KEY)?.clone(),
        value: node.input(PAST_VALUE)?.clone(),
    };
    let rows = new.past_length(&past)?;
    let keys = total_length(node, TOTAL_SEQUENCE_LENGTH, queries)?;
    ensure!(
        keys <= rows,
        "total_sequence_length is {keys}, but the cache has {rows} rows"
    );
    let lengths = node.input(KEY_TOTAL_SEQUENCE_LENGTHS)?;
    let lengths = shaped("key_total_sequence_lengths", lengths, &[batch])?;
    let lasts = checked_below(&lengths.sub(1)?, keys)?.unsqueeze(1)?;
    // A first prompt starts at zero, even where it is padded.
    let starts = lasts.sub(queries as i64 - 1)?.maximum(0)?;
    let query_positions = starts.add(positions(&starts, queries, DType::I32)?)?;

    let interleaved = switch(node, "rotary_interleaved")?.unwrap_or(false);
    if switch(node, "do_rotary")?.unwrap_or(false) {
        let cos = node.input(COS_CACHE)?;
        let sin = node.input(SIN_CACHE)?;
        let rotation = Rotation::look_up(&query_positions, cos, sin, interleaved)?;
        new.q = rotation.apply(&new.q)?;
        new.k = rotation.apply(&new.k)?;
    }
    let present_key = past.key.dynamic_update_slice(&new.k, &starts, 2)?;
    let present_value = past.value.dynamic_update_slice(&new.v, &starts, 2)?;
    let heads = Heads::new(
        new.q,
        present_key.slice(2, ..keys)?,
        present_value.slice(2, ..keys)?,
    )?;

    let mut scores = AttentionScores::new(node, &heads)?;
    let last_visible = query_positions.minimum(lasts)?;
    scores.show_up_to(&last_visible.reshape([batch, 1, queries, 1])?)?;
    scores.show_only(&visible_keys(node, &heads, &query_positions)?)?;
    let output = heads::merge(&scores.attend()?)?;
    Ok(vec![output, present_key, present_value])
}

/// The layouts as a mask of `[batch, heads, queries, keys]`. The heads take them in turn.
fn visible_keys(node: &OnnxNode, heads: &Heads, query_positions: &Tensor) -> Result<Tensor> {
    let [_, head_count, _, keys] = heads.scores_shape();
    let block = count(node, "sparse_block_size")?;
    let layouts = dense_layouts(node, keys.div_ceil(block))?;
    let counting = |count| positions(&layouts, count, DType::I32);
    layouts
        .gather(&counting(head_count)?.rem(layouts.shape()[0] as i64)?, 0)?
        .gather(&query_positions.div(block as i64)?, 1)?
        .gather(&counting(keys)?.div(block as i64)?, 3)?
        .transpose(0, 1)
}

/// The first `blocks` rows and columns of each layout, as `bool[layouts, blocks, blocks]`.
///
/// The inputs hold them as compressed sparse rows: the columns of all rows in turn, and where those of each row start.
fn dense_layouts(node: &OnnxNode, blocks: usize) -> Result<Tensor> {
    let row_starts = node.input(BLOCK_ROW_INDICES)?;
    let [layouts, bounds] = dims("block_row_indices", row_starts)?;
    ensure!(
        layouts > 0 && bounds > blocks,
        "block_row_indices is {}, but the keys take {blocks} blocks",
        row_starts.ty()
    );
    let all_columns = node.input(BLOCK_COL_INDICES)?;
    let [_, entry_count] = dims("block_col_indices", all_columns)?;
    shaped("block_col_indices", all_columns, &[layouts, entry_count])?;

    // A causal layout has at most `blocks` entries in each of these rows.
    let entries = row_starts.slice(1, ..blocks)?.unsqueeze(2)?.add(positions(
        row_starts,
        blocks,
        row_starts.dtype(),
    )?)?;
    let is_in_row = entries.lt(row_starts.slice(1, 1..=blocks)?.unsqueeze(2)?)?;
    let entries = is_in_row.select(&entries, 0)?;
    let flat_entries = entries.reshape([layouts, blocks * blocks])?;
    let columns = take_along(all_columns, &flat_entries, 1)?.reshape(entries.shape())?;

    // Each row has one more column, which takes the entries that mark nothing.
    let is_used = is_in_row
        .and(columns.ge(0)?)?
        .and(columns.lt(blocks as i64)?)?;
    let cells = layouts.saturating_mul(blocks).saturating_mul(blocks + 1);
    let dtype = index_type(cells);
    let first_cells = positions(&columns, layouts * blocks, dtype)?
        .mul(blocks as i64 + 1)?
        .reshape([layouts, blocks, 1])?;
    let marked = is_used
        .select(&columns, blocks as i64)?
        .cast(dtype)?
        .add(first_cells)?;
    let ones = filled(&marked, 1, DType::I32, marked.shape())?;
    filled(&marked, 0, DType::I32, [cells])?
        .scatter(&marked, &ones, 0, None)?
        .reshape([layouts, blocks, blocks + 1])?
        .slice(2, ..blocks)?
        .gt(0)
}
