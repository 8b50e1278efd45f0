//! Ops that scale each row by a sum over that row.

use kernscope_tensor::{Result, Scalar, TensorType, ensure};

use super::attributes::Attributes;
use super::checks::{ensure_axis, ensure_floats, exactly};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_broadcast};

/// `exp(x) / Σ exp(x)`, computed without overflow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    /// The axis that sums to one.
    pub axis: usize,
}

impl Definition for Softmax {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Softmax"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Softmax", OpKind::Normalisation, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("axis", self.axis as i64)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("Softmax", inputs)?;
        ensure_axis(x, self.axis)?;
        ensure_floats(x)?;
        Ok(vec![x.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        // A maximum, a subtraction, an exponential, a sum and a division.
        let flops = cost::per_element(&inputs[0], 5);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        Rounding::SharedSum(inputs[0].shape[self.axis])
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        (axis != self.axis).then(|| cut_broadcast(inputs, rank, axis))
    }
}

/// `x / sqrt(mean(x²) + epsilon)` over the trailing axes. A scale and a bias are an epilogue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Norm {
    /// The first of the trailing axes.
    pub axis: usize,
    /// Whether the mean is subtracted first: layer norm if so, RMS norm if not.
    pub centered: bool,
    /// Keeps the divisor from zero.
    pub epsilon: Scalar,
}

impl Definition for Norm {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["LayerNorm", "RmsNorm"]
    }

    fn signature(&self) -> Signature<'_> {
        let name = if self.centered {
            "LayerNorm"
        } else {
            "RmsNorm"
        };
        Signature::new(name, OpKind::Normalisation, &["x"]).fusable(1)
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
            .with("axis", self.axis as i64)
            .with("epsilon", self.epsilon.to_f64() as f32)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly(self.signature().name, inputs)?;
        ensure_axis(x, self.axis)?;
        ensure_floats(x)?;
        Ok(vec![x.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        // A square, a sum and a division, after a sum and a subtraction if it is centered.
        let steps = if self.centered { 5 } else { 3 };
        let flops = cost::per_element(&outputs[0], steps);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        Rounding::SharedSum(inputs[0].shape[self.axis..].iter().product())
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        (axis < self.axis).then(|| cut_broadcast(inputs, rank, axis))
    }
}

/// A centered [`Norm`] of images whose channels are last: `[batch, pixels, groups, channels of a group]`.
///
/// Each group of each image is normalised alone. Instance norm has one channel to a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupNorm {
    /// Keeps the divisor from zero.
    pub epsilon: Scalar,
}

impl GroupNorm {
    /// The axes over which the mean and the variance are taken.
    pub const AXES: [usize; 2] = [1, 3];
}

impl Definition for GroupNorm {
    /// A user's kernel replaces the `LayerNorm` that a plan would make this op from.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("GroupNorm", OpKind::Normalisation, &["x"]).fusable(1)
    }

    fn attributes(&self) -> Attributes {
        Attributes::new().with("epsilon", self.epsilon.to_f64() as f32)
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("GroupNorm", inputs)?;
        ensure!(
            x.shape.rank() == 4,
            "{x} is not [batch, pixels, groups, channels]"
        );
        ensure_floats(x)?;
        Ok(vec![x.clone()])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        // A sum, a subtraction, a square, a sum and a division.
        let flops = cost::per_element(&outputs[0], 5);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        Rounding::SharedSum(
            Self::AXES
                .iter()
                .map(|&axis| inputs[0].shape[axis])
                .product(),
        )
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        (!Self::AXES.contains(&axis)).then(|| cut_broadcast(inputs, rank, axis))
    }
}
