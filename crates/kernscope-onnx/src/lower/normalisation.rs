//! The normalising layers.

use kernscope_graph::{Pooling, Reduction, Tensor, Window};
use kernscope_tensor::{DType, Layout, Result, bail, ensure};

use super::LoweringFn::{Many, One};
use super::node::required;
use super::reduction::axes_to_reduce;
use super::{OnnxNode, Table, in_wide_floats};
use crate::tensor::dtype;

pub(super) const OPERATORS: Table = &[
    ("BatchNormalization", Many(batch_norm)),
    ("GroupNormalization", One(group_norm)),
    ("InstanceNormalization", One(instance_norm)),
    ("LRN", One(local_response_norm)),
    ("LayerNormalization", Many(layer_norm)),
    ("LpNormalization", One(lp_norm)),
    ("MeanVarianceNormalization", One(mean_variance_norm)),
    ("RMSNormalization", One(rms_norm)),
];

/// The type that a node asks for its statistics. They are computed in wide floats, which must be no coarser.
fn stash_type(node: &OnnxNode) -> Result<DType> {
    let stash = node
        .int("stash_type")?
        .filter(|&code| code != 0)
        .map_or(Ok(DType::F32), dtype)?;
    let x = node.input(0)?;
    if !stash.is_float() || stash.size() > x.dtype().arithmetic().size() {
        bail!(
            Unsupported,
            "statistics in {stash} are not supported for {}",
            x.ty()
        );
    }
    Ok(stash)
}

pub(super) fn epsilon(node: &OnnxNode) -> Result<f64> {
    Ok(node.float("epsilon")?.unwrap_or(1e-5).into())
}

/// An input with one value for each channel of `x`, in the type of `x` and shaped to broadcast against it.
fn per_channel(node: &OnnxNode, index: usize, x: &Tensor) -> Result<Tensor> {
    let values = node.input(index)?;
    let channels = x.shape().get(1).copied().unwrap_or(1);
    let suits = *values.shape() == [channels];
    ensure!(
        suits,
        "input {index} is {}, not one value per channel of {}",
        values.ty(),
        x.ty()
    );
    values
        .cast(x.dtype())?
        .reshape([vec![channels], vec![1; x.rank().saturating_sub(2)]].concat())
}

/// The statistics fold into one factor and one shift, which a convolution can take as its epilogue.
fn batch_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let input = node.input(0)?;
    let x = input.cast(input.dtype().arithmetic())?;
    // Before opset 9, each position of a channel could have statistics of its own.
    let is_per_channel = node.flag("spatial")?.unwrap_or(true);
    let parameter = |index| {
        if is_per_channel {
            return per_channel(node, index, &x);
        }
        let sample_shape = x.shape().get(1..).unwrap_or_default();
        node.input(index)?.cast(x.dtype())?.reshape(sample_shape)
    };
    let scale = parameter(1)?;
    let bias = parameter(2)?;
    let running_mean = parameter(3)?;
    let running_variance = parameter(4)?;
    let normalised = |mean: &Tensor, variance: &Tensor| {
        let factor = scale.div(variance.add(epsilon(node)?)?.sqrt()?)?;
        let shift = bias.sub(mean.mul(&factor)?)?;
        x.mul(factor)?.add(shift)?.cast(input.dtype())
    };
    let momentum = node.float("momentum")?.unwrap_or(0.9);
    let asks_for_statistics = node.opset() < 14 && node.output_count() > 1;
    if !node.flag("training_mode")?.unwrap_or(asks_for_statistics) {
        return Ok(vec![normalised(&running_mean, &running_variance)?]);
    }

    let mut axes = vec![0];
    if is_per_channel {
        axes.extend(2..x.rank() as isize);
    }
    let [mean, variance] = moments(&x, &axes)?;
    let updated = |index: usize, old: &Tensor, new: &Tensor| {
        let given = node.input(index)?;
        let average = old.mul(momentum)?.add(new.mul(1.0 - momentum)?)?;
        average.cast(given.dtype())?.reshape(given.shape())
    };
    Ok(vec![
        normalised(&mean, &variance)?,
        updated(3, &running_mean, &mean)?,
        updated(4, &running_variance, &variance)?,
    ])
}

/// The mean and the variance over some axes, which stay with size one.
fn moments(x: &Tensor, axes: &[isize]) -> Result<[Tensor; 2]> {
    let mean = x.reduce(Reduction::Mean, axes, true)?;
    let deviation = x.sub(&mean)?;
    let variance = deviation
        .mul(&deviation)?
        .reduce(Reduction::Mean, axes, true)?;
    Ok([mean, variance])
}

