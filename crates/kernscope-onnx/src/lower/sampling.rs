//! Sampling images on a grid, and making such grids.
//!
//! A grid's coordinates run from -1 to 1 over the image, and are listed innermost axis first.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, Shape, bail, ensure};

use super::LoweringFn::One;
use super::interpolation::{Edge, Filter, Images, Taps, blending_type, narrow};
use super::node::sizes;
use super::tabulate::{counting, tabulate};
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("AffineGrid", One(affine_grid)),
    ("GridSample", One(grid_sample)),
    ("com.microsoft::GridSample", One(grid_sample)),
];

/// Opset 20 renamed the modes. `None` picks the nearest pixel.
const MODES: &[(&str, Option<Filter>)] = &[
    ("linear", Some(Filter::Linear)),
    ("bilinear", Some(Filter::Linear)),
    ("cubic", Some(Filter::Cubic(-0.75))),
    ("bicubic", Some(Filter::Cubic(-0.75))),
    ("nearest", None),
];

fn grid_sample(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let grid = node.input(1)?;
    let images = Images::new(node, x)?;
    let axes = x.rank() - 2;
    let suits = grid.rank() == x.rank()
        && grid.shape()[0] == x.shape()[0]
        && grid.shape()[axes + 1] == axes;
    ensure!(
        suits,
        "the grid {} is not [batch, points..., {axes}] for {}",
        grid.ty(),
        x.ty()
    );
    let aligned = node.flag("align_corners")?.unwrap_or(false);
    let mirror = Edge::Mirror(if aligned { 0.0 } else { 0.5 });
    let edges = [
        ("zeros", Edge::Zeros),
        ("border", Edge::Repeat),
        ("reflection", mirror),
    ];
    let edge = node.choice("padding_mode", &edges)?;

    let along = |axis: usize| {
        let length = x.shape()[2 + axis];
        let component = axes - 1 - axis;
        let normalised = grid
            .slice(-1, component..=component)?
            .squeeze(-1)?
            .cast(blending_type(x.dtype()))?;
        Ok((
            pixel_coordinates(&normalised, length, aligned, edge)?,
            length,
        ))
    };
    let coordinates = (0..axes).map(along).collect::<Result<Vec<_>>>()?;
    let image_numbers = counting(
        node,
        DType::I32,
        [vec![x.shape()[0]], vec![1; axes]].concat(),
    )?;
    let samples = if let Some(filter) = node.choice("mode", MODES)? {
        let taps = coordinates
            .iter()
            .map(|(at, length)| Taps::around(node, at, filter, edge, *length));
        images.blend(
            &image_numbers,
            &taps.collect::<Result<Vec<_>>>()?,
            Reduction::Sum,
        )?
    } else {
        let indices = coordinates
            .iter()
            .map(|(at, length)| edge.indices(&at.round()?, *length));
        images.pick(&image_numbers, &indices.collect::<Result<Vec<_>>>()?)?
    };
    let channels_first: Vec<_> = [0, axes + 1].into_iter().chain(1..=axes).collect();
    narrow(&samples, x.dtype())?.permute(channels_first)
}

/// With aligned corners, -1 and 1 are the centres of the outer pixels, and otherwise their outer edges.
fn pixel_coordinates(
    normalised: &Tensor,
    length: usize,
    aligned: bool,
    edge: Edge,
) -> Result<Tensor> {
    let shifted = normalised.add(1.0)?;
    let length = length as f64;
    let coordinates = if aligned {
        shifted.mul((length - 1.0) / 2.0)?
    } else {
        shifted.mul(length)?.sub(1.0)?.mul(0.5)?
    };
    match edge {
        Edge::Mirror(_) => Ok(coordinates),
        // Nothing changes further out than a filter reaches, and infinity has no neighbours.
        Edge::Zeros | Edge::Repeat => coordinates.clamp(-2.0, length + 1.0),
    }
}

/// Each column of the matrices scales one axis's coordinates, and the last is the translation.
fn affine_grid(node: &OnnxNode) -> Result<Tensor> {
    let theta = node.input(0)?;
    let size = sizes("size", &node.input_ints(1)?)?;
    let &[batch, _, _, ..] = &size[..] else {
        bail!(Invalid, "the size {size:?} has no spatial axes")
    };
    let axes = size.len() - 2;
    let aligned = node.flag("align_corners")?.unwrap_or(false);
    ensure!(
        *theta.shape() == [batch, axes, axes + 1],
        "{} does not transform the size {size:?}",
        theta.ty()
    );
    in_wide_floats(theta, |theta| {
        let column = |at: usize| {
            theta
                .slice(2, at..=at)?
                .reshape([vec![batch], vec![1; axes], vec![axes]].concat())
        };
        let mut grid = column(axes)?;
        for axis in 0..axes {
            let length = size[2 + axis];
            let span = if aligned {
                length.saturating_sub(1).max(1)
            } else {
                length
            };
            let coordinate = |at: usize| ((2 * at + 1) as f64 - length as f64) / span as f64;
            let shape = Shape::from(vec![1; axes + 1]).with(axis, length);
            let coordinates = tabulate(node, theta.dtype(), shape, coordinate)?;
            grid = grid.add(coordinates.mul(column(axes - 1 - axis)?)?)?;
        }
        Ok(grid)
    })
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "GridSample-16 mode=bilinear align_corners=1",
                "f32[2,1,1,2] 1 3 5 9, f32[2,1,1,2] 0 0 0.5 0",
                "f32[2,1,1,1] 2 8",
            ),
            (
                "GridSample-20",
                "f32[0,2,3,3], f32[0,2,2,2]",
                "f32[0,2,2,2]",
            ),
            (
                "GridSample-20",
                "f32[1,1,2] inf 4, f32[1,3,1] -9 1 inf",
                "f32[1,1,3] 0 2 0",
            ),
            (
                "GridSample-20 mode=nearest padding_mode=reflection",
                "u8[1,1,2] 1 2, f32[1,3,1] 1.5 2.5 -3.5",
                "u8[1,1,3] 2 1 2",
            ),
            (
                "GridSample-20 padding_mode=reflection align_corners=1",
                "f32[1,1,1] 7, f32[1,1,1] 5",
                "f32[1,1,1] 7",
            ),
            (
                "AffineGrid-20",
                "f32[1,2,3] 2 0 1 0 1 3, i64[4] 1 1 1 2",
                "f32[1,1,2,2] 0 3 2 3",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "GridSample-20",
                "f32[1,1,1] 1, f32[1,1,2] 0 0",
                "is not [batch, points..., 1]",
            ),
            (
                "AffineGrid-20",
                "f32[1,1,2] 1 0, i64[4] 1 1 1 1",
                "does not transform the size",
            ),
        ]);
    }
}
