//! Reads tensors between their elements, for the operators that resize and sample.
//!
//! A tap is one element that contributes to a sample, with its weight.
//!
//! Element `i` of an axis lies at the coordinate `i`. Coordinates are tensors, so the same code folds into
//! tables where they are constant, and runs on the device where they are data.

use std::ops::Range;

use kernscope_graph::{Reduction, Tensor, ops};
use kernscope_tensor::{DType, Result, Shape, bail, ensure};

use super::OnnxNode;
use super::padding::pad_with_zeros;
use super::tabulate::tabulate;

/// The number of taps is a product over the axes of an image. This allows cubic sampling in five axes.
const MAX_CROSSED_TAPS: usize = 1024;
/// What every device can bind. `Resample` must bind a whole axis at once, while a gather can take it in chunks.
const MAX_RESAMPLED_BYTES: usize = 128 << 20;
/// The index of an element that is not there, and counts as zero.
const OUTSIDE: i32 = -1;

/// The type in which elements of `dtype` are weighted.
pub(super) fn blending_type(dtype: DType) -> DType {
    if dtype == DType::F64 {
        DType::F64
    } else {
        DType::F32
    }
}

/// Converts a blend back to the type of its elements. Integers round to nearest, and saturate.
pub(super) fn narrow(blend: &Tensor, dtype: DType) -> Result<Tensor> {
    if blend.dtype().is_float() && !dtype.is_float() {
        blend.round()?.cast(dtype)
    } else {
        blend.cast(dtype)
    }
}

/// How much an element counts, by its distance from a coordinate.
#[derive(Clone, Copy)]
pub(super) enum Filter {
    Linear,
    /// Keys' cubic convolution, with this slope at a distance of one.
    Cubic(f32),
}

impl Filter {
    fn radius(self) -> f32 {
        match self {
            Self::Linear => 1.0,
            Self::Cubic(_) => 2.0,
        }
    }

    /// The cubics are factored, so that they are exactly zero at whole distances.
    fn weight(self, distance: &Tensor) -> Result<Tensor> {
        let Self::Cubic(slope) = self else {
            return (1.0 - distance)?.relu();
        };
        let near = distance
            .mul(slope + 2.0)?
            .sub(1.0)?
            .mul(distance)?
            .sub(1.0)?;
        let to_end = (2.0 - distance)?.relu()?;
        let far = to_end.mul(&to_end)?.mul(slope)?;
        distance.le(1.0)?.select(near, far)?.mul(distance.sub(1.0)?)
    }
}

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy)]
pub(super) enum Edge {
    /// Zeros. Only [`Images`] can be read in this way.
    Zeros,
    /// The element at that end.
    Repeat,
    /// The axis again, in a mirror that stands this far past the last element.
    Mirror(f32),
}

impl Edge {
    /// The `i32` index of the element at each whole coordinate. Even NaN gives one that can be read.
    pub(super) fn indices(self, points: &Tensor, length: usize) -> Result<Tensor> {
        let Ok(last) = i32::try_from(length.saturating_sub(1)) else {
            bail!(
                Unsupported,
                "an axis of {length} elements is past the limit of 2^31"
            );
        };
        let clamped = |points: &Tensor| points.cast(DType::I32)?.clamp(0, last);
        match self {
            Self::Zeros => points
                .ge(0.0)?
                .and(points.lt(length as f64)?)?
                .select(clamped(points)?, OUTSIDE),
            Self::Repeat => clamped(points),
            Self::Mirror(margin) => {
                let period = (2.0 * (last as f32 + 2.0 * margin)).max(1.0);
                let phase = points.add(margin)?.abs()?.rem(period)?;
                clamped(&phase.minimum(phase.neg()?.add(period)?)?.sub(margin)?)
            }
        }
    }
}