/// Before opset 21, the scale and the bias have one value for each group and not for each channel.
fn group_norm(node: &OnnxNode) -> Result<Tensor> {
    stash_type(node)?;
    let x = node.input(0)?;
    let groups = required("num_groups", node.int("num_groups")?)?;
    let [batch, channels, positions] = around_channels(x)?;
    let divides = groups > 0 && channels.is_multiple_of(groups as usize);
    ensure!(
        divides,
        "num_groups = {groups} does not divide the channels of {}",
        x.ty()
    );
    let groups = groups as usize;
    let members = channels / groups;
    let parameter = |index: usize| {
        let values = node.input(index)?;
        let per_group = if node.opset() < 21 { 1 } else { members };
        let count = groups * per_group;
        ensure!(
            *values.shape() == [count],
            "input {index} is {}, but must be {count} values",
            values.ty()
        );
        values.reshape([groups, per_group, 1])
    };
    let scale = parameter(1)?;
    let bias = parameter(2)?;
    x.reshape([batch, groups, members, positions])?
        .layer_norm(2, Some(&scale), Some(&bias), epsilon(node)?)?
        .reshape(x.shape())
}

/// The sizes of the batch, of the channels, and of all later axes together.
fn around_channels(x: &Tensor) -> Result<[usize; 3]> {
    let [batch, channels, rest @ ..] = &x.shape()[..] else {
        bail!(Invalid, "{} is not [batch, channels, ...]", x.ty());
    };
    Ok([*batch, *channels, rest.iter().product()])
}

/// The mean square of neighbouring channels is a pooling, once the channels are a spatial axis.
fn local_response_norm(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let size = required("size", node.int("size")?)?;
    ensure!(size > 0, "size is {size}, but must be positive");
    let [batch, channels, positions] = around_channels(x)?;
    let size = size as usize;
    let alpha = node.float("alpha")?.unwrap_or(1e-4);
    let bias = node.float("bias")?.unwrap_or(1.0);
    let beta = node.float("beta")?.unwrap_or(0.75);
    if x.shape().elements() == 0 {
        return Ok(x.clone());
    }
    let window = Window::new().uneven_padding([(size - 1) / 2, 0], [size / 2, 0]);
    in_wide_floats(x, |x| {
        let squares = x.mul(x)?.reshape([batch, 1, channels, positions])?;
        let means = squares
            .pool(Pooling::AverageWithPadding, [size, 1], &window)?
            .reshape(x.shape())?;
        x.mul(means.mul(alpha)?.add(bias)?.pow(-beta)?)
    })
}

/// A vector of zeros stays as it is.
fn lp_norm(node: &OnnxNode) -> Result<Tensor> {
    let axis = node.axis()?.unwrap_or(-1);
    in_wide_floats(node.input(0)?, |x| {
        let norm = match node.int("p")?.unwrap_or(2) {
            1 => x.abs()?.reduce(Reduction::Sum, axis, true)?,
            2 => x.mul(x)?.reduce(Reduction::Sum, axis, true)?.sqrt()?,
            other => bail!(Invalid, "p is {other}, but must be 1 or 2"),
        };
        norm.eq(0.0)?.select(0.0, x.div(&norm)?)
    })
}

/// Before opset 9 it was experimental, and had flags in place of axes.
fn mean_variance_norm(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let mut default_axes: &[i64] = &[0, 2, 3];
    let mut divides = true;
    if node.opset() < 9 {
        if node.flag("across_channels")?.unwrap_or(false) {
            default_axes = &[];
        }
        divides = node.flag("normalize_variance")?.unwrap_or(true);
    }
    let axes = match node.ints("axes")?.unwrap_or(default_axes) {
        [] => (0..x.rank() as isize).collect(),
        named => axes_to_reduce(named, x)?,
    };
    let epsilon = node.float("epsilon")?.unwrap_or(1e-9);
    in_wide_floats(x, |x| {
        let [mean, variance] = moments(x, &axes)?;
        let centred = x.sub(mean)?;
        if divides {
            centred.div(variance.sqrt()?.add(epsilon)?)
        } else {
            Ok(centred)
        }
    })
}

fn instance_norm(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let scale = per_channel(node, 1, x)?;
    let bias = per_channel(node, 2, x)?;
    x.layer_norm(2, Some(&scale), Some(&bias), epsilon(node)?)
}

fn layer_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let axis = node.axis()?.unwrap_or(-1);
    let epsilon = epsilon(node)?;
    let stash = stash_type(node)?;
    let mut outputs =
        vec![x.layer_norm(axis, Some(node.input(1)?), node.optional_input(2), epsilon)?];
    if node.output_count() > 1 {
        let wide = x.cast(x.dtype().arithmetic())?;
        for statistic in mean_and_inverse_deviation(&wide, axis, epsilon)? {
            outputs.push(statistic.cast(stash)?);
        }
    }
    Ok(outputs)
}

