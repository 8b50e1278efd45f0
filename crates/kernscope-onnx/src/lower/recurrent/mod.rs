//! Recurrent layers.
//!
//! The inputs of all steps go through one matmul. The loop over the steps is then one op, for both directions.

mod activations;
mod layer;

use kernscope_graph::ops::{MatMul, RecurrentCell};
use kernscope_graph::{Expr, Function, Op, Tensor};
use kernscope_tensor::{DType, Result};
use layer::{LayerOperands, RecurrentLayer};

use super::LoweringFn::Many;
use super::checks::{dims, shaped};
use super::quantised::Quantised;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("GRU", Many(gru)),
    ("LSTM", Many(|node| float_layer(node, lstm_cell(node)?))),
    ("RNN", Many(|node| float_layer(node, RecurrentCell::Rnn))),
    (
        "com.microsoft::DynamicQuantizeLSTM",
        Many(dynamic_quantize_lstm),
    ),
];

fn gru(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let linear_before_reset = node.flag("linear_before_reset")?.unwrap_or(false);
    let cell = RecurrentCell::Gru {
        linear_before_reset,
    };
    float_layer(node, cell)
}

fn lstm_cell(node: &OnnxNode) -> Result<RecurrentCell> {
    Ok(RecurrentCell::Lstm {
        peepholes: node.optional_input(7).is_some(),
        coupled: node.flag("input_forget")?.unwrap_or(false),
    })
}

fn float_layer(node: &OnnxNode, cell: RecurrentCell) -> Result<Vec<Tensor>> {
    let [_, _, hidden] = dims("R", node.input(2)?)?;
    let layer = RecurrentLayer::new(node, cell, hidden)?;
    let width = cell.gates() * hidden;
    let features = layer.x.shape()[1];
    let weights = |name, index, depth| {
        shaped(name, node.input(index)?, &[layer.directions, width, depth])?.cast(layer.x.dtype())
    };
    let input_weights = weights("W", 1, features)?
        .reshape([layer.directions * width, features])?
        .transpose(0, 1)?;
    layer.run(LayerOperands {
        projected: wide_matmul(&layer.x, &input_weights)?,
        weights: weights("R", 2, hidden)?,
        scales: None,
    })
}

/// A matmul whose sums are not rounded to a 16-bit float.
fn wide_matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let wide = a.dtype().arithmetic();
    let widening = Op::from(MatMul).with_epilogue(Expr::unary(Function::Cast(wide)));
    match widening {
        Some(op) if wide != a.dtype() => Ok(op.apply(&[a, b])?.swap_remove(0)),
        _ => a.matmul(b),
    }
}

/// The input is quantised once, by its range up to the end of the longest sequence. So is each
/// direction's state, at every step.
fn dynamic_quantize_lstm(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let [_, hidden, _] = dims("R", node.input(2)?)?;
    let layer = RecurrentLayer::new(node, lstm_cell(node)?, hidden)?;
    let columns = [layer.directions, 4 * hidden];
    // A scale or a zero point is for a whole direction, or for each of its columns.
    let parameter = |index| {
        let values = node.input(index)?;
        if values.rank() == 2 {
            shaped("a scale or a zero point", values, &columns)?.unsqueeze(1)
        } else {
            values.reshape([layer.directions, 1, 1])
        }
    };
    let codes = |name, index, depth| {
        let shape = [layer.directions, depth, 4 * hidden];
        shaped(name, node.input(index)?, &shape)
    };
    let w = [
        codes("W", 1, layer.x.shape()[1])?.clone(),
        parameter(8)?,
        parameter(9)?,
    ];
    let r = [
        codes("R", 2, hidden)?.clone(),
        parameter(10)?,
        parameter(11)?,
    ];

    let x = Quantised::dynamic(&layer.input_within_longest()?)?;
    let mut projected = Vec::new();
    for direction in 0..layer.directions {
        let matrix = |part: &Tensor| part.slice(0, direction..=direction)?.squeeze(0);
        projected.push(x.matmul(&viewed_weights(&w, matrix)?)?);
    }
    let r = viewed_weights(&r, |part| part.transpose(1, 2))?;
    layer.run(LayerOperands {
        projected: Tensor::concat(&projected.iter().collect::<Vec<_>>(), 1)?,
        // Eight bits less a zero point are exact in `f16`.
        weights: r.centred.cast(DType::F16)?,
        scales: Some(r.scale.squeeze(2)?.broadcast_to(columns)?),
    })
}

/// The weights that one view makes of codes, of their scales and of their zero points.
fn viewed_weights(
    [codes, scale, zero_point]: &[Tensor; 3],
    view: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<Quantised> {
    Quantised::new(&view(codes)?, &view(scale)?, Some(&view(zero_point)?))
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
