//! Resize and Upsample, which make a table of taps for each axis.

mod geometry;

use geometry::{ResizedAxis, Transform};
use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, Scalar, Shape, ensure};

use super::LoweringFn::One;
use super::interpolation::{Edge, Filter, blending_type, narrow, neighbours};
use super::positions::{filled, index_type, positions};
use super::resampling::{AxisTable, resample};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[("Resize", One(resize)), ("Upsample", One(resize))];

/// A coordinate this close to the middle of two elements is a tie that a rounded scale has moved.
const TIE: f32 = 1e-6;

/// Which element a coordinate between two picks.
#[derive(Clone, Copy)]
enum NearestMode {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// The rule before opset 11.
    UpIfShrinking,
}

/// How the values at coordinates are found.
#[derive(Clone, Copy)]
enum Method {
    Nearest(NearestMode),
    Blend {
        filter: Filter,
        antialias: bool,
        exclude_outside: bool,
    },
}

fn resize(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let transform = Transform::of(node)?;
    let method = Method::of(node)?;
    let fill = node.float("extrapolation_value")?.unwrap_or(0.0);
    let mut resized_axes = ResizedAxis::all_of(node, transform)?;
    let mut shape = x.shape().clone();
    for resized in &resized_axes {
        shape = shape.with(resized.axis, resized.to);
    }
    shape.check()?;
    if shape.elements() == 0 {
        return x.slice(0, ..0)?.reshape(shape);
    }
    ensure!(
        x.shape().elements() > 0,
        "{} has no elements to resize to {shape}",
        x.ty()
    );
    resized_axes.retain(|resized| !resized.is_identity());
    // Along one axis, a table of repeats could be as large as the result.
    if let [resized] = &resized_axes[..]
        && method.repeats(transform, resized)
    {
        return repeat(x, &shape);
    }
    // Axes that shrink go first. Among equals the innermost does, since it is the slowest to read along.
    resized_axes.sort_by(|a, b| a.scale.total_cmp(&b.scale).then(b.axis.cmp(&a.axis)));
    let mut tables = Vec::new();
    let mut crops = Vec::new();
    for resized in &resized_axes {
        if method.repeats(transform, resized) {
            let repeats = (resized.to / resized.from) as u64;
            let indices = positions(x, resized.to, index_type(resized.to))?.div(repeats)?;
            tables.push(AxisTable::copying(
                resized.axis,
                &indices.cast(DType::I32)?,
            )?);
            continue;
        }
        let coordinates = resized.coordinates(node, transform)?;
        tables.push(method.table(node, resized, &coordinates)?);
        if resized.is_cropped() {
            crops.push((resized, coordinates));
        }
    }
    // No index lies outside its axis, so the fill is never read.
    let resampled = resample(x, &tables, &filled(x, 0, x.dtype(), [])?)?;
    let mut y = narrow(&resampled, x.dtype())?;
    // A crop may reach outside the input, and those elements get the extrapolation value.
    for (resized, coordinates) in crops {
        let outside = coordinates
            .lt(0.0)?
            .or(coordinates.gt((resized.from - 1) as f64)?)?;
        let outside =
            outside.reshape(Shape::from(vec![1; y.rank()]).with(resized.axis, resized.to))?;
        y = outside.select(Scalar::from(fill).cast(y.dtype()), y)?;
    }
    Ok(y)
}

/// Repeats each element a whole number of times along each axis, in one copy.
fn repeat(x: &Tensor, shape: &Shape) -> Result<Tensor> {
    let mut with_ones = Vec::new();
    let mut with_repeats = Vec::new();
    for (&from, &to) in x.shape().iter().zip(shape.iter()) {
        with_ones.extend([from, 1]);
        with_repeats.extend([from, to / from]);
    }
    x.reshape(with_ones)?
        .broadcast_to(with_repeats)?
        .reshape(shape)
}

impl Method {
    fn of(node: &OnnxNode) -> Result<Self> {
        use NearestMode::{Down, HalfDown, HalfUp, Up, UpIfShrinking};
        let roundings = [
            ("round_prefer_floor", HalfDown),
            ("round_prefer_ceil", HalfUp),
            ("floor", Down),
            ("ceil", Up),
        ];
        let rounding = if node.opset() < 11 {
            UpIfShrinking
        } else {
            node.choice("nearest_mode", &roundings)?
        };
        let antialias = node.flag("antialias")?.unwrap_or(false);
        let exclude_outside = node.flag("exclude_outside")?.unwrap_or(false);
        let blend = |filter| Self::Blend {
            filter,
            antialias,
            exclude_outside,
        };
        let methods = [
            ("nearest", Self::Nearest(rounding)),
            ("linear", blend(Filter::Linear)),
            (
                "cubic",
                blend(Filter::Cubic(node.float("cubic_coeff_a")?.unwrap_or(-0.75))),
            ),
        ];
        node.choice("mode", &methods)
    }

    /// Whether all that happens along an axis is that each element is repeated.
    fn repeats(self, transform: Transform, resized: &ResizedAxis) -> bool {
        use NearestMode::{Down, HalfDown, HalfUp, UpIfShrinking};
        use Transform::{Asymmetric, HalfPixel, PixelCentre, PyTorch, Symmetric};
        let picks_own_cell = matches!(
            (self, transform),
            (
                Self::Nearest(Down | UpIfShrinking),
                Asymmetric | PixelCentre
            ) | (
                Self::Nearest(HalfDown | HalfUp),
                HalfPixel | PyTorch | Symmetric
            )
        );
        picks_own_cell
            && resized.scale.fract() == 0.0
            && resized.to == resized.from * resized.scale as usize
    }

