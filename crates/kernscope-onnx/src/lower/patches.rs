//! Operators that handle the patches under a sliding window as tensors of their own.

use kernscope_graph::{Reduction, Slide, Tensor, Window};
use kernscope_tensor::{DType, Result, Shape, bail, ensure};

use super::LoweringFn::One;
use super::convolution::{check_channel_axes, filter_taps};
use super::interpolation::{Edge, Filter, Images, Taps, blending_type};
use super::node::sizes;
use super::positions::filled;
use super::tabulate::{counting, tabulate};
use super::window::setting;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[("Col2Im", One(col2im)), ("DeformConv", One(deform_conv))];

/// How a window slides along one axis of an image.
struct WindowAxis {
    slide: Slide,
    /// The image's size.
    length: usize,
    /// The number of positions that the window takes.
    positions: usize,
}

impl WindowAxis {
    fn all_of(node: &OnnxNode, image: &[usize], taps: &[usize]) -> Result<Vec<Self>> {
        let axes = image.len();
        ensure!(
            axes > 0 && taps.len() == axes,
            "the window {taps:?} does not suit an image of {image:?}"
        );
        Shape::from(image).check()?;
        let pads = setting(node, "pads", 2 * axes, 0)?;
        let window = Window::new()
            .stride(setting(node, "strides", axes, 1)?)
            .dilation(setting(node, "dilations", axes, 1)?)
            .uneven_padding(&pads[..axes], &pads[axes..]);
        let axis = |(slide, &length): (Slide, _)| {
            Ok(Self {
                slide,
                length,
                positions: slide.positions(length)?,
            })
        };
        Slide::of_window(&window, taps)?
            .into_iter()
            .zip(image)
            .map(axis)
            .collect()
    }

    /// `[taps, positions]`: the coordinate that each tap reads, counted from the start of the padding.
    fn coordinates(&self, node: &OnnxNode, dtype: DType) -> Result<Tensor> {
        let Slide {
            size,
            stride,
            dilation,
            ..
        } = self.slide;
        let coordinate =
            |at: usize| (at / self.positions * dilation + at % self.positions * stride) as f64;
        tabulate(node, dtype, [size, self.positions], coordinate)
    }
}

/// Adds each patch to the pixels that it covers, one axis at a time.
fn col2im(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let taps = sizes("block_shape", &node.input_ints(2)?)?;
    let window_axes =
        WindowAxis::all_of(node, &sizes("image_shape", &node.input_ints(1)?)?, &taps)?;
    let positions: Shape = window_axes.iter().map(|along| along.positions).collect();
    let block = Shape::from(&taps[..]).elements();
    let (batch, channels) = match x.shape()[..] {
        [batch, rows, count] if rows.is_multiple_of(block) && count == positions.elements() => {
            (batch, rows / block)
        }
        _ => bail!(
            Invalid,
            "{} is not blocks of {taps:?} at {positions} positions",
            x.ty()
        ),
    };
    let pairs = (0..window_axes.len()).flat_map(|axis| [2 + axis, 2 + window_axes.len() + axis]);
    let mut image = x
        .cast(x.dtype().arithmetic())?
        .reshape([&[batch, channels], &taps[..], &positions[..]].concat())?
        .permute([0, 1].into_iter().chain(pairs).collect::<Vec<_>>())?;
    for (axis, along) in (2..).zip(&window_axes) {
        let Slide { before, after, .. } = along.slide;
        let shape = image.shape();
        let padded = [
            &shape[..axis],
            &[before + along.length + after],
            &shape[axis + 2..],
        ]
        .concat();
        image = filled(x, 0, image.dtype(), padded)?
            .scatter(
                &along.coordinates(node, DType::I32)?,
                &image,
                axis as isize,
                Some(Reduction::Sum),
            )?
            .slice(axis as isize, before..before + along.length)?;
    }
    image.cast(x.dtype())
}

/// A matmul of the filters with patches whose every tap is moved by its own offset.
fn deform_conv(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let filter = node.input(1)?;
    check_channel_axes(x, filter)?;
    let batch = x.shape()[0];
    let channels = x.shape()[1];
    let image = &x.shape()[2..];
    let filters = filter.shape()[0];
    let per_group = filter.shape()[1];
    let taps = filter_taps(node, filter)?;
    let groups = divisor(node, "group", channels)?;
    let window_axes = WindowAxis::all_of(node, image, taps)?;
    let agrees = per_group == channels / groups && filters.is_multiple_of(groups);
    ensure!(
        agrees,
        "the filter {} with group = {groups} does not suit the input {}",
        filter.ty(),
        x.ty()
    );

    let positions: Shape = window_axes.iter().map(|along| along.positions).collect();
    let depth = per_group * taps.iter().product::<usize>();
    let patches = deformed_patches(node, &window_axes)?.reshape([
        batch,
        groups,
        depth,
        positions.elements(),
    ])?;
    let filter = filter
        .cast(patches.dtype())?
        .reshape([groups, filters / groups, depth])?;
    let mut y = filter.matmul(&patches)?;
    if let Some(bias) = node.optional_input(3) {
        ensure!(
            *bias.shape() == [filters],
            "the bias {} is not one value for {filters} filters",
            bias.ty()
        );
        y = y.add(
            bias.cast(y.dtype())?
                .reshape([groups, filters / groups, 1])?,
        )?;
    }
    y.cast(x.dtype())?
        .reshape([&[batch, filters], &positions[..]].concat())
}

