//! The recurrence of linear attention.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::wrong_count;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

/// Each step decays a state, adds the outer product of its key and its value, and reads the state with its queries.
///
/// The inputs are all `f32`, and start with the axes `[batch, heads]`. Their other axes are:
///
/// | Input | Axes |
/// |---|---|
/// | The queries | `[steps, queries, depth]` |
/// | The keys | `[steps, depth]` |
/// | The values | `[steps, width]` |
/// | The factors by which the rows of the state decay | `[steps, depth]` |
/// | The first state | `[depth, width]` |
/// | With the delta rule, its rates | `[steps]` |
///
/// The result is `[batch, heads, steps × queries + depth, width]`: what each query reads, and then the last state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinearAttention {
    /// Whether a step writes `rate × (value - what its key reads)`, and not its value.
    pub delta_rule: bool,
}

const INPUTS: &[&str] = &["queries", "keys", "values", "decay", "state", "rates"];

impl LinearAttention {
    fn input_names(&self) -> &'static [&'static str] {
        if self.delta_rule {
            INPUTS
        } else {
            &INPUTS[..5]
        }
    }
}

impl Definition for LinearAttention {
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("LinearAttention", OpKind::Contraction, self.input_names())
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        if inputs.len() != self.input_names().len() {
            return Err(wrong_count("LinearAttention", inputs));
        }
        let (&[batch, heads, steps, queries, depth @ (1..)], &[.., width]) =
            (&inputs[0].shape[..], &inputs[2].shape[..])
        else {
            bail!(
                Invalid,
                "the queries {} and the values {} do not suit linear attention",
                inputs[0],
                inputs[2]
            );
        };
        let own_axes: [&[usize]; 6] = [
            &[steps, queries, depth],
            &[steps, depth],
            &[steps, width],
            &[steps, depth],
            &[depth, width],
            &[steps],
        ];
        for ((name, input), axes) in INPUTS.iter().zip(inputs).zip(own_axes) {
            let expected = TensorType::new(DType::F32, [&[batch, heads], axes].concat());
            ensure!(*input == expected, "'{name}' is {input}, not {expected}");
        }
        let rows = steps.saturating_mul(queries).saturating_add(depth);
        Ok(vec![TensorType::new(
            DType::F32,
            [batch, heads, rows, width],
        )])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        // An element of the state is decayed, and takes part in the write and in each read.
        let steps = inputs[0].shape[2];
        let reads = inputs[0].shape[3] + usize::from(self.delta_rule);
        let flops = cost::per_element(&inputs[4], steps.saturating_mul(3 + 2 * reads));
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        let steps = inputs[0].shape[2];
        let depth = inputs[0].shape[4];
        Rounding::SharedSum(steps.saturating_mul(depth))
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        (axis < 2).then(|| vec![Some(axis); inputs.len()])
    }
}
