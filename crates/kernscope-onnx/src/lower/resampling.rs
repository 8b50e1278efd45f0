//! Applies tables of indices and weights to the axes of a tensor, for the operators that pad and resize.

use kernscope_graph::{Reduction, Tensor, ops};
use kernscope_tensor::Result;

use super::interpolation::Taps;

/// Where each new entry of an axis comes from.
pub(super) struct AxisTable {
    pub(super) axis: usize,
    /// `i32[taps, new length]`.
    pub(super) indices: Tensor,
    /// With none, there is one tap, which is copied. Tables that are applied together all have weights, or none has.
    pub(super) weights: Option<Tensor>,
}

impl AxisTable {
    /// A table that copies the entry at each of some indices.
    pub(super) fn copying(axis: usize, indices: &Tensor) -> Result<Self> {
        Ok(Self {
            axis,
            indices: indices.unsqueeze(0)?,
            weights: None,
        })
    }

    /// Whether it can share a pass with another such table.
    fn has_few_taps(&self) -> bool {
        self.indices.shape()[0] <= ops::Resample::MAX_TAPS.isqrt()
    }
}

/// Applies the tables in turn, and two in one pass if their axes are neighbours. An index outside its axis copies
/// `fill`. A blend of floats may keep their type, and any other has that of the weights.
pub(super) fn resample(x: &Tensor, tables: &[AxisTable], fill: &Tensor) -> Result<Tensor> {
    let share_a_pass = |a: &AxisTable, b: &AxisTable| {
        a.axis.abs_diff(b.axis) == 1 && a.has_few_taps() && b.has_few_taps()
    };
    let passes: Vec<_> = tables
        .chunk_by(share_a_pass)
        .flat_map(|run| run.chunks(2))
        .collect();
    let mut y = x.clone();
    // One pass widens floats by itself. Several would round them in between.
    if let Some(weights) = tables.first().and_then(|table| table.weights.as_ref())
        && (passes.len() > 1 || !x.dtype().is_float())
    {
        y = y.cast(weights.dtype())?;
    }
    for pass in passes {
        y = apply(&y, pass, fill)?;
    }
    Ok(y)
}

fn apply(x: &Tensor, tables: &[AxisTable], fill: &Tensor) -> Result<Tensor> {
    if let [table] = tables
        && let Some(weights) = &table.weights
        && !table.has_few_taps()
    {
        let taps = Taps {
            indices: table.indices.clone(),
            weights: weights.clone(),
        };
        return taps.blend(x, table.axis, Reduction::Sum);
    }
    let mut tables: Vec<_> = tables.iter().collect();
    tables.sort_by_key(|table| table.axis);
    let axis = tables[0].axis as isize;
    let indices: Vec<_> = tables.iter().map(|table| &table.indices).collect();
    let weights: Vec<_> = tables.iter().flat_map(|table| &table.weights).collect();
    if weights.is_empty() {
        x.resample(axis, &indices, fill)
    } else {
        x.resample_weighted(axis, &indices, &weights)
    }
}
