//! The operators that ONNX Runtime's optimiser puts in place of a few standard ones.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result};

use super::Lowering::{Many, One};
use super::activation::{swish, tanh_gelu};
use super::checks::{dims, shaped};
use super::named_activation::Activation;
use super::node::required;
use super::normalisation::{epsilon, mean_and_inverse_deviation, rms_norm};
use super::positions::filled;
use super::product::{gemm, plus};
use super::window::convolve;
use super::{Node, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("SimplifiedLayerNormalization", Many(simplified_norm)),
    (
        "com.microsoft::BiasGelu",
        One(|node| biased(node, Tensor::gelu)),
    ),
    (
        "com.microsoft::EmbedLayerNormalization",
        Many(embed_layer_norm),
    ),
    (
        "com.microsoft::FastGelu",
        One(|node| biased(node, tanh_gelu)),
    ),
    ("com.microsoft::FusedConv", One(fused_conv)),
    ("com.microsoft::FusedGemm", One(fused_gemm)),
    ("com.microsoft::Gelu", One(|node| node.input(0)?.gelu())),
    (
        "com.microsoft::QuickGelu",
        One(|node| swish(node.input(0)?, node.float("alpha")?.unwrap_or(1.702))),
    ),
    (
        "com.microsoft::SimplifiedLayerNormalization",
        Many(simplified_norm),
    ),
    (
        "com.microsoft::SkipLayerNormalization",
        Many(skip_layer_norm),
    ),
    (
        "com.microsoft::SkipSimplifiedLayerNormalization",
        Many(skip_simplified_norm),
    ),
];

fn biased(node: &Node, activation: fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    in_wide_floats(node.input(0)?, |x| {
        activation(&plus(x, node.optional_input(1))?)
    })
}

fn fused_gemm(node: &Node) -> Result<Tensor> {
    let second = node
        .float("activation_beta")?
        .or(node.float("activation_gamma")?);
    let factors = [node.float("activation_alpha")?, second];
    let name = required("activation", node.text("activation")?)?;
    Activation::new(name, |index| factors[index])?.apply(&gemm(node)?)
}

fn fused_conv(node: &Node) -> Result<Tensor> {
    let y = convolve(node, node.input(0)?, node.input(1)?, node.optional_input(2))?;
    let y = plus(&y, node.optional_input(3))?;
    let Some(name) = node.text("activation")? else {
        return Ok(y);
    };
    let factors = node.floats("activation_params")?.unwrap_or_default();
    Activation::new(name, |index| factors.get(index).copied())?.apply(&y)
}

fn simplified_norm(node: &Node) -> Result<Vec<Tensor>> {
    let axis = node.axis()?.unwrap_or(-1);
    Ok(vec![
        rms_norm(node)?,
        inverse_root_mean_square(node.input(0)?, axis, epsilon(node)?)?,
    ])
}

fn inverse_root_mean_square(x: &Tensor, first_axis: isize, epsilon: f64) -> Result<Tensor> {
    let axes: Vec<_> = (x.shape().axis(first_axis)? as isize..x.rank() as isize).collect();
    let x = x.cast(DType::F32)?;
    1.0 / x
        .mul(&x)?
        .reduce(Reduction::Mean, &axes[..], true)?
        .add(epsilon)?
        .sqrt()?
}

fn small_epsilon(node: &Node) -> Result<f64> {
    Ok(node.float("epsilon")?.unwrap_or(1e-12).into())
}

/// The input, the skip and the bias. Their sum stays wide, since only its norm has to fit a 16-bit float.
fn skip_sum(node: &Node, bias: usize) -> Result<Tensor> {
    let x = node.input(0)?;
    plus(
        &plus(&x.cast(x.dtype().arithmetic())?, Some(node.input(1)?))?,
        node.optional_input(bias),
    )
}

fn scale_and_shift(x: &Tensor, scale: &Tensor, shift: Option<&Tensor>) -> Result<Tensor> {
    let scale = shaped("gamma", scale, &x.shape()[x.rank() - 1..])?;
    plus(&x.mul(scale.cast(x.dtype())?)?, shift)?.cast(scale.dtype())
}

fn skip_layer_norm(node: &Node) -> Result<Vec<Tensor>> {
    let sum = skip_sum(node, 4)?;
    let epsilon = small_epsilon(node)?;
    let y = scale_and_shift(
        &sum.layer_norm(-1, None, None, epsilon)?,
        node.input(2)?,
        node.optional_input(3),
    )?;
    let [mean, inverse] = mean_and_inverse_deviation(&sum, -1, epsilon)?;
    Ok(vec![y, mean, inverse, sum.cast(node.input(0)?.dtype())?])
}

fn skip_simplified_norm(node: &Node) -> Result<Vec<Tensor>> {
    let sum = skip_sum(node, 3)?;
    let epsilon = small_epsilon(node)?;
    let y = scale_and_shift(&sum.rms_norm(-1, None, epsilon)?, node.input(2)?, None)?;
    let inverse = inverse_root_mean_square(&sum, -1, epsilon)?;
    let mean = filled(&sum, 0, DType::F32, inverse.shape())?;
    Ok(vec![y, mean, inverse, sum.cast(node.input(0)?.dtype())?])
}

/// Gives the norm, the number of words that the mask keeps in each sequence, and the sum before the norm.
fn embed_layer_norm(node: &Node) -> Result<Vec<Tensor>> {
    // It only declares the type of the second output.
    node.disregard(&["mask_index_type"]);
    let ids = node.input(0)?;
    let words = node.input(2)?;
    let places = node.input(3)?;
    let [batch, length] = dims("input_ids", ids)?;
    let places = match node.optional_input(8) {
        Some(positions) => places.gather(positions, 0)?,
        None => places.slice(0, ..length)?,
    };
    let segments = node
        .optional_input(1)
        .map(|ids| node.input(4)?.gather(ids, 0))
        .transpose()?;
    let sum = words.gather(ids, 0)?.cast(words.dtype().arithmetic())?;
    let sum = plus(&plus(&sum, Some(&places))?, segments.as_ref())?;
    let normalised = sum.layer_norm(-1, None, None, small_epsilon(node)?)?;
    let y = scale_and_shift(&normalised, node.input(5)?, Some(node.input(6)?))?;
    let kept = match node.optional_input(7) {
        Some(mask) => shaped("mask", mask, &[batch, length])?
            .eq(1)?
            .cast(DType::I32)?
            .sum(1)?,
        None => filled(ids, 0, DType::I32, [batch])?,
    };
    Ok(vec![y, kept, sum.cast(words.dtype())?])
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "com.microsoft::SkipLayerNormalization-17",
                "f32[1,2] 0 3, f32[1,2] 1 2, f32[2] 2 3",
                "f32[1,2] -2 3, f32[1,1] 3, f32[1,1] 0.5",
            ),
            (
                "com.microsoft::SimplifiedLayerNormalization-17 epsilon=0.0",
                "f32[2] -2 2, f16[2] 1 3",
                "f16[2] -1 3, f32[1] 0.5",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "com.microsoft::BiasGelu-17",
                "f32[1] 1, f32[2] 1 2",
                "[2] does not broadcast to [1]",
            ),
            (
                "com.microsoft::FusedGemm-17 activation=Sine",
                "f32[1,1] 1, f32[1,1] 1",
                "'Sine' is not supported",
            ),
        ]);
    }
}
