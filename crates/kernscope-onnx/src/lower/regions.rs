//! Pooling over regions of interest, each of which is divided into the same number of bins.
//!
//! The number of samples in a bin may depend on its region's size. Then all bins take as many as the
//! largest needs, and the surplus has no effect. The host reads only that number, once for each axis.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, bail, ensure};

use super::LoweringFn::One;
use super::interpolation::{Edge, Filter, Images, Taps, blending_type};
use super::node::{required, sizes};
use super::positions::filled;
use super::tabulate::counting;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("MaxRoiPool", One(max_roi_pool)),
    ("RoiAlign", One(roi_align)),
];

/// Each row of samples in a bin takes a few steps of the plan, so their number needs a bound.
const MAX_SAMPLES: usize = 4096;

/// One of the two axes of the images. Tensors of samples are `[row, column, region, bin row, bin column]`.
#[derive(Clone, Copy)]
struct ImageAxis {
    /// 0 for the height and 1 for the width.
    axis: usize,
    length: usize,
    bins: usize,
}

impl ImageAxis {
    fn both(x: &Tensor, bins: &[i64]) -> Result<[Self; 2]> {
        ensure!(
            x.rank() == 4,
            "{} is not [batch, channels, height, width]",
            x.ty()
        );
        let &[rows @ (1..), columns @ (1..)] = &sizes("the pooled shape", bins)?[..] else {
            bail!(
                Invalid,
                "the pooled shape {bins:?} is not a positive height and width"
            );
        };
        let side = |axis: usize, bins| Self {
            axis,
            length: x.shape()[2 + axis],
            bins,
        };
        Ok([side(0, rows), side(1, columns)])
    }

    /// The two ends of each region, from rows of `x1 y1 x2 y2`.
    fn ends(self, corners: &Tensor) -> Result<[Tensor; 2]> {
        let column = |at: usize| corners.slice(1, at..=at)?.unsqueeze(2);
        Ok([column(1 - self.axis)?, column(3 - self.axis)?])
    }

    fn bin_numbers(self, node: &OnnxNode, dtype: DType) -> Result<Tensor> {
        if self.axis == 0 {
            counting(node, dtype, [self.bins, 1])
        } else {
            counting(node, dtype, [self.bins])
        }
    }

    fn sample_numbers(self, node: &OnnxNode, dtype: DType, count: usize) -> Result<Tensor> {
        if count > MAX_SAMPLES {
            bail!(
                Unsupported,
                "a bin is {count} samples across, which is past the limit of {MAX_SAMPLES}"
            );
        }
        let mut shape = [1; 5];
        shape[self.axis] = count;
        counting(node, dtype, shape)
    }

    /// A region's extent over its number of bins. A GPU's division can miss even a whole quotient, which would
    /// change what it is rounded to.
    fn bin_size(self, extent: &Tensor) -> Result<Tensor> {
        let size = extent.div(self.bins as f64)?;
        let whole = size.round()?;
        whole.mul(self.bins as f64)?.eq(extent)?.select(whole, size)
    }
}

/// The greatest of the counts, and at least one.
fn greatest(counts: &Tensor) -> Result<usize> {
    Ok(counts.cast(DType::I32)?.max(..)?.item::<i32>()?.max(1) as usize)
}

/// Reduces the samples a row at a time, to bound the memory. `row` gives `[1, column, ..., channels]`.
fn pool(
    rows: usize,
    reduction: Reduction,
    row: impl Fn(usize) -> Result<Tensor>,
) -> Result<Tensor> {
    let reduced = |at: usize| {
        let samples = row(at)?.squeeze(0)?;
        if samples.shape()[0] == 1 {
            samples.squeeze(0)
        } else {
            samples.reduce(reduction, 0, false)
        }
    };
    let mut total = reduced(0)?;
    for at in 1..rows {
        let terms = [total.into(), reduced(at)?.into()];
        total = reduction.function().apply(&terms)?;
    }
    Ok(total)
}

