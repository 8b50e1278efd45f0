//! The operators that ONNX Runtime's optimiser puts in place of a few standard ones.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, ensure};

use super::LoweringFn::{Many, One};
use super::activation::{swish, tanh_gelu};
use super::checks::{as_unsigned_indices, dims, shaped};
use super::convolution::convolve;
use super::matmul::{add_bias, gemm};
use super::named_activation::Activation;
use super::node::required;
use super::normalisation::{epsilon, mean_and_inverse_deviation, rms_norm};
use super::positions::filled;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("SimplifiedLayerNormalization", Many(simplified_norm)),
    (
        "com.microsoft::BiasGelu",
        One(|node| biased(node, Tensor::gelu)),
    ),
    ("com.microsoft::BiasSoftmax", One(bias_softmax)),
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
    ("com.microsoft::GemmFastGelu", One(gemm_fast_gelu)),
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

/// An activation of the input plus a bias, if there is one, along its last axis.
fn biased(node: &OnnxNode, activation: fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = node.input(0)?;
    let bias = optional_per_feature(node, 1, "the bias", x)?;
    in_wide_floats(x, |x| activation(&add_bias(x, bias)?))
}

/// Returns `values` if it has one value for each entry of the last axis of `x`.
pub(super) fn per_feature<'t>(name: &str, values: &'t Tensor, x: &Tensor) -> Result<&'t Tensor> {
    let last_axis = x.shape().axis(-1)?;
    shaped(name, values, &x.shape()[last_axis..])
}

fn optional_per_feature<'a>(
    node: &OnnxNode<'a>,
    index: usize,
    name: &str,
    x: &Tensor,
) -> Result<Option<&'a Tensor>> {
    match node.optional_input(index) {
        Some(values) => per_feature(name, values, x).map(Some),
        None => Ok(None),
    }
}

fn gemm_fast_gelu(node: &OnnxNode) -> Result<Tensor> {
    let product = node.input(0)?.matmul(node.input(1)?)?;
    let bias = optional_per_feature(node, 2, "the bias", &product)?;
    in_wide_floats(&product, |x| tanh_gelu(&add_bias(x, bias)?))
}

/// The softmax over all axes from `axis` on. Each row of the bias serves neighbouring rows if `is_inner_broadcast`
/// is set, and otherwise the rows take those of the bias in turn.
fn bias_softmax(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let bias = node.input(1)?;
    let axis = x.shape().axis(node.axis()?.unwrap_or(1))?;
    let length: usize = x.shape()[axis..].iter().product();
    let bias_rows = bias.shape().elements() / length.max(1);
    let repeats = x.shape().elements() / bias.shape().elements().max(1);
    ensure!(
        repeats * bias_rows * length == x.shape().elements(),
        "the bias {} does not suit {}",
        bias.ty(),
        x.ty()
    );
    let (shape, bias_shape) = if required("is_inner_broadcast", node.flag("is_inner_broadcast")?)? {
        ([bias_rows, repeats, length], [bias_rows, 1, length])
    } else {
        ([repeats, bias_rows, length], [1, bias_rows, length])
    };
    let rows = in_wide_floats(&x.reshape(shape)?, |rows| {
        add_bias(rows, Some(&bias.reshape(bias_shape)?))?.softmax(2)
    })?;
    rows.reshape(x.shape())
}

fn fused_gemm(node: &OnnxNode) -> Result<Tensor> {
    let name = required("activation", node.text("activation")?)?;
    let alpha = node.float("activation_alpha")?;
    let beta = node.float("activation_beta")?;
    let gamma = node.float("activation_gamma")?;
    let factors = [alpha, if name == "Selu" { gamma } else { beta }];
    Activation::new(name, |index| factors[index])?.apply(&gemm(node)?)
}

/// A convolution, plus a residual of the result's shape, and then an activation.
fn fused_conv(node: &OnnxNode) -> Result<Tensor> {
    let mut y = convolve(node, node.input(0)?, node.input(1)?, node.optional_input(2))?;
    if let Some(residual) = node.optional_input(3) {
        y = y.add(shaped("Z", residual, y.shape())?)?;
    }
    let factors = node.floats("activation_params")?.unwrap_or_default();
    match node.text("activation")? {
        Some(name) => Activation::new(name, |index| factors.get(index).copied())?.apply(&y),
        None => Ok(y),
    }
}

fn simplified_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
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

/// These operators have a smaller default than the standard norms.
fn small_epsilon(node: &OnnxNode) -> Result<f64> {
    Ok(node.float("epsilon")?.unwrap_or(1e-12).into())
}

/// The input, the skip and the bias. Their sum stays wide, since only its norm has to fit a 16-bit float.
fn skip_sum(node: &OnnxNode, bias_index: usize) -> Result<Tensor> {
    let x = node.input(0)?;
    let bias = optional_per_feature(node, bias_index, "the bias", x)?;
    let wide = x.cast(x.dtype().arithmetic())?;
    let with_skip = add_bias(&wide, Some(node.input(1)?)).map_err(|error| error.at("the skip"))?;
    add_bias(&with_skip, bias)
}

