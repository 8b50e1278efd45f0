//! Pooling over any number of spatial axes, and its inverse.

use kernscope_graph::{Pooling, Reduction, Tensor, Window};
use kernscope_tensor::{DType, Result, bail, ensure};

use super::LoweringFn::{Many, One};
use super::node::{required, sizes};

use super::positions::{filled, positions};
use super::window::{WindowSettings, lengths, setting, span};
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("AveragePool", One(average_pool)),
    ("GlobalLpPool", One(global_lp_pool)),
    ("LpPool", One(lp_pool)),
    ("MaxPool", Many(max_pool)),
    ("MaxUnpool", One(max_unpool)),
];

fn kernel_shape(node: &OnnxNode) -> Result<Vec<usize>> {
    sizes(
        "kernel_shape",
        required("kernel_shape", node.ints("kernel_shape")?)?,
    )
}

/// A pool's window, which may be longer than the padded input.
///
/// ONNX Runtime rounds the number of further positions towards zero. So a window that overhangs by less than a stride
/// has one position, and one that overhangs by less than two has none.
pub(super) struct PoolWindow {
    pub(super) taps: Vec<usize>,
    /// Its padding is lengthened by any overhang.
    window: Window,
    /// The share of the taps that lie within the node's own padding.
    share_inside: f64,
    /// The axes of the result that have no position.
    empty_axes: Vec<isize>,
}

impl PoolWindow {
    pub(super) fn of(node: &OnnxNode) -> Result<Self> {
        let taps = kernel_shape(node)?;
        let ceil = node.flag("ceil_mode")?.unwrap_or(false);
        let mut settings = WindowSettings::of(node, &taps)?;
        let mut share_inside = 1.0;
        let mut empty_axes = Vec::new();
        for (axis, length) in lengths(node, &taps)?.into_iter().enumerate() {
            let stride = settings.strides[axis];
            let dilation = settings.dilations[axis].max(1);
            let padding = settings.before[axis].saturating_add(settings.after[axis]);
            let padded = length.saturating_add(padding);
            let overhang = span(1, taps[axis], stride, dilation).saturating_sub(padded);
            let is_left_to_op = overhang == 0 || (ceil && overhang < stride);
            if is_left_to_op || length == 0 || overhang / 2 >= stride {
                continue;
            }
            settings.after[axis] += overhang;
            share_inside *= padded.div_ceil(dilation) as f64 / taps[axis] as f64;
            if overhang >= stride {
                empty_axes.push(axis as isize + 2);
            }
        }
        Ok(Self {
            taps,
            window: settings.into_window().ceil(ceil),
            share_inside,
            empty_axes,
        })
    }

    pub(super) fn apply(&self, x: &Tensor, pooling: Pooling) -> Result<Tensor> {
        let mut pooled = x.pool(pooling, &self.taps[..], &self.window)?;
        for &axis in &self.empty_axes {
            pooled = pooled.slice(axis, ..0)?;
        }
        Ok(pooled)
    }
}

fn average_pool(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let pool = PoolWindow::of(node)?;
    if !node.flag("count_include_pad")?.unwrap_or(false) {
        return pool.apply(x, Pooling::Average);
    }
    let averages = pool.apply(x, Pooling::AverageWithPadding)?;
    // Before opset 19, ONNX Runtime counts the taps that overhang too.
    if node.opset() >= 19 && pool.share_inside < 1.0 {
        averages.div(pool.share_inside)
    } else {
        Ok(averages)
    }
}

fn lp_pool(node: &OnnxNode) -> Result<Tensor> {
    let pool = PoolWindow::of(node)?;
    lp_norm(node, |powers| pool.apply(powers, Pooling::Sum))
}

fn global_lp_pool(node: &OnnxNode) -> Result<Tensor> {
    let spatial: Vec<_> = (2..node.input(0)?.rank() as isize).collect();
    lp_norm(node, |powers| {
        powers.reduce(Reduction::Sum, &spatial[..], true)
    })
}

