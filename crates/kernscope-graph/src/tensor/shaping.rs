//! Views, and ops that only move elements.

use std::ops::{Bound, RangeBounds};

use kernscope_tensor::{Result, Shape, ensure, error};

use super::Tensor;
use crate::ops::{self, Op, Reduction, View};

/// Views and data movement. A negative axis counts from the end.
impl Tensor {
    /// The same elements under another shape. This copies only if the strides allow no view.
    #[track_caller]
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        self.view(View::Reshape(shape.into()))
    }

    /// A view whose axis `i` is axis `order[i]` of this tensor.
    #[track_caller]
    pub fn permute(&self, order: impl Into<Vec<usize>>) -> Result<Self> {
        self.view(View::Permute(order.into()))
    }

    /// A view with two axes swapped.
    #[track_caller]
    pub fn transpose(&self, first: isize, second: isize) -> Result<Self> {
        let mut order: Vec<usize> = (0..self.rank()).collect();
        order.swap(self.shape().axis(first)?, self.shape().axis(second)?);
        self.permute(order)
    }

    /// A view of a range of entries along an axis.
    #[track_caller]
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_by(axis, range, 1)
    }

    /// A view of every `step`th entry in a range. A negative step starts from the range's last entry.
    #[track_caller]
    pub fn slice_by(
        &self,
        axis: isize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        let axis = self.shape().axis(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.shape()[axis],
        };
        let inside = start <= end && end <= self.shape()[axis];
        ensure!(
            inside,
            "the range {start}..{end} is outside axis {axis} of {}",
            self.ty()
        );
        ensure!(step != 0, "a slice cannot step by zero");
        let size = (end - start).div_ceil(step.unsigned_abs());
        let first = if step > 0 {
            start
        } else {
            end.saturating_sub(1)
        };
        self.view(View::Slice {
            axis,
            start: first,
            size,
            step,
        })
    }

    /// A view that repeats the elements to fill `shape`, by NumPy's rules.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl Into<Shape>) -> Result<Self> {
        self.view(View::Broadcast(shape.into()))
    }

    /// A view with a new axis of size one, which is axis `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let shape = self.shape();
        let grown = Shape::from([&self.shape()[..], &[1]].concat());
        let axis = grown
            .axis(axis)
            .map_err(|_| error!(Invalid, "cannot add axis {axis} to {}", self.ty()))?;
        self.reshape([&shape[..axis], &[1], &shape[axis..]].concat())
    }

    /// A view without an axis of size one.
    #[track_caller]
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let shape = self.shape();
        let axis = self.shape().axis(axis)?;
        ensure!(
            shape[axis] == 1,
            "axis {axis} of {} does not have size one",
            self.ty()
        );
        self.reshape([&shape[..axis], &shape[axis + 1..]].concat())
    }

    /// A dense, row-major copy, which does not keep the memory behind a view alive.
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        Self::single(Op::COPY, &[self])
    }

    /// Joins tensors along an axis.
    #[track_caller]
    pub fn concat(tensors: &[&Self], axis: isize) -> Result<Self> {
        let first = tensors
            .first()
            .ok_or_else(|| error!(Invalid, "there are no tensors to concatenate"))?;
        Self::single(
            ops::Concat {
                axis: first.shape().axis(axis)?,
            },
            tensors,
        )
    }

    /// Picks entries along an axis, like NumPy's `take`. Negative indices count from the end.
    #[track_caller]
    pub fn gather(&self, indices: &Self, axis: isize) -> Result<Self> {
        Self::single(
            ops::Gather {
                axis: self.shape().axis(axis)?,
            },
            &[self, indices],
        )
    }

    /// Copies entries along `axis`, and along the next axis too if there are two tables of `i32[1, new length]`
    /// indices. An index outside its axis gives `fill`, which is a scalar.
    #[track_caller]
    pub fn resample(&self, axis: isize, indices: &[&Self], fill: &Self) -> Result<Self> {
        let first = self.shape().axis(axis)?;
        let op = ops::Resample {
            axes: first..first + indices.len(),
            weighted: false,
        };
        Self::single(op, &[&[self], indices, &[fill]].concat())
    }

    /// Like [`Tensor::resample`], but each new entry is a weighted sum of up to 16. The indices and the weights of
    /// an axis are `[taps, new length]`, and an index outside the axis stands for its nearer end.
    #[track_caller]
    pub fn resample_weighted(
        &self,
        axis: isize,
        indices: &[&Self],
        weights: &[&Self],
    ) -> Result<Self> {
        let first = self.shape().axis(axis)?;
        let op = ops::Resample {
            axes: first..first + indices.len(),
            weighted: true,
        };
        Self::single(op, &[&[self], indices, weights].concat())
    }

    /// A copy with `updates` in the entries that [`Tensor::gather`] would pick, and shaped as its result.
    ///
    /// With a reduction, each entry is combined with all its updates. Without, the last one replaces it.
    #[track_caller]
    pub fn scatter(
        &self,
        indices: &Self,
        updates: &Self,
        axis: isize,
        reduction: Option<Reduction>,
    ) -> Result<Self> {
        Self::single(
            ops::Scatter {
                axis: self.shape().axis(axis)?,
                reduction,
            },
            &[self, indices, updates],
        )
    }

    /// This tensor with `update` in place of as many entries of an axis, from the `i32` positions `starts`.
    ///
    /// `starts` is broadcast to the axes before `axis`, and is clamped so that the update fits.
    #[track_caller]
    pub fn dynamic_update_slice(&self, update: &Self, starts: &Self, axis: isize) -> Result<Self> {
        let axis = self.shape().axis(axis)?;
        Self::single(
            ops::DynamicUpdateSlice { axis },
            &[self, update, &starts.broadcast_to(&self.shape()[..axis])?],
        )
    }

    #[track_caller]
    fn view(&self, view: View) -> Result<Self> {
        Self::single(view, &[self])
    }
}