/// `[batch × offset groups, channels of a group, taps..., positions...]`.
fn deformed_patches(node: &OnnxNode, window_axes: &[WindowAxis]) -> Result<Tensor> {
    let x = node.input(0)?;
    let axes = window_axes.len();
    let batch = x.shape()[0];
    let channels = x.shape()[1];
    let dtype = blending_type(x.dtype());
    let groups = divisor(node, "offset_group", channels)?;
    let taps: Shape = window_axes.iter().map(|along| along.slide.size).collect();
    let positions: Vec<_> = window_axes.iter().map(|along| along.positions).collect();
    // Gives `[batch × groups, taps..., values, positions...]`.
    let per_tap = |name: &str, input: &Tensor, values: usize| {
        let rows = groups
            .saturating_mul(taps.elements())
            .saturating_mul(values);
        let shape = Shape::from([&[batch, rows], &positions[..]].concat());
        ensure!(
            *input.shape() == shape,
            "the {name} is {}, but must have the shape {shape}",
            input.ty()
        );
        input
            .cast(dtype)?
            .reshape([&[batch * groups], &taps[..], &[values], &positions].concat())
    };
    let offsets = per_tap("offset", node.input(2)?, axes)?;
    let values_axis = 1 + axes as isize;
    let ones = Shape::from(vec![1; 1 + 2 * axes]);
    let taps_along = |(axis, along): (usize, &WindowAxis)| {
        let shape = ones
            .with(1 + axis, along.slide.size)
            .with(1 + axes + axis, along.positions);
        let regular = along
            .coordinates(node, dtype)?
            .sub(along.slide.before as f64)?
            .reshape(shape)?;
        let moved = regular.add(
            offsets
                .slice(values_axis, axis..=axis)?
                .squeeze(values_axis)?,
        )?;
        Taps::around(node, &moved, Filter::Linear, Edge::Zeros, along.length)
    };
    let mut samples = window_axes
        .iter()
        .enumerate()
        .map(taps_along)
        .collect::<Result<Vec<_>>>()?;
    if let Some(mask) = node.optional_input(4) {
        samples[0] = samples[0]
            .clone()
            .scaled(&per_tap("mask", mask, 1)?.squeeze(values_axis)?)?;
    }
    let images = Images::new(
        node,
        &x.reshape(x.shape().with(0, batch * groups).with(1, channels / groups))?,
    )?;
    let image_numbers = counting(node, DType::I32, ones.with(0, batch * groups))?;
    let order: Vec<_> = [0, 1 + 2 * axes].into_iter().chain(1..=2 * axes).collect();
    images
        .blend(&image_numbers, &samples, Reduction::Sum)?
        .permute(order)
}

/// An attribute that splits the channels into equal groups.
fn divisor(node: &OnnxNode, name: &str, channels: usize) -> Result<usize> {
    let groups = node.int(name)?.unwrap_or(1);
    let divides =
        (1..=channels.max(1) as i64).contains(&groups) && channels.is_multiple_of(groups as usize);
    ensure!(
        divides,
        "{name} = {groups} does not divide the {channels} channels"
    );
    Ok(groups as usize)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "Col2Im-18 pads=[1,0]",
                "i32[1,2,3] 1 2 3 10 20 30, i64[1] 3, i64[1] 2",
                "i32[1,1,3] 12 23 30",
            ),
            (
                "DeformConv-19 group=2",
                "f32[1,2,2] 2 4 6 8, f32[2,1,1] 1 10, f32[1,1,2] 0.5 0.5",
                "f32[1,2,2] 3 2 70 40",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "Col2Im-18",
                "f32[1,2,1] 1 2, i64[1] 3, i64[1] 2",
                "is not blocks of [2] at [2] positions",
            ),
            (
                "DeformConv-19 offset_group=0",
                "f32[1,1,1] 1, f32[1,1,1] 1",
                "offset_group = 0 does not divide",
            ),
            (
                "DeformConv-19",
                "f32[1,1,1] 1, f32[1,1,1] 1, f32[1] 0",
                "must have the shape [1, 1, 1]",
            ),
        ]);
    }
}