fn lp_norm(node: &OnnxNode, sum: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    in_wide_floats(node.input(0)?, |x| match node.int("p")?.unwrap_or(2) {
        p @ ..1 => bail!(Invalid, "p = {p} is not positive"),
        1 => sum(&x.abs()?),
        2 => sum(&x.mul(x)?)?.sqrt(),
        p => sum(&x.abs()?.pow(p)?)?.pow(1.0 / p as f64),
    })
}

/// The indices count through the whole tensor. The storage order concerns only the spatial axes.
fn max_pool(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let pool = PoolWindow::of(node)?;
    let by_columns = node.flag("storage_order")?.unwrap_or(false);
    let greatest = pool.apply(x, Pooling::Max)?;
    if node.output_count() < 2 {
        return Ok(vec![greatest]);
    }
    let (planes, lengths) = x.shape().split_at(2);
    let pixels = pool.apply(x, Pooling::ArgMax)?;
    let pixels = if by_columns {
        column_major(&pixels, lengths)?
    } else {
        pixels
    };
    let plane_size: usize = lengths.iter().product();
    let plane_starts = positions(x, planes.iter().product(), DType::I64)?
        .mul(plane_size as i64)?
        .reshape([planes, &vec![1; lengths.len()]].concat())?;
    Ok(vec![greatest, pixels.add(plane_starts)?])
}

/// Renumbers row-major positions so that the first axis changes fastest.
fn column_major(pixels: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    let mut rest = pixels.clone();
    let mut renumbered = pixels.mul(0)?;
    for length in lengths.iter().rev().map(|&length| length as i64) {
        renumbered = renumbered.mul(length)?.add(rest.rem(length)?)?;
        rest = rest.div(length)?;
    }
    Ok(renumbered)
}

/// The indices count through the whole result, as those of `MaxPool` count through its input. Without
/// `output_shape`, the result is the smallest input that pools to the shape of `x`.
fn max_unpool(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let indices = node.input(1)?;
    let mut shape = unpooled_shape(node)?;
    ensure!(
        x.shape() == indices.shape(),
        "{} and its indices {} differ in shape",
        x.ty(),
        indices.ty()
    );
    if let Some(given) = node.optional_input_ints(2)? {
        let given = sizes("output_shape", &given)?;
        ensure!(
            given.len() == shape.len() && given[..2] == shape[..2],
            "output_shape is {given:?}, but must have the rank, the batch and the channels of {}",
            x.ty()
        );
        shape = given;
    }
    let zeros = filled(x, 0, x.dtype(), &shape[..])?;
    zeros
        .reshape([zeros.shape().elements()])?
        .scatter(indices, x, 0, None)?
        .reshape(shape)
}

