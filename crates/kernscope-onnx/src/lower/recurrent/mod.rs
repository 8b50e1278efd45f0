//! Recurrent layers.
//!
//! The inputs of all steps go through one matmul. Each step is then another matmul and a few elementwise kernels,
//! which advance both directions at once.

mod activations;
mod layer;

use activations::Activations;
use kernscope_graph::Tensor;
use kernscope_tensor::Result;
use layer::RecurrentLayer;

use super::LoweringFn::Many;
use super::checks::{dims, shaped};
use super::matmul::add_bias;
use super::quantised::Quantised;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("GRU", Many(gru)),
    ("LSTM", Many(lstm)),
    ("RNN", Many(rnn)),
    (
        "com.microsoft::DynamicQuantizeLSTM",
        Many(dynamic_quantize_lstm),
    ),
];

/// Reads a layer with `gates` gates, and its weights for the input and for the state as right operands.
fn with_float_weights<'a, 'n>(
    node: &'a OnnxNode<'n>,
    gates: usize,
) -> Result<(RecurrentLayer<'a, 'n>, [Tensor; 2])> {
    let [_, _, hidden] = dims("R", node.input(2)?)?;
    let layer = RecurrentLayer::new(node, gates, hidden)?;
    let weights = |name, index, depth| {
        let weights = shaped(
            name,
            node.input(index)?,
            &[layer.directions, gates * hidden, depth],
        )?;
        weights.cast(layer.x.dtype())?.transpose(1, 2)
    };
    let weights = [
        weights("W", 1, layer.x.shape()[1])?,
        weights("R", 2, hidden)?,
    ];
    Ok((layer, weights))
}

fn rnn(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let (layer, [w, r]) = with_float_weights(node, 1)?;
    let activations = Activations::new(node, layer.directions, &["Tanh"])?;
    let inputs = add_bias(&layer.x.matmul(&w)?, layer.summed_bias()?.as_ref())?;
    layer.run(&inputs, |input, [h]| {
        Ok([activations.gate(0, &h.matmul(&r)?.add(input)?)?])
    })
}

fn gru(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let (layer, [w, r]) = with_float_weights(node, 3)?;
    let activations = Activations::new(node, layer.directions, &["Sigmoid", "Tanh"])?;
    let linear_before_reset = node.flag("linear_before_reset")?.unwrap_or(false);
    // The state's bias cannot join the input's if the reset gate multiplies it.
    let (input_bias, state_bias) = if linear_before_reset {
        layer.biases()?.unzip()
    } else {
        (layer.summed_bias()?, None)
    };
    let inputs = add_bias(&layer.x.matmul(&w)?, input_bias.as_ref())?;
    // Without `linear_before_reset`, the candidate has a matmul of its own, after the reset gate.
    let gate_weights = if linear_before_reset {
        r.clone()
    } else {
        r.slice(2, ..2 * layer.hidden)?
    };
    layer.run(&inputs, |input, [h]| {
        let product = add_bias(&h.matmul(&gate_weights)?, state_bias.as_ref())?;
        let gate = |gate| {
            activations.gate(
                0,
                &layer.part(input, gate)?.add(layer.part(&product, gate)?)?,
            )
        };
        let update = gate(0)?;
        let reset = gate(1)?;
        let reset_state = if linear_before_reset {
            reset.mul(layer.part(&product, 2)?)?
        } else {
            reset.mul(h)?.matmul(&layer.part(&r, 2)?)?
        };
        let candidate = activations.gate(1, &reset_state.add(layer.part(input, 2)?)?)?;
        Ok([(1.0 - &update)?.mul(candidate)?.add(update.mul(h)?)?])
    })
}

fn lstm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let (layer, [w, r]) = with_float_weights(node, 4)?;
    run_lstm(node, &layer, &layer.x.matmul(&w)?, |h| h.matmul(&r))
}