pub(super) fn mean_and_inverse_deviation(
    x: &Tensor,
    first_axis: isize,
    epsilon: f64,
) -> Result<[Tensor; 2]> {
    let axes: Vec<_> = (x.shape().axis(first_axis)? as isize..x.rank() as isize).collect();
    let [mean, variance] = moments(x, &axes)?;
    Ok([mean, (1.0 / variance.add(epsilon)?.sqrt()?)?])
}

/// The result has the type of the scale, which may differ from the input's.
pub(super) fn rms_norm(node: &OnnxNode) -> Result<Tensor> {
    stash_type(node)?;
    let x = node.input(0)?;
    let scale = node.input(1)?;
    Layout::contiguous(scale.shape())
        .broadcast(x.shape())
        .map_err(|error| error.at("the scale"))?;
    x.rms_norm(node.axis()?.unwrap_or(-1), None, epsilon(node)?)?
        .cast(scale.dtype())?
        .mul(scale)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "MeanVarianceNormalization-1 across_channels=1 normalize_variance=0",
                "f32[1,2,1,1] 1 5",
                "f32[1,2,1,1] -2 2",
            ),
            (
                "BatchNormalization-15 epsilon=0.0 momentum=0.9",
                "f16[1,2,1] 3 10, f32[2] 2 1, f32[2] 0 5, f32[2] 1 4, f32[2] 4 9",
                "f16[1,2,1] 2 7",
            ),
            (
                "BatchNormalization-7 epsilon=0.0 spatial=0",
                "f32[1,1,2] 3 10, f32[1,2] 2 1, f32[1,2] 0 5, f32[1,2] 1 4, f32[1,2] 4 9",
                "f32[1,1,2] 2 7",
            ),
            (
                "BatchNormalization-9 epsilon=0.0 momentum=0.5",
                "f32[2,1] 1 5, f32[1] 2, f32[1] 1, f32[1] 1, f32[1] 10",
                "f32[2,1] -1 3, f32[1] 2, f32[1] 7",
            ),
            (
                "GroupNormalization-18 num_groups=2 epsilon=0.0",
                "f32[1,4] 1 5 4 2, f32[2] 2 3, f32[2] 0 1",
                "f32[1,4] -2 2 4 -2",
            ),
            (
                "LRN-13 size=2 alpha=2.0 beta=0.5 bias=0.0",
                "f32[1,2,1] 3 4",
                "f32[1,2,1] 0.6 1",
            ),
            (
                "LpNormalization-7 p=1",
                "f32[2,2] -1 3 0 0",
                "f32[2,2] -0.25 0.75 0 0",
            ),
            ("LpNormalization-22", "f16[2] 0 1000", "f16[2] 0 1"),
            (
                "MeanVarianceNormalization-9 axes=[-1]",
                "f32[2] 10001 10005",
                "f32[2] -1 1",
            ),
            (
                "InstanceNormalization-7 epsilon=0.0",
                "f32[1,1,2] 1 5, f32[1] 2, f32[1] 1",
                "f32[1,1,2] -1 3",
            ),
            (
                "LayerNormalization-17 epsilon=0.0",
                "f32[1,2] 1 5, f32[2] 2 3, f32[2] 0 1",
                "f32[1,2] -2 4, f32[1,1] 3, f32[1,1] 0.5",
            ),
            (
                "LayerNormalization-17 epsilon=0.0 stash_type=11",
                "f64[2] 1 5, f64[2] 2 3",
                "f64[2] -2 3, f64[1] 3",
            ),
            (
                "RMSNormalization-23 epsilon=0.0",
                "f32[2] -2 2, f16[2] 1 3",
                "f16[2] -1 3",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "GroupNormalization-21 num_groups=2",
                "f32[1,3] 1 2 3",
                "does not divide the channels",
            ),
            (
                "GroupNormalization-21 num_groups=1",
                "f32[1,2] 1 2, f32[1] 1",
                "but must be 2 values",
            ),
            (
                "LpNormalization-22 p=3",
                "f32[1] 1",
                "p is 3, but must be 1 or 2",
            ),
            (
                "InstanceNormalization-7",
                "f32[1,1,1] 1, f32[2] 1 2",
                "not one value per channel",
            ),
            (
                "LayerNormalization-17 stash_type=11",
                "f32[1] 1, f32[1] 1",
                "statistics in f64 are not supported",
            ),
        ]);
    }
}