fn unpooled_shape(node: &OnnxNode) -> Result<Vec<usize>> {
    let x = node.input(0)?;
    let taps = kernel_shape(node)?;
    let lengths = lengths(node, &taps)?;
    let axes = taps.len();
    let strides = setting(node, "strides", axes, 1)?;
    let pads = setting(node, "pads", 2 * axes, 0)?;
    let mut shape = x.shape()[..2].to_vec();
    for axis in 0..axes {
        let padded = span(lengths[axis], taps[axis], strides[axis], 1);
        ensure!(
            pads[axis] + pads[axes + axis] <= padded,
            "the pads {pads:?} are more than the result has"
        );
        shape.push(padded - pads[axis] - pads[axes + axis]);
    }
    Ok(shape)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        const ROW: &str = "f32[1,1,4] 1 2 3 4";
        const PLANES: &str = "i8[1,2,2,3] 1 7 7 4 5 6 -9 -8 -7 -6 -5 -4";
        assert_results(&[
            (
                "MaxPool-12 kernel_shape=[5] strides=[2]",
                ROW,
                "f32[1,1,1] 4",
            ),
            ("MaxPool-12 kernel_shape=[5]", ROW, "f32[1,1,0]"),
            (
                "AveragePool-11 kernel_shape=[5] strides=[5] count_include_pad=1",
                ROW,
                "f32[1,1,1] 2",
            ),
            (
                "AveragePool-19 kernel_shape=[8] strides=[5] count_include_pad=1",
                ROW,
                "f32[1,1,1] 2.5",
            ),
            (
                "MaxPool-12 kernel_shape=[3] auto_pad=VALID pads=[1,1]",
                ROW,
                "f32[1,1,2] 3 4",
            ),
            (
                "MaxPool-12 kernel_shape=[2] auto_pad=SAME_UPPER pads=[1,1]",
                ROW,
                "f32[1,1,4] 2 3 4 4",
            ),
            (
                "MaxPool-12 kernel_shape=[3] strides=[2] ceil_mode=1",
                ROW,
                "f32[1,1,2] 3 4",
            ),
            // A stride past the window would need negative padding, so there is none.
            (
                "MaxPool-12 kernel_shape=[1] strides=[4] auto_pad=SAME_LOWER",
                ROW,
                "f32[1,1,1] 1",
            ),
            (
                "MaxPool-12 kernel_shape=[5] strides=[2] ceil_mode=1",
                ROW,
                "f32[1,1,1] 4",
            ),
            (
                "MaxPool-12 kernel_shape=[2] dilations=[2] auto_pad=VALID",
                ROW,
                "f32[1,1,2] 3 4",
            ),
            (
                "MaxPool-12 kernel_shape=[2,3]",
                PLANES,
                "i8[1,2,1,1] 7 -4, i64[1,2,1,1] 1 11",
            ),
            (
                "MaxPool-12 kernel_shape=[2,3] storage_order=1",
                PLANES,
                "i8[1,2,1,1] 7 -4, i64[1,2,1,1] 2 11",
            ),
            (
                "AveragePool-11 kernel_shape=[2] strides=[3] pads=[1,0]",
                ROW,
                "f32[1,1,2] 1 3.5",
            ),
            (
                "AveragePool-11 kernel_shape=[2] strides=[3] pads=[1,0] count_include_pad=1",
                ROW,
                "f32[1,1,2] 0.5 3.5",
            ),
            (
                "LpPool-18 kernel_shape=[3] strides=[2] ceil_mode=1",
                ROW,
                "f32[1,1,2] 3.741657 5",
            ),
            (
                "LpPool-11 kernel_shape=[2] p=1",
                "f32[1,1,2] -1 2",
                "f32[1,1,1] 3",
            ),
            (
                "GlobalLpPool-7 p=3",
                "f16[1,1,3] 300 -400 500",
                "f16[1,1,1] 600",
            ),
            (
                "MaxUnpool-9 kernel_shape=[2] strides=[2] pads=[1,0]",
                "f32[1,1,2] 5 6, i64[1,1,2] 0 2",
                "f32[1,1,3] 5 0 6",
            ),
            (
                "MaxUnpool-11 kernel_shape=[2] strides=[2]",
                "f32[1,2,1] 5 6, i64[1,2,1] 1 3, i64[3] 1 2 3",
                "f32[1,2,3] 0 5 0 6 0 0",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "MaxPool-12 kernel_shape=[1,1]",
                "f32[1,1,1] 1",
                "not [batch, channels] and 2 spatial axes",
            ),
            (
                "GlobalLpPool-7 p=0",
                "f32[1,1,1] 1",
                "p = 0 is not positive",
            ),
            (
                "MaxUnpool-11 kernel_shape=[2]",
                "f32[1,1,1] 1, i64[1,1,1] 2",
                "index 2 is out of range",
            ),
            (
                "MaxUnpool-11 kernel_shape=[2]",
                "f32[1,1,1] 1, i64[1,1,1] 0, i64[3] 1 2 2",
                "the batch and the channels of f32[1, 1, 1]",
            ),
        ]);
    }
}
