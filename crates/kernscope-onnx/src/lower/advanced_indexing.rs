//! NumPy's advanced indexing, along several axes at once, built on the primitives that index along one.

use kernscope_graph::{Op, Reduction, Tensor, ops};
use kernscope_tensor::{DType, Result, Shape, ensure};

use super::positions::{filled, index_type, positions_along};

/// Entries of a tensor that are named by their coordinates along its leading axes, as in NumPy's `x[i, j]`.
///
/// It serves any tensor that has the shape of the one that it was made for.
pub(super) struct AdvancedIndex {
    /// The shape of the tensor with its leading axes merged.
    table: Shape,
    /// The row of that table for each entry.
    rows: Tensor,
}

impl AdvancedIndex {
    /// Selects an entry for each position in `index_shape`, with one of `coordinates` for each leading axis of `x`.
    ///
    /// A coordinate is given by indices, which broadcast to `index_shape` and count from the end when negative.
    /// `None` stands for that position's own coordinate along the same axis.
    pub(super) fn new(
        x: &Tensor,
        index_shape: &[usize],
        coordinates: &[Option<Tensor>],
    ) -> Result<Self> {
        let count = coordinates.len();
        ensure!(
            count <= x.rank(),
            "{count} coordinates are too many for {}",
            x.ty()
        );
        let (leading, entry) = x.shape().split_at(count);
        let fits = |axis: usize| {
            index_shape
                .get(axis)
                .is_some_and(|&size| size <= leading[axis])
        };
        let inside = (0..count).all(|axis| coordinates[axis].is_some() || fits(axis));
        ensure!(
            inside,
            "indices of the shape {index_shape:?} do not fit inside {}",
            x.ty()
        );
        // Empty entries are all alike, and there may be far too many of them to number.
        let rows = if entry.contains(&0) {
            filled(x, 0, DType::I32, index_shape)?
        } else {
            row_numbers(x, index_shape, coordinates)?.broadcast_to(index_shape)?
        };
        Ok(Self {
            table: [&[leading.iter().product()], entry].concat().into(),
            rows,
        })
    }

    /// The elements that `indices` name along `axis`, each at its own position along the other axes.
    pub(super) fn along(x: &Tensor, indices: &Tensor, axis: isize) -> Result<Self> {
        ensure!(
            indices.rank() == x.rank(),
            "{} and its indices {} differ in rank",
            x.ty(),
            indices.ty()
        );
        let mut coordinates = vec![None; x.rank()];
        coordinates[x.shape().axis(axis)?] = Some(indices.clone());
        Self::new(x, indices.shape(), &coordinates)
    }

    /// The entries of `x`: the axes of the indices, and then those of one entry.
    pub(super) fn read(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape(&self.table)?.gather(&self.rows, 0)
    }

    /// A copy of `x` whose entries are replaced by `updates`, or combined with them.
    pub(super) fn write(
        &self,
        x: &Tensor,
        updates: &Tensor,
        reduction: Option<Reduction>,
    ) -> Result<Tensor> {
        let expected = [&self.rows.shape()[..], &self.table[1..]].concat();
        ensure!(
            updates.shape()[..] == expected,
            "the updates {} must have the shape {expected:?}",
            updates.ty()
        );
        x.reshape(&self.table)?
            .scatter(&self.rows, updates, 0, reduction)?
            .reshape(x.shape())
    }
}

/// NumPy's `take_along_axis`, without broadcasting: the result has the shape of `indices`.
pub(super) fn take_along(x: &Tensor, indices: &Tensor, axis: isize) -> Result<Tensor> {
    AdvancedIndex::along(x, indices, axis)?.read(x)
}

/// Like [`take_along`], for the positions that a sort of `x` has given. It spares their check.
pub(super) fn take_sorted(x: &Tensor, positions: &Tensor, axis: usize) -> Result<Tensor> {
    let mut taken = Op::from(ops::TakeAlong { axis }).apply(&[x, positions])?;
    Ok(taken.remove(0))
}

/// The sum of `coordinate × stride` over the leading axes.
///
/// Indices look their term up in a table, so that each is checked against its own axis. Multiplying would
/// let one that is out of range reach into a neighbouring row.
fn row_numbers(
    x: &Tensor,
    index_shape: &[usize],
    coordinates: &[Option<Tensor>],
) -> Result<Tensor> {
    let leading = &x.shape()[..coordinates.len()];
    let given: Vec<_> = (0..)
        .zip(coordinates)
        .filter_map(|(axis, at)| Some((axis, at.as_ref()?)))
        .collect();
    let rows: usize = leading.iter().product();
    // If every other leading axis has size one, the indices are the row numbers already.
    if let [(axis, indices)] = given[..]
        && leading[axis] == rows
    {
        return Ok(indices.clone());
    }
    let dtype = index_type(leading.iter().map(|&size| size.max(1)).product());
    let terms = |of: &Tensor, axis: usize| {
        positions_along(of, axis, dtype)?.mul(leading[axis + 1..].iter().product::<usize>() as u64)
    };
    let zeros = filled(x, 0, dtype, index_shape)?;
    let looked_up = given.iter().map(|&(axis, indices)| {
        terms(x, axis)?
            .gather(indices, axis as isize)?
            .reshape(indices.shape())
    });
    let own =
        (0..leading.len()).filter(|&axis| coordinates[axis].is_none() && index_shape[axis] != 1);
    // The indices come first, or the other terms would fold into a constant as large as the result.
    let mut all = looked_up.chain(own.map(|axis| terms(&zeros, axis)));
    let first = all.next().unwrap_or_else(|| Ok(zeros.clone()))?;
    all.try_fold(first, |sum, term| sum.add(term?))
}
