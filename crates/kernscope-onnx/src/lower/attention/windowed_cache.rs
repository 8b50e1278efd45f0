//! The cache of `GroupQueryAttention` with `sliding_window_cache`, which keeps only the latest tokens.
//!
//! Its rows hold consecutive positions. Whenever it overflows, it evicts all but one window, less the new token.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result};

use crate::lower::OnnxNode;
use crate::lower::advanced_indexing::take_along;
use crate::lower::checks::{count, switch};
use crate::lower::positions::positions;

/// Whether a cache of this capacity evicts. One that is smaller than the window, such as an empty one, grows as any
/// other does. Its rows are then just those that a windowed cache of the new size has.
pub(super) fn evicts(node: &OnnxNode, capacity: usize) -> Result<bool> {
    let is_declared = switch(node, "sliding_window_cache")?.unwrap_or(false);
    Ok(is_declared && count(node, "local_window_size")? <= capacity)
}

/// The tensors have a number for each sequence, as `i32[batch, 1, 1, 1]`.
pub(super) struct WindowedCache {
    capacity: usize,
    /// The position in the first row of the past cache.
    past_first: Tensor,
    /// The position in the first row of the present cache.
    present_first: Tensor,
}

impl WindowedCache {
    /// The cache must be one that [`evicts`]. `starts` and `lasts` are the positions of each sequence's first new token and of its last.
    pub(super) fn new(
        node: &OnnxNode,
        capacity: usize,
        starts: &Tensor,
        lasts: &Tensor,
    ) -> Result<Self> {
        let window = count(node, "local_window_size")?;
        let evicted_at_once = (capacity - window + 1) as i64;
        let evicted = |tokens: &Tensor| {
            let excess = tokens.sub(capacity as i64)?.maximum(0)?;
            let evictions = excess.add(evicted_at_once - 1)?.div(evicted_at_once)?;
            evictions.mul(evicted_at_once)
        };
        Ok(Self {
            capacity,
            past_first: evicted(starts)?,
            present_first: evicted(&lasts.add(1)?)?,
        })
    }

    /// The row of a position, while the new tokens follow the past ones and none has been evicted.
    pub(super) fn row_of(&self, positions: &Tensor) -> Result<Tensor> {
        positions.sub(&self.past_first)
    }

    /// The columns of a bias, which has one for each position, that belong to the first `rows` of those rows.
    pub(super) fn columns(&self, bias: &Tensor, rows: usize) -> Result<Tensor> {
        let batch = self.past_first.shape()[0];
        let bias = bias.broadcast_to(bias.shape().with(0, batch))?;
        entries_from(&bias, 3, &self.past_first, rows)
    }

    /// The present cache, from the past rows and the new ones.
    pub(super) fn evict(&self, all: &Tensor) -> Result<Tensor> {
        entries_from(all, 2, &self.row_of(&self.present_first)?, self.capacity)
    }
}

/// For each sequence, `length` entries of an axis from its own first one. Those past the end are zeros.
fn entries_from(x: &Tensor, axis: usize, firsts: &Tensor, length: usize) -> Result<Tensor> {
    let mut along_axis = [1; 4];
    along_axis[axis] = length;
    let indices = positions(x, length, DType::I32)?
        .reshape(along_axis)?
        .add(firsts)?;
    let exists = indices.lt(x.shape()[axis] as i64)?;
    let indices = exists
        .select(&indices, 0)?
        .broadcast_to(x.shape().with(axis, length))?;
    let entries = take_along(x, &indices, axis as isize)?;
    exists.select(entries, 0)
}