/// `x × gamma + beta`, in the type of `gamma`.
fn scale_and_shift(x: &Tensor, gamma: &Tensor, beta: Option<&Tensor>) -> Result<Tensor> {
    per_feature("gamma", gamma, x)?;
    if let Some(beta) = beta {
        per_feature("beta", beta, x)?;
    }
    add_bias(&x.mul(gamma.cast(x.dtype())?)?, beta)?.cast(gamma.dtype())
}

fn skip_layer_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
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

fn skip_simplified_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let sum = skip_sum(node, 3)?;
    let epsilon = small_epsilon(node)?;
    let y = scale_and_shift(&sum.rms_norm(-1, None, epsilon)?, node.input(2)?, None)?;
    let inverse = inverse_root_mean_square(&sum, -1, epsilon)?;
    let mean = filled(&sum, 0, DType::F32, inverse.shape())?;
    Ok(vec![y, mean, inverse, sum.cast(node.input(0)?.dtype())?])
}

fn embed_layer_norm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // It only declares the type of the second output.
    node.ignore(&["mask_index_type"]);
    embed(node, node.optional_input(8), |floats, _| Ok(floats.clone()))
}

/// Gives the norm, the number of words that the mask keeps in each sequence, and the sum before the norm.
///
/// `decode` turns elements of the input at an index into floats.
pub(super) fn embed(
    node: &OnnxNode,
    position_ids: Option<&Tensor>,
    decode: impl Fn(&Tensor, usize) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let input_ids = node.input(0)?;
    let [batch, length] = dims("input_ids", input_ids)?;
    let [_, width] = dims("word_embedding", node.input(2)?)?;
    let table = |name: &str, index: usize| {
        let table = node.input(index)?;
        let [rows, _] = dims(name, table)?;
        shaped(name, table, &[rows, width])
    };
    let look_up = |table: &Tensor, ids: &Tensor| table.gather(&as_unsigned_indices(ids)?, 0);

    let words = decode(&look_up(node.input(2)?, input_ids)?, 2)?;
    let position_table = table("position_embedding", 3)?;
    let positions = match position_ids {
        Some(ids) => {
            ensure!(
                *ids.shape() == [batch, length] || *ids.shape() == [1, length],
                "position_ids is {}, but input_ids is {}",
                ids.ty(),
                input_ids.ty()
            );
            look_up(position_table, ids)?
        }
        None => {
            ensure!(
                length <= position_table.shape()[0],
                "position_embedding is {}, but there are {length} tokens",
                position_table.ty()
            );
            position_table.slice(0, ..length)?
        }
    };
    let mut sum = add_bias(
        &words.cast(words.dtype().arithmetic())?,
        Some(&decode(&positions, 3)?),
    )?;
    if node.optional_input(1).is_some() || node.optional_input(4).is_some() {
        let segment_ids = shaped("segment_ids", node.input(1)?, &[batch, length])?;
        let segments = look_up(table("segment_embedding", 4)?, segment_ids)?;
        sum = add_bias(&sum, Some(&decode(&segments, 4)?))?;
    }

    let normalised = sum.layer_norm(-1, None, None, small_epsilon(node)?)?;
    let gamma = decode(node.input(5)?, 5)?;
    let beta = decode(node.input(6)?, 6)?;
    let y = scale_and_shift(&normalised, &gamma, Some(&beta))?;
    let lengths = match node.optional_input(7) {
        Some(mask) => shaped("mask", mask, &[batch, length])?
            .eq(1)?
            .cast(DType::I32)?
            .sum(1)?,
        None => filled(input_ids, 0, DType::I32, [batch])?,
    };
    Ok(vec![y, lengths, sum.cast(words.dtype())?])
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
                "the bias is f32[2], but must have the shape [1]",
            ),
            (
                "com.microsoft::FusedGemm-17 activation=Sine",
                "f32[1,1] 1, f32[1,1] 1",
                "'Sine' is not supported",
            ),
            (
                "com.microsoft::EmbedLayerNormalization-17",
                "i32[1,1] -1, _, f32[1,1] 0, f32[1,1] 0, _, f32[1] 1, f32[1] 0",
                "out of range",
            ),
            (
                "com.microsoft::EmbedLayerNormalization-17",
                "i32[1,1] 0, _, f32[1,1] 0, f32[1,1] 0, f32[1,1] 0, f32[1] 1, f32[1] 0",
                "input 1 is missing",
            ),
            (
                "SimplifiedLayerNormalization-17",
                "f32[2] 1 2, f32[2,1] 1 2",
                "the scale: ",
            ),
        ]);
    }
}
