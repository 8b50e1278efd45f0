//! The threshold of top-k and top-p sampling.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::exactly;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

/// For each row, the greatest value such that it and all greater ones weigh at least a target, or `-inf` if the whole
/// row weighs less or the target is zero.
///
/// It takes `f32[rows, length]` values, `u32` weights of that shape, and `u32[rows]` targets. Values have the order of
/// [`f32::total_cmp`]. A row's weights must sum to less than 2^32. They are integers so that their sum is the same in any order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cutoff;

impl Definition for Cutoff {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Cutoff"]
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Cutoff", OpKind::Other, &["values", "weights", "targets"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [values, weights, targets] = exactly("Cutoff", inputs)?;
        let (DType::F32, &[rows, length @ (1..)]) = (values.dtype, &values.shape[..]) else {
            bail!(Invalid, "the values {values} are not rows of f32");
        };
        ensure!(
            *weights == TensorType::new(DType::U32, [rows, length]),
            "the weights {weights} are not u32[{rows}, {length}]"
        );
        ensure!(
            *targets == TensorType::new(DType::U32, [rows]),
            "the targets {targets} are not u32[{rows}]"
        );
        Ok(vec![TensorType::new(DType::F32, [rows])])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(cost::per_element(&inputs[0], 1), inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        Some(vec![Some(0); 3])
    }
}
