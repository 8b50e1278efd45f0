//! Ops that combine the elements along axes.

use std::ops::RangeFull;

use kernscope_tensor::Result;

use super::Tensor;
use crate::ops::{self, Reduction};

/// The axes to reduce: one such as `-1`, several such as `[0, 2]`, or `..` for all.
#[derive(Clone, Debug)]
pub struct Axes(Option<Vec<isize>>);

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        Self(Some(vec![axis]))
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        Self(Some(axes.into()))
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self(Some(axes.into()))
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self(None)
    }
}

macro_rules! reductions {
    ($($method:ident $reduction:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&self, axes: impl Into<Axes>) -> Result<Self> {
            self.reduce(Reduction::$reduction, axes, false)
        }
    )*};
}

/// Reductions. 16-bit floats are accumulated in `f32`.
impl Tensor {
    reductions! {
        sum Sum "The sum over some axes, which the result lacks.",
        prod Prod "The product over some axes, which the result lacks.",
        mean Mean "The mean over some axes, which the result lacks.",
        max Max "The greatest element over some axes, which the result lacks.",
        min Min "The least element over some axes, which the result lacks.",
    }

    /// Any reduction. With `keep_dims` the axes stay with size one, so that the result broadcasts.
    #[track_caller]
    pub fn reduce(
        &self,
        reduction: Reduction,
        axes: impl Into<Axes>,
        keep_dims: bool,
    ) -> Result<Self> {
        let mut axes: Vec<usize> = match axes.into().0 {
            Some(axes) => axes
                .into_iter()
                .map(|axis| self.shape().axis(axis))
                .collect::<Result<_>>()?,
            None => (0..self.rank()).collect(),
        };
        axes.sort_unstable();
        Self::single(
            ops::Reduce {
                reduction,
                axes,
                keep_dims,
            },
            &[self],
        )
    }

    /// The `i64` position of the first greatest element along an axis, or of the first NaN.
    #[track_caller]
    pub fn argmax(&self, axis: isize) -> Result<Self> {
        Self::single(
            ops::ArgReduce {
                axis: self.shape().axis(axis)?,
                greatest: true,
            },
            &[self],
        )
    }

    /// The `i64` position of the first least element along an axis, or of the first NaN.
    #[track_caller]
    pub fn argmin(&self, axis: isize) -> Result<Self> {
        Self::single(
            ops::ArgReduce {
                axis: self.shape().axis(axis)?,
                greatest: false,
            },
            &[self],
        )
    }

    /// Combines each element with all that come before it along an axis, as in a running sum.
    #[track_caller]
    pub fn scan(&self, reduction: Reduction, axis: isize) -> Result<Self> {
        Self::single(
            ops::Scan {
                reduction,
                axis: self.shape().axis(axis)?,
            },
            &[self],
        )
    }

    /// The `i64` positions that put an axis in order. Equal elements keep theirs, and NaN is greatest.
    #[track_caller]
    pub fn argsort(&self, axis: isize, descending: bool) -> Result<Self> {
        Self::single(
            ops::ArgSort {
                axis: self.shape().axis(axis)?,
                descending,
            },
            &[self],
        )
    }

    /// The first `k` of the positions that [`Tensor::argsort`] gives. For a small `k` it does not sort the rest.
    #[track_caller]
    pub fn top_k(&self, axis: isize, k: usize, descending: bool) -> Result<Self> {
        let axis = self.shape().axis(axis)?;
        Self::single(
            ops::TopK {
                axis,
                k,
                descending,
            },
            &[self],
        )
    }
}