/// The maximum is over the weighted pixels, and not over their sums: ONNX's own case requires that.
fn roi_align(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let regions = node.input(1)?;
    let image_numbers = node.input(2)?;
    let suits = image_numbers.rank() == 1 && *regions.shape() == [image_numbers.shape()[0], 4];
    ensure!(
        suits,
        "{} is not four coordinates for each of the images {}",
        regions.ty(),
        image_numbers.ty()
    );
    let bins = [
        node.int("output_height")?.unwrap_or(1),
        node.int("output_width")?.unwrap_or(1),
    ];
    let reduction = node.choice("mode", &[("avg", Reduction::Sum), ("max", Reduction::Max)])?;
    let corners = regions
        .cast(blending_type(x.dtype()))?
        .mul(node.float("spatial_scale")?.unwrap_or(1.0))?;
    let [height, width] = ImageAxis::both(x, &bins)?;
    let rows = aligned_taps(node, height, &corners, reduction)?;
    let columns = aligned_taps(node, width, &corners, reduction)?;
    let images = Images::new(node, x)?;
    let image_numbers = image_numbers.reshape([image_numbers.shape()[0], 1, 1])?;
    let row = |at: usize| {
        images.blend(
            &image_numbers,
            &[rows.slice(1, at..at + 1)?, columns.clone()],
            reduction,
        )
    };
    pool(rows.indices.shape()[1], reduction, row)?
        .cast(x.dtype())?
        .permute([0, 3, 1, 2])
}

/// Samples that are evenly spaced over each bin.
fn aligned_taps(
    node: &OnnxNode,
    side: ImageAxis,
    corners: &Tensor,
    reduction: Reduction,
) -> Result<Taps> {
    let dtype = corners.dtype();
    let length = side.length as f64;
    let transforms = [("half_pixel", true), ("output_half_pixel", false)];
    let centred =
        node.opset() >= 16 && node.choice("coordinate_transformation_mode", &transforms)?;
    let [start, end] = side.ends(&corners.sub(if centred { 0.5 } else { 0.0 })?)?;
    let mut extent = end.sub(&start)?;
    if !centred {
        extent = extent.maximum(1.0)?;
    }
    let size = side.bin_size(&extent)?;
    let (counts, most) = match node.int("sampling_ratio")?.unwrap_or(0) {
        ..=0 => {
            let counts = size.ceil()?;
            let most = greatest(&counts)?;
            (counts, most)
        }
        fixed => (filled(corners, fixed, dtype, [])?, fixed as usize),
    };
    // One pass can sum the taps of two samples along each axis, which is all that most models take.
    let in_pairs = reduction == Reduction::Sum && most > 1;
    let most = if in_pairs {
        most.next_multiple_of(2)
    } else {
        most
    };
    let samples = side.sample_numbers(node, dtype, most)?;
    let divisor = counts.maximum(1.0)?;
    // A surplus sample repeats the last, which changes no maximum. In a mean it has no weight.
    let offsets = samples
        .minimum(divisor.sub(1.0)?)?
        .add(0.5)?
        .mul(&size)?
        .div(&divisor)?;
    let shares = match reduction {
        Reduction::Max => counts.gt(0.0)?.cast(dtype)?,
        _ => samples.lt(&counts)?.cast(dtype)?.div(&divisor)?,
    };
    let coordinates = side
        .bin_numbers(node, dtype)?
        .mul(&size)?
        .add(start)?
        .add(offsets)?;
    let shares = coordinates
        .ge(-1.0)?
        .and(coordinates.le(length)?)?
        .select(shares, 0.0)?;
    let taps = Taps::around(
        node,
        &coordinates.clamp(0.0, length - 1.0)?,
        Filter::Linear,
        Edge::Repeat,
        side.length,
    )?
    .scaled_or_hidden(&shares)?;
    if in_pairs {
        taps.paired(1 + side.axis)
    } else {
        Ok(taps)
    }
}