/// The input is quantised once, by its range up to the end of the longest sequence. So is each
/// direction's state, at every step.
fn dynamic_quantize_lstm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let [_, hidden, _] = dims("R", node.input(2)?)?;
    let layer = RecurrentLayer::new(node, 4, hidden)?;
    // A scale or a zero point is for a whole direction, or for each of its columns.
    let parameter = |index| {
        let values = node.input(index)?;
        if values.rank() == 2 {
            shaped(
                "a scale or a zero point",
                values,
                &[layer.directions, 4 * hidden],
            )?
            .unsqueeze(1)
        } else {
            values.reshape([layer.directions, 1, 1])
        }
    };
    let weights = |name, index, depth, scale| {
        let codes = shaped(
            name,
            node.input(index)?,
            &[layer.directions, depth, 4 * hidden],
        )?;
        Quantised::new(codes, &parameter(scale)?, Some(&parameter(scale + 1)?))
    };
    let w = weights("W", 1, layer.x.shape()[1], 8)?;
    let r = weights("R", 2, hidden, 10)?;
    let inputs = Quantised::dynamic(&layer.input_within_longest()?, 0)?.matmul(&w)?;
    run_lstm(node, &layer, &inputs, |h| {
        Quantised::dynamic(h, 1)?.matmul(&r)
    })
}

/// `inputs` is the input times its weights, and `recur` multiplies a state by its own.
fn run_lstm(
    node: &OnnxNode,
    layer: &RecurrentLayer,
    inputs: &Tensor,
    recur: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    const INPUT: usize = 0;
    const OUTPUT: usize = 1;
    const FORGET: usize = 2;
    const CELL: usize = 3;
    let activations = Activations::new(node, layer.directions, &["Sigmoid", "Tanh", "Tanh"])?;
    let coupled = node.flag("input_forget")?.unwrap_or(false);
    let peepholes = layer.row("P", 7, 3)?;
    let inputs = add_bias(inputs, layer.summed_bias()?.as_ref())?;
    layer.run(&inputs, |input, [h, c]| {
        let sums = recur(h)?.add(input)?;
        let gate = |gate, cell: &Tensor| {
            let mut sum = layer.part(&sums, gate)?;
            if let Some(weights) = &peepholes {
                sum = sum.add(layer.part(weights, gate)?.mul(cell)?)?;
            }
            activations.gate(0, &sum)
        };
        let input_gate = gate(INPUT, c)?;
        let forget_gate = if coupled {
            (1.0 - &input_gate)?
        } else {
            gate(FORGET, c)?
        };
        let remembered = forget_gate.mul(c)?;
        let candidate = activations.gate(1, &layer.part(&sums, CELL)?)?;
        let next_c = remembered.add(input_gate.mul(candidate)?)?;
        let next_h = gate(OUTPUT, &next_c)?.mul(activations.apply(2, &next_c)?)?;
        Ok([next_h, next_c])
    })
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        const WEIGHTS: &str = "f16[1,1,1] 1, f16[1,1,1] 0";
        assert_results(&[
            (
                "RNN-14 layout=1 direction=reverse",
                &format!("f16[2,2,1] 99 -99 -99 99, {WEIGHTS}, _, i32[2] 2 1"),
                "f16[2,2,1,1] 1 -1 -1 0, f16[2,1,1] 1 -1",
            ),
            (
                "RNN-7",
                &format!("f16[0,1,1], {WEIGHTS}, _, _, f16[1,1,1] 3"),
                "f16[0,1,1,1], f16[1,1,1] 3",
            ),
        ]);
    }

    #[test]
    fn errors() {
        const LAYER: &str = "f32[1,1,1] 1, f32[1,1,1] 1, f32[1,1,1] 1";
        assert_errors(&[
            (
                "LSTM-14",
                LAYER,
                "W is f32[1, 1, 1], but must have the shape [1, 4, 1]",
            ),
            (
                "RNN-14 hidden_size=2",
                LAYER,
                "hidden_size is 2, but the weights have 1",
            ),
            ("RNN-14 direction=up", LAYER, "direction = 'up' is not"),
            (
                "RNN-14",
                &format!("{LAYER}, _, i32[1] 2"),
                "index 2 is out of range",
            ),
            (
                "RNN-14",
                &format!("{LAYER}, _, i32[1] -1"),
                "is out of range",
            ),
            (
                "RNN-14",
                "f32[999999999,0,1], f32[1,1,1] 1, f32[1,1,1] 1",
                "999999999 steps is not supported",
            ),
        ]);
    }
}
