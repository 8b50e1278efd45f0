//! The size of a resized tensor, and where each of its elements lies in the original.
//!
//! Scales and coordinates are `f32`, as they are in ONNX Runtime. Where a coordinate is whole on paper,
//! another precision would now and then pick the neighbouring element.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use crate::lower::OnnxNode;
use crate::lower::node::{required, sizes};
use crate::lower::tabulate::tabulate;

/// The ways to map a position in the result to a coordinate in the input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    HalfPixel,
    Symmetric,
    PyTorch,
    /// Aligns the first and the last elements, as PyTorch and ONNX Runtime do. ONNX's own cases instead align the
    /// end of the length before it is rounded down.
    AlignCorners,
    Asymmetric,
    PixelCentre,
    Crop,
}

impl Transform {
    pub(super) fn of(node: &OnnxNode) -> Result<Self> {
        let transforms = [
            ("half_pixel", Self::HalfPixel),
            ("half_pixel_symmetric", Self::Symmetric),
            ("pytorch_half_pixel", Self::PyTorch),
            ("align_corners", Self::AlignCorners),
            ("asymmetric", Self::Asymmetric),
            ("tf_half_pixel_for_nn", Self::PixelCentre),
            ("tf_crop_and_resize", Self::Crop),
        ];
        if node.opset() < 11 {
            Ok(Self::Asymmetric)
        } else {
            node.choice("coordinate_transformation_mode", &transforms)
        }
    }
}

/// How one axis is resized.
pub(super) struct ResizedAxis {
    pub(super) axis: usize,
    /// Its size in the input.
    pub(super) from: usize,
    /// Its size in the result.
    pub(super) to: usize,
    pub(super) scale: f32,
    /// The ends of the part that is kept, from 0 to 1. They decide no shape, so they stay on the device.
    crop: Option<[Tensor; 2]>,
}

impl ResizedAxis {
    /// One for each axis that the node names.
    pub(super) fn all_of(node: &OnnxNode, transform: Transform) -> Result<Vec<Self>> {
        let axes = axes(node)?;
        let policies = [
            ("stretch", None),
            ("not_larger", Some(f32::min as Pick)),
            ("not_smaller", Some(f32::max)),
        ];
        let policy = node.choice("keep_aspect_ratio_policy", &policies)?;
        let lengths = node.optional_input_ints(3)?.unwrap_or_default();
        let mut resized_axes = match (&scales(node)?[..], &lengths[..]) {
            (scales, []) if scales.len() == axes.len() => by_scales(&axes, scales)?,
            ([], lengths) if lengths.len() == axes.len() => {
                by_lengths(&axes, &sizes("sizes", lengths)?, policy)
            }
            (scales, lengths) => bail!(
                Invalid,
                "it needs either scales or sizes for {} axes, but has {scales:?} and {lengths:?}",
                axes.len()
            ),
        };
        if let Some(roi) = node
            .optional_input(1)
            .filter(|_| transform == Transform::Crop)
        {
            let count = axes.len();
            ensure!(
                *roi.shape() == [2 * count],
                "roi is {}, not the two ends of {count} axes",
                roi.ty()
            );
            let roi = roi.cast(DType::F32)?;
            for (at, resized) in resized_axes.iter_mut().enumerate() {
                resized.crop = Some([
                    roi.slice(0, at..=at)?,
                    roi.slice(0, count + at..=count + at)?,
                ]);
            }
        }
        Ok(resized_axes)
    }

    pub(super) fn is_cropped(&self) -> bool {
        self.crop.is_some()
    }

    /// Any crop of a single element is that element.
    pub(super) fn is_identity(&self) -> bool {
        self.to == self.from && self.scale == 1.0 && (!self.is_cropped() || self.from == 1)
    }

    /// The coordinate of each element of the result.
    pub(super) fn coordinates(&self, node: &OnnxNode, transform: Transform) -> Result<Tensor> {
        let whole = tabulate(node, DType::F32, [self.to], |at| {
            self.coordinate(transform, at as f32).into()
        })?;
        let Some([start, end]) = &self.crop else {
            return Ok(whole);
        };
        whole
            .mul(end.sub(start)?)?
            .add(start.mul((self.from - 1) as f64)?)
    }