    fn table(
        self,
        node: &OnnxNode,
        resized: &ResizedAxis,
        coordinates: &Tensor,
    ) -> Result<AxisTable> {
        match self {
            Self::Nearest(rounding) => {
                let below = coordinates.floor()?;
                let goes_up = coordinates
                    .sub(&below)?
                    .gt(rounding.threshold(resized.scale))?;
                let points = below.add(goes_up.cast(below.dtype())?)?;
                AxisTable::copying(resized.axis, &Edge::Repeat.indices(&points, resized.from)?)
            }
            Self::Blend {
                filter,
                antialias,
                exclude_outside,
            } => {
                let scale = if antialias {
                    resized.scale.min(1.0)
                } else {
                    1.0
                };
                let coordinates = coordinates.cast(blending_type(node.input(0)?.dtype()))?;
                let [points, mut weights] = neighbours(node, &coordinates, filter, scale)?;
                if exclude_outside {
                    weights = points
                        .ge(0.0)?
                        .and(points.lt(resized.from as f64)?)?
                        .select(weights, 0.0)?;
                }
                if exclude_outside || scale < 1.0 {
                    weights = weights.div(weights.sum(0)?)?;
                }
                Ok(AxisTable {
                    axis: resized.axis,
                    indices: Edge::Repeat.indices(&points, resized.from)?,
                    weights: Some(weights),
                })
            }
        }
    }
}

impl NearestMode {
    /// The fraction above which a coordinate picks the next element.
    fn threshold(self, scale: f32) -> f32 {
        match self {
            Self::HalfDown => 0.5 + TIE,
            Self::HalfUp => 0.5 - TIE,
            Self::Up => 0.0,
            Self::UpIfShrinking if scale < 1.0 => 0.0,
            Self::Down | Self::UpIfShrinking => 1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "Upsample-7 scales=[1.0,2.0]",
                "u8[1,2] 1 2",
                "u8[1,4] 1 1 2 2",
            ),
            (
                "Upsample-9 mode=linear",
                "f32[2] 1 3, f32[1] 2",
                "f32[4] 1 2 3 3",
            ),
            ("Resize-10", "u8[4] 1 2 3 4, f32[1] 0.6", "u8[2] 1 3"),
            (
                "Resize-10",
                "u8[2,1] 1 2, f32[2] 2 3",
                "u8[4,3] 1 1 1 1 1 1 2 2 2 2 2 2",
            ),
            (
                "Upsample-9 mode=linear",
                "f16[2,1,2] 0 2 4 6, f32[3] 2 1 2",
                "f16[4,1,4] 0 1 2 2 2 3 4 4 4 5 6 6 4 5 6 6",
            ),
            ("Resize-10", "u8[2] 1 2, f32[1] 1.5", "u8[3] 1 1 2"),
            (
                "Resize-11 coordinate_transformation_mode=tf_half_pixel_for_nn nearest_mode=floor",
                "u8[4] 1 2 3 4, f32[0], f32[0], i64[1] 2",
                "u8[2] 2 4",
            ),
            (
                "Resize-13",
                "u8[10] 0 1 2 3 4 5 6 7 8 9, _, f32[1] 0.7",
                "u8[7] 0 2 3 4 6 7 9",
            ),
            (
                "Resize-19 mode=linear coordinate_transformation_mode=align_corners",
                "f32[4] 1 2 3 4, _, f32[1] 0.6",
                "f32[2] 1 4",
            ),
            (
                "Resize-13 nearest_mode=floor",
                "u8[2] 1 2, _, f32[1] 2",
                "u8[4] 1 1 1 2",
            ),
            (
                "Resize-13",
                "i64[2] 9007199254740993 2, _, _, i64[1] 1",
                "i64[1] 9007199254740993",
            ),
            (
                "Resize-13 mode=linear",
                "u8[2] 0 255, _, f32[1] 2",
                "u8[4] 0 64 191 255",
            ),
            (
                "Resize-13 mode=cubic",
                "f32[0,2], _, f32[2] 1 2",
                "f32[0,4]",
            ),
            (
                "Resize-18 mode=linear antialias=1 axes=[-1]",
                "f16[1,4] 8 16 32 64, _, f32[1] 0.5",
                "f16[1,2] 14 46",
            ),
            (
                "Resize-19 coordinate_transformation_mode=tf_crop_and_resize extrapolation_value=9.0",
                "u8[3] 1 2 3, f32[2] 0.5 1.5, f32[1] 1",
                "u8[3] 2 3 9",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "Resize-13",
                "f32[1] 1, _, f32[1] 2, i64[1] 2",
                "either scales or sizes",
            ),
            (
                "Resize-13",
                "f32[1] 1, _, f32[1] NaN",
                "must be positive and finite",
            ),
            ("Resize-13", "f32[1] 1, _, f32[1] 1e30", "past the limit"),
            (
                "Resize-13",
                "f32[0], _, _, i64[1] 2",
                "has no elements to resize",
            ),
            (
                "Resize-13 mode=area",
                "f32[1] 1",
                "mode = 'area' is not one of nearest, linear, cubic",
            ),
            (
                "Resize-18 axes=[0,-1]",
                "f32[1] 1",
                "the axes [0, 0] repeat",
            ),
        ]);
    }
}