fn max_roi_pool(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let regions = node.input(1)?;
    ensure!(
        matches!(regions.shape()[..], [_, 5]),
        "{} is not rows of an image and its corners",
        regions.ty()
    );
    let image_numbers = regions.slice(1, ..1)?.cast(DType::I32)?.unsqueeze(2)?;
    let corners = regions
        .slice(1, 1..)?
        .cast(DType::F32)?
        .mul(node.float("spatial_scale")?.unwrap_or(1.0))?;
    // Halves round away from zero.
    let corners = corners.abs()?.add(0.5)?.floor()?.mul(corners.sign()?)?;
    let [height, width] =
        ImageAxis::both(x, required("pooled_shape", node.ints("pooled_shape")?)?)?;
    let rows = covered_pixels(node, height, &corners)?;
    let columns = covered_pixels(node, width, &corners)?;
    let images = Images::new(node, x)?;
    let row = |at: usize| images.pick(&image_numbers, &[rows.slice(0, at..=at)?, columns.clone()]);
    pool(rows.shape()[0], Reduction::Max, row)?.permute([0, 3, 1, 2])
}

/// The indices that each bin touches. The surplus repeats the last, and an empty bin reads zeros.
fn covered_pixels(node: &OnnxNode, side: ImageAxis, corners: &Tensor) -> Result<Tensor> {
    let [first, last] = side.ends(corners)?;
    let size = side.bin_size(&last.sub(&first)?.add(1.0)?.maximum(1.0)?)?;
    let bins = side.bin_numbers(node, DType::F32)?;
    let inside = |offsets: Tensor| offsets.add(&first)?.clamp(0.0, side.length as f64);
    let start = inside(bins.mul(&size)?.floor()?)?;
    let end = inside(bins.add(1.0)?.mul(&size)?.ceil()?)?;
    let samples = side.sample_numbers(node, DType::F32, greatest(&end.sub(&start)?)?)?;
    let pixels = end
        .gt(&start)?
        .select(start.add(samples)?.minimum(end.sub(1.0)?)?, -1.0)?;
    Edge::Zeros.indices(&pixels, side.length)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "RoiAlign-10",
                "f32[1,1,1,4] 0 2 4 10, f32[2,4] 0 0 1 1 0 0 3 1, i64[2] 0 0",
                "f32[2,1,1,1] 1 3.666667",
            ),
            (
                "RoiAlign-16",
                "f32[2,1,1,2] 0 0 2 4, f32[2,4] 0 0 2 1 1 1 1 1, i64[2] 1 1",
                "f32[2,1,1,1] 3 0",
            ),
            (
                "RoiAlign-16 sampling_ratio=3",
                "f32[1,1,2,2] 1 1 1 inf, f32[1,4] 0.6 0.6 1.4 1.4, i64[1] 0",
                "f32[1,1,1,1] inf",
            ),
            (
                "RoiAlign-16",
                "f32[1,1,1,1] 1, f32[0,4], i64[0]",
                "f32[0,1,1,1]",
            ),
            (
                "MaxRoiPool-7 pooled_shape=[1,2]",
                "f32[1,1,1,3] -3 -2 -1, f32[2,5] 0 0 0 2 0 0 2 0 5 0",
                "f32[2,1,1,2] -2 -1 -1 0",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "RoiAlign-16",
                "f32[1,1,1,1] 1, f32[1,4] 0 0 1 1, i64[1] 1",
                "index 1 is out of range",
            ),
            (
                "RoiAlign-16",
                "f32[1,1,1,1] 1, f32[1,4] 0 0 1 1e9, i64[1] 0",
                "past the limit of 4096",
            ),
            (
                "MaxRoiPool-7 pooled_shape=[0,1]",
                "f32[1,1,1,1] 1, f32[0,5]",
                "not a positive height and width",
            ),
        ]);
    }
}