    fn coordinate(&self, transform: Transform, at: f32) -> f32 {
        let from = self.from as f32;
        let to = self.to as f32;
        let centre = (at + 0.5) / self.scale;
        match transform {
            Transform::PyTorch | Transform::AlignCorners if self.to == 1 => 0.0,
            Transform::Crop if self.to == 1 => (from - 1.0) / 2.0,
            Transform::HalfPixel | Transform::PyTorch => centre - 0.5,
            Transform::Symmetric => {
                let offset = from / 2.0 * (1.0 - to / (self.scale * from));
                (f64::from(offset) + (f64::from(at) + 0.5) / f64::from(self.scale) - 0.5) as f32
            }
            Transform::AlignCorners => at * (from - 1.0) / (to - 1.0),

            Transform::Asymmetric => at / self.scale,
            Transform::PixelCentre => centre,
            Transform::Crop => (f64::from(at) * f64::from(from - 1.0) / f64::from(to - 1.0)) as f32,
        }
    }
}

/// Chooses between the scales of two axes.
type Pick = fn(f32, f32) -> f32;

/// The axes to resize, each with its length.
fn axes(node: &OnnxNode) -> Result<Vec<(usize, usize)>> {
    let shape = node.input(0)?.shape();
    let axes: Vec<_> = match node.ints("axes")? {
        Some(axes) => axes
            .iter()
            .map(|&axis| shape.axis(axis as isize))
            .collect::<Result<_>>()?,
        None => (0..shape.rank()).collect(),
    };
    ensure!(
        (0..axes.len()).all(|at| !axes[..at].contains(&axes[at])),
        "the axes {axes:?} repeat"
    );
    Ok(axes.into_iter().map(|axis| (axis, shape[axis])).collect())
}

/// Exporters leave the scales out by giving an empty tensor.
fn scales(node: &OnnxNode) -> Result<Vec<f32>> {
    match node.opset() {
        ..9 => Ok(required("scales", node.floats("scales")?)?.to_vec()),
        9..11 => node.input(1)?.to_vec(),
        _ => node
            .optional_input(2)
            .map_or(Ok(Vec::new()), Tensor::to_vec),
    }
}

/// The product is rounded to `f32` before it is cut, so a scale of 0.7 turns 10 elements into 7 and not 6.
fn by_scales(axes: &[(usize, usize)], scales: &[f32]) -> Result<Vec<ResizedAxis>> {
    let usable = scales.iter().all(|&scale| scale > 0.0 && scale.is_finite());
    ensure!(usable, "the scales {scales:?} must be positive and finite");
    let resized = |(&(axis, from), &scale): (&(usize, usize), &f32)| {
        let to = if scale.fract() == 0.0 {
            from.saturating_mul(scale as usize)
        } else {
            (from as f32 * scale) as usize
        };
        ResizedAxis {
            axis,
            from,
            to,
            scale,
            crop: None,
        }
    };
    Ok(axes.iter().zip(scales).map(resized).collect())
}

/// With a policy, all axes take the one scale that it picks.
fn by_lengths(
    axes: &[(usize, usize)],
    lengths: &[usize],
    policy: Option<Pick>,
) -> Vec<ResizedAxis> {
    let ratio = |from: usize, to: usize| {
        if from == to {
            1.0
        } else {
            to as f32 / from as f32
        }
    };
    let pairs = || {
        axes.iter()
            .zip(lengths)
            .map(|(&(axis, from), &to)| (axis, from, to))
    };
    let shared = policy.and_then(|pick| pairs().map(|(_, from, to)| ratio(from, to)).reduce(pick));
    let resized = |(axis, from, to)| {
        let to = shared.map_or(to, |scale| (scale * from as f32).round() as usize);
        ResizedAxis {
            axis,
            from,
            to,
            scale: shared.unwrap_or(ratio(from, to)),

            crop: None,
        }
    };
    pairs().map(resized).collect()
}