/// The whole coordinates that a filter reaches and their weights, both with a new first axis.
///
/// The filter is stretched by `1 / scale`, and its weights then no longer sum to one.
pub(super) fn neighbours(
    node: &OnnxNode,
    coordinates: &Tensor,
    filter: Filter,
    scale: f32,
) -> Result<[Tensor; 2]> {
    let reach = (filter.radius() / scale).ceil() as usize;
    let shape = [vec![reach.saturating_mul(2)], vec![1; coordinates.rank()]].concat();
    let offsets = tabulate(node, coordinates.dtype(), shape, |tap| {
        (tap + 1) as f64 - reach as f64
    })?;
    let points = coordinates.floor()?.add(offsets)?;
    let weights = filter.weight(&points.sub(coordinates)?.abs()?.mul(scale)?)?;
    Ok([points, weights])
}

/// For each of some points, the elements that make up its value. Both tensors are `[taps, points...]`.
#[derive(Clone)]
pub(super) struct Taps {
    pub(super) indices: Tensor,
    pub(super) weights: Tensor,
}

impl Taps {
    /// The taps of a filter at some coordinates along an axis of `length` elements.
    pub(super) fn around(
        node: &OnnxNode,
        coordinates: &Tensor,
        filter: Filter,
        edge: Edge,
        length: usize,
    ) -> Result<Self> {
        let [points, weights] = neighbours(node, coordinates, filter, 1.0)?;
        Ok(Self {
            indices: edge.indices(&points, length)?,
            weights,
        })
    }

    pub(super) fn scaled(self, factors: &Tensor) -> Result<Self> {
        Ok(Self {
            weights: self.weights.mul(factors)?,
            ..self
        })
    }

    pub(super) fn slice(&self, axis: isize, range: Range<usize>) -> Result<Self> {
        Ok(Self {
            indices: self.indices.slice(axis, range.clone())?,
            weights: self.weights.slice(axis, range)?,
        })
    }

    /// The same taps, but a point whose factor is zero reads zeros, so that even an infinity adds nothing to it.
    /// Only [`Images`] can be read in this way.
    pub(super) fn scaled_or_hidden(self, factors: &Tensor) -> Result<Self> {
        let indices = factors.eq(0.0)?.select(OUTSIDE, &self.indices)?;
        Self { indices, ..self }.scaled(factors)
    }

    /// Gives each point in the first half of `axis` the taps of its counterpart in the second half too, and drops
    /// that half. The axes between the taps and that one must have size one.
    pub(super) fn paired(&self, axis: usize) -> Result<Self> {
        let shape = self.indices.shape();
        let shape = shape.with(0, 2 * shape[0]).with(axis, shape[axis] / 2);
        Ok(Self {
            indices: self.indices.reshape(&shape)?,
            weights: self.weights.reshape(&shape)?,
        })
    }

    /// Combines each point's weighted elements of `x`, in the type of the weights. The points take the place of `axis`.
    pub(super) fn blend(&self, x: &Tensor, axis: usize, reduction: Reduction) -> Result<Tensor> {
        let x = x.cast(self.weights.dtype())?;
        let shape = self.indices.shape().broadcast(self.weights.shape())?;
        let indices = self.indices.broadcast_to(&shape)?;
        let weights = self.weights.broadcast_to(&shape)?;
        let count = shape[0];
        let points = &shape[1..];
        let before = &x.shape()[..axis];
        let after = &x.shape()[axis + 1..];
        let axis_bytes = x.shape()[axis] * x.dtype().size();
        let suits_one_pass = reduction == Reduction::Sum
            && count <= ops::Resample::MAX_TAPS
            && (1..=MAX_RESAMPLED_BYTES).contains(&axis_bytes);
        if suits_one_pass {
            let table = [count, points.iter().product()];
            let indices = indices.reshape(table)?;
            return x
                .resample_weighted(axis as isize, &[&indices], &[&weights.reshape(table)?])?
                .reshape([before, points, after].concat());
        }
        let weights = weights.reshape([&shape[..], &vec![1; after.len()]].concat())?;
        x.gather(&indices, axis as isize)?
            .mul(weights)?
            .reduce(reduction, axis as isize, false)
    }

