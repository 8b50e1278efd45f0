//! Softmax and the normalising layers.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, bail, ensure};

use super::Lowering::{Many, One};
use super::shaping::flatten;
use super::{Node, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("BatchNormalization", One(batch_norm)),
    ("InstanceNormalization", One(instance_norm)),
    ("LayerNormalization", Many(layer_norm)),
    ("LogSoftmax", One(|node| along_softmax_axis(node, log_softmax))),
    ("RMSNormalization", One(rms_norm)),
    ("Softmax", One(|node| along_softmax_axis(node, Tensor::softmax))),
];

/// ONNX's code for `f32`, the type in which the norms keep their statistics.
const STASH_F32: i64 = 1;

/// Before opset 13, the axis and all those after it count as one.
fn along_softmax_axis(node: &Node, normalise: fn(&Tensor, isize) -> Result<Tensor>) -> Result<Tensor> {
    let (x, flattens) = (node.input(0)?, node.opset() < 13);
    let axis = node.axis()?.unwrap_or(if flattens { 1 } else { -1 });
    if flattens && x.shape().axis(axis)? + 1 < x.rank() {
        normalise(&flatten(x, axis)?, 1)?.reshape(x.shape())
    } else {
        normalise(x, axis)
    }
}

/// The logarithm of a softmax would be `-inf` wherever the softmax underflows, so this never forms one.
fn log_softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    in_wide_floats(x, |x| {
        let shifted = x.sub(x.reduce(Reduction::Max, axis, true)?)?;
        shifted.sub(shifted.exp()?.reduce(Reduction::Sum, axis, true)?.log()?)
    })
}

fn epsilon(node: &Node) -> Result<f64> {
    Ok(node.float("epsilon")?.unwrap_or(1e-5).into())
}

/// An input with one value for each channel of `x`, in the type of `x` and shaped to broadcast against it.
fn per_channel(node: &Node, index: usize, x: &Tensor) -> Result<Tensor> {
    let (values, channels) = (node.input(index)?, x.shape().get(1).copied().unwrap_or(1));
    let suits = *values.shape() == [channels];
    ensure!(suits, "input {index} is {}, not one value per channel of {}", values.ty(), x.ty());
    values.cast(x.dtype())?.reshape([vec![channels], vec![1; x.rank().saturating_sub(2)]].concat())
}

/// The statistics fold into one factor and one shift, which a convolution can take as its epilogue.
fn batch_norm(node: &Node) -> Result<Tensor> {
    node.supports_only("spatial", 1)?;
    node.supports_only("training_mode", 0)?;
    if node.opset() < 14 && node.output_count() > 1 {
        bail!(Unsupported, "its further outputs ask for training mode, which is not supported");
    }
    // The momentum only updates the statistics in training.
    node.disregard(&["momentum"]);
    in_wide_floats(node.input(0)?, |x| {
        let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| per_channel(node, index, x));
        let factor = scale?.div(variance?.add(epsilon(node)?)?.sqrt()?)?;
        let shift = bias?.sub(mean?.mul(&factor)?)?;
        x.mul(factor)?.add(shift)
    })
}

fn instance_norm(node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    x.layer_norm(2, Some(&per_channel(node, 1, x)?), Some(&per_channel(node, 2, x)?), epsilon(node)?)
}

fn layer_norm(node: &Node) -> Result<Vec<Tensor>> {
    node.supports_only("stash_type", STASH_F32)?;
    let (x, axis, epsilon) = (node.input(0)?, node.axis()?.unwrap_or(-1), epsilon(node)?);
    let mut outputs = vec![x.layer_norm(axis, Some(node.input(1)?), node.optional_input(2), epsilon)?];
    if node.output_count() > 1 {
        outputs.extend(mean_and_inverse_deviation(&x.cast(DType::F32)?, axis, epsilon)?);
    }
    Ok(outputs)
}

fn mean_and_inverse_deviation(x: &Tensor, first_axis: isize, epsilon: f64) -> Result<[Tensor; 2]> {
    let axes: Vec<_> = (x.shape().axis(first_axis)? as isize..x.rank() as isize).collect();
    let mean = x.reduce(Reduction::Mean, &axes[..], true)?;
    let deviation = x.sub(&mean)?;
    let variance = deviation.mul(&deviation)?.reduce(Reduction::Mean, &axes[..], true)?;
    Ok([mean, (1.0 / variance.add(epsilon)?.sqrt()?)?])
}

/// The result has the type of the scale, which may differ from the input's.
fn rms_norm(node: &Node) -> Result<Tensor> {
    node.supports_only("stash_type", STASH_F32)?;
    let (x, scale) = (node.input(0)?, node.input(1)?);
    x.rms_norm(node.axis()?.unwrap_or(-1), None, epsilon(node)?)?.cast(scale.dtype())?.mul(scale)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Softmax-11", "f32[1,2,2] 7 7 7 7", "f32[1,2,2] 0.25 0.25 0.25 0.25"),
            ("Softmax-13 axis=1", "f32[1,2,2] 7 0 7 -inf", "f32[1,2,2] 0.5 1 0.5 0"),
            ("Softmax-13", "f32[1,2,2] 7 7 0 -inf", "f32[1,2,2] 0.5 0.5 1 0"),
            ("LogSoftmax-13", "f32[2] 0 1000", "f32[2] -1000 0"),
            (
                "BatchNormalization-15 epsilon=0.0 momentum=0.9",
                "f16[1,2,1] 3 10, f32[2] 2 1, f32[2] 0 5, f32[2] 1 4, f32[2] 4 9",
                "f16[1,2,1] 2 7",
            ),
            ("InstanceNormalization-7 epsilon=0.0", "f32[1,1,2] 1 5, f32[1] 2, f32[1] 1", "f32[1,1,2] -1 3"),
            (
                "LayerNormalization-17 epsilon=0.0",
                "f32[1,2] 1 5, f32[2] 2 3, f32[2] 0 1",
                "f32[1,2] -2 4, f32[1,1] 3, f32[1,1] 0.5",
            ),
            ("RMSNormalization-23 epsilon=0.0", "f32[2] -2 2, f16[2] 1 3", "f16[2] -1 3"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("BatchNormalization-15 training_mode=1", "f32[1] 1", "training_mode = 1 is not supported"),
            ("InstanceNormalization-7", "f32[1,1,1] 1, f32[2] 1 2", "not one value per channel"),
            ("LayerNormalization-17 stash_type=11", "f32[1] 1, f32[1] 1", "stash_type = 11 is not supported"),
        ]);
    }
}
