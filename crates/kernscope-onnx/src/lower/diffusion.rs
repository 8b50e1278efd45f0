//! The operators that ONNX Runtime's optimiser writes into diffusion models.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, ensure};

use super::LoweringFn::{Many, One};
use super::activation::swish;
use super::channels_last::{to_channels_first, to_channels_last};
use super::checks::{count, dims, same_type, shaped, switch};
use super::fused::per_feature;
use super::gates::halves;
use super::matmul::add_bias;
use super::node::required;
use super::normalisation::epsilon;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("com.microsoft::BiasAdd", One(bias_add)),
    ("com.microsoft::BiasSplitGelu", One(bias_split_gelu)),
    (
        "com.microsoft::GroupNorm",
        One(|node| group_norm(node, node.input(0)?)),
    ),
    ("com.microsoft::SkipGroupNorm", Many(skip_group_norm)),
];

fn bias_add(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let bias = per_feature("the bias", node.input(1)?, x)?;
    let skip = shaped("the skip", node.input(2)?, x.shape())?;
    in_wide_floats(x, |x| add_bias(&add_bias(x, Some(bias))?, Some(skip)))
}

/// The first half of the last axis, times the GELU of the second.
fn bias_split_gelu(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let wide = x.dtype().arithmetic();
    let bias = per_feature("the bias", node.input(1)?, x)?;
    // The halves are taken first, as views, so that all the rest is one kernel.
    let [linear, gate] = halves(x)?;
    let [linear_bias, gate_bias] = halves(bias)?;
    let linear = add_bias(&linear.cast(wide)?, Some(&linear_bias))?;
    let gate = add_bias(&gate.cast(wide)?, Some(&gate_bias))?;
    linear.mul(gate.gelu()?)?.cast(x.dtype())
}

fn has_channels_last(node: &OnnxNode) -> Result<bool> {
    Ok(node.flag("channels_last")?.unwrap_or(true))
}

/// The group norm of `x`, and then perhaps SiLU. Gamma and beta may be wider than `x`.
fn group_norm(node: &OnnxNode, x: &Tensor) -> Result<Tensor> {
    let channels_last = has_channels_last(node)?;
    let images = if channels_last {
        to_channels_first(x)?
    } else {
        x.clone()
    };
    let [batch, channels, height, width] = dims("the input", &images)?;
    let groups = count(node, "groups")?;
    ensure!(
        channels.is_multiple_of(groups),
        "groups = {groups} does not divide the {channels} channels of {}",
        x.ty()
    );
    let has_silu = required("activation", switch(node, "activation")?)?;
    let per_channel = |name: &str, index: usize| {
        let values = shaped(name, node.input(index)?, &[channels])?;
        values
            .cast(x.dtype().arithmetic())?
            .reshape([channels, 1, 1])
    };
    let normalised = images
        .reshape([batch, groups, channels / groups * height * width])?
        .layer_norm(2, None, None, epsilon(node)?)?
        .reshape(images.shape())?;
    let y = in_wide_floats(&normalised, |normalised| {
        let scaled = normalised.mul(per_channel("gamma", 1)?)?;
        let shifted = scaled.add(per_channel("beta", 2)?)?;
        if has_silu {
            swish(&shifted, 1.0)
        } else {
            Ok(shifted)
        }
    })?;
    if channels_last {
        to_channels_last(&y)
    } else {
        Ok(y)
    }
}

/// The norm of the input plus a skip and a bias, and that sum. The skip may have one pixel for each image.
fn skip_group_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    dims::<4>("the input", x)?;
    let channel_axis = if has_channels_last(node)? { 3 } else { 1 };
    let channels = x.shape()[channel_axis];
    let per_channel = |values: &Tensor, images: usize| {
        let mut shape = [images, 1, 1, 1];
        shape[channel_axis] = channels;
        values.reshape(shape)
    };
    let mut skip = same_type("the skip", node.input(3)?, x)?.clone();
    if skip.rank() == 2 {
        let batch = x.shape()[0];
        skip = per_channel(shaped("the skip", &skip, &[batch, channels])?, batch)?;
    }
    let bias = node
        .optional_input(4)
        .map(|bias| per_channel(shaped("the bias", bias, &[channels])?, 1))
        .transpose()?;
    let sum = in_wide_floats(x, |x| {
        let with_skip = add_bias(x, Some(&skip)).map_err(|error| error.at("the skip"))?;
        add_bias(&with_skip, bias.as_ref())
    })?;
    Ok(vec![group_norm(node, &sum)?, sum])
}