    /// Every pair of a tap here and a tap along the next axis, which has `length` elements.
    fn cross(&self, next: &Self, length: usize) -> Result<Self> {
        let count = self.indices.shape()[0].saturating_mul(next.indices.shape()[0]);
        if count > MAX_CROSSED_TAPS {
            bail!(
                Unsupported,
                "a point would blend {count} elements or more, past the limit of {MAX_CROSSED_TAPS}"
            );
        }
        let merged = |pairs: Tensor| pairs.reshape([&[count], &pairs.shape()[2..]].concat());
        Ok(Self {
            indices: merged(flat_index(
                &self.indices.unsqueeze(1)?,
                &next.indices,
                length,
            )?)?,
            weights: merged(self.weights.unsqueeze(1)?.mul(&next.weights)?)?,
        })
    }
}

/// The row-major index of a pair of indices, the second of which is below `length`.
fn flat_index(outer: &Tensor, inner: &Tensor, length: usize) -> Result<Tensor> {
    outer
        .minimum(inner)?
        .eq(OUTSIDE)?
        .select(OUTSIDE, outer.mul(length as i64)?.add(inner)?)
}

/// A batch of images, laid out so that the channels of a pixel are one dense row.
///
/// The methods take the number of each point's image, and one argument for each spatial axis. All have the
/// same rank of points and broadcast together. They give `[points..., channels]`.
pub(super) struct Images {
    /// `[batch × (pixels + 1), channels]`. Each image ends in a row of zeros, and [`OUTSIDE`] picks the last.
    rows: Tensor,
    /// The first row of each image.
    starts: Tensor,
    lengths: Shape,
}

impl Images {
    /// `x` is `[batch, channels, ...]`.
    pub(super) fn new(node: &OnnxNode, x: &Tensor) -> Result<Self> {
        let &[batch, channels, _, ..] = &x.shape()[..] else {
            bail!(
                Invalid,
                "{} is not [batch, channels] and spatial axes",
                x.ty()
            );
        };
        let lengths = Shape::from(&x.shape()[2..]);
        let pixels = lengths.elements();
        ensure!(pixels > 0, "{} has no pixels to sample", x.ty());
        if i32::try_from(batch * (pixels + 1)).is_err() {
            bail!(Unsupported, "{} is past the limit of 2^31 pixels", x.ty());
        }
        let by_pixel = x.reshape([batch, channels, pixels])?.transpose(1, 2)?;
        let rows = pad_with_zeros(&by_pixel, 1, [0, 1])?;
        Ok(Self {
            rows: rows.reshape([batch * (pixels + 1), channels])?,
            starts: tabulate(node, DType::I32, [batch], |image| {
                (image * (pixels + 1)) as f64
            })?,
            lengths,
        })
    }

    /// The pixels at these indices, unchanged.
    pub(super) fn pick(&self, images: &Tensor, indices: &[Tensor]) -> Result<Tensor> {
        let mut pixels = indices[0].clone();
        for (next, &length) in indices.iter().zip(self.lengths.iter()).skip(1) {
            pixels = flat_index(&pixels, next, length)?;
        }
        self.rows.gather(&self.row_numbers(images, &pixels)?, 0)
    }

    /// Combines the weighted pixels under these taps.
    pub(super) fn blend(
        &self,
        images: &Tensor,
        taps: &[Taps],
        reduction: Reduction,
    ) -> Result<Tensor> {
        let mut combined = taps[0].clone();
        for (next, &length) in taps.iter().zip(self.lengths.iter()).skip(1) {
            combined = combined.cross(next, length)?;
        }
        combined.indices = self.row_numbers(images, &combined.indices)?;
        combined.blend(&self.rows, 0, reduction)
    }

    /// The row of each pixel. For an image that does not exist, the gather gives an error.
    fn row_numbers(&self, images: &Tensor, pixels: &Tensor) -> Result<Tensor> {
        let last_row = self.rows.shape()[0] as i64 - 1;
        let inside = pixels.add(self.starts.gather(images, 0)?)?;
        pixels.eq(OUTSIDE)?.select(last_row, inside)
    }
}
