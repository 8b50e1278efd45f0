//! The loop of a recurrent layer.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::{ensure_floats, wrong_count};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};
use super::expr::Expr;

/// Runs a recurrent cell over all the steps of a batch of sequences, in one direction or two.
///
/// | Input | Shape | Holds |
/// |---|---|---|
/// | `x` | `[steps, batch, directions, gates × hidden]` | Each step's input times its weights, with the bias. |
/// | `weights` | `[directions, gates × hidden, hidden]` | What multiplies the hidden state. They may be 16-bit floats. |
/// | `initial` | `[states, batch, directions, hidden]` | The hidden state, and for an LSTM the cell state. |
/// | `lengths` | `i32[batch]` | The steps that each sequence has. |
/// | `coefficients` | `[directions, rows × hidden]` | Only if the cell has [such rows](RecurrentCell::coefficient_rows). |
/// | `scales` | `[directions, gates × hidden]` | Only if the op is `quantised`. |
///
/// The result is `[steps + states, batch, directions, hidden]`: the hidden state after each step, and then the
/// states at the end. Past its length a sequence keeps its states and gives zeros, so in reverse it starts from its
/// own last step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recurrence {
    /// What one step computes.
    pub cell: RecurrentCell,
    /// The passes over the sequences, of which there are one or two.
    pub directions: Vec<RecurrentPass>,
    /// Whether the weights are whole multiples of `scales`. The hidden state is then quantised to eight bits before
    /// each product, by its range over the whole batch.
    pub quantised: bool,
}

/// The kinds of recurrent cell. Their gates are in ONNX's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecurrentCell {
    /// One gate, which is the next state.
    Rnn,
    /// The update gate, the reset gate and the candidate.
    Gru {
        /// Whether the reset gate multiplies the candidate's product, and not the state that goes into that.
        linear_before_reset: bool,
    },
    /// The input gate, the output gate, the forget gate and the candidate.
    Lstm {
        /// Whether the first three also see the cell state.
        peepholes: bool,
        /// Whether the forget gate is one less the input gate.
        coupled: bool,
    },
}

/// One pass of a [`Recurrence`] over its sequences.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecurrentPass {
    /// Whether it runs from the last step to the first.
    pub is_reversed: bool,
    /// Functions of one float: for the gates, then for the candidate, and then for an LSTM's cell state.
    pub activations: Vec<Expr>,
}

impl RecurrentCell {
    /// The sums that each unit takes, of which the candidate is one.
    pub fn gates(self) -> usize {
        match self {
            Self::Rnn => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The values that each unit carries from step to step.
    pub fn states(self) -> usize {
        match self {
            Self::Rnn | Self::Gru { .. } => 1,
            Self::Lstm { .. } => 2,
        }
    }

    /// The further weights that each unit has: three peepholes, or the bias that the reset gate multiplies.
    pub fn coefficient_rows(self) -> usize {
        match self {
            Self::Gru {
                linear_before_reset: true,
            } => 1,
            Self::Lstm {
                peepholes: true, ..
            } => 3,
            _ => 0,
        }
    }

    fn activations(self) -> usize {
        match self {
            Self::Rnn => 1,
            Self::Gru { .. } => 2,
            Self::Lstm { .. } => 3,
        }
    }
}

impl Recurrence {
    fn input_names(&self) -> &'static [&'static str] {
        const ALL: &[&str] = &[
            "x",
            "weights",
            "initial",
            "lengths",
            "coefficients",
            "scales",
        ];
        let has_coefficients = self.cell.coefficient_rows() > 0;
        if self.quantised && !has_coefficients {
            return &["x", "weights", "initial", "lengths", "scales"];
        }
        &ALL[..4 + usize::from(has_coefficients) + usize::from(self.quantised)]
    }

    fn check_directions(&self, dtype: DType) -> Result<()> {
        let count = self.directions.len();
        ensure!(
            (1..=2).contains(&count),
            "it runs in one direction or two, not {count}"
        );
        for direction in &self.directions {
            let wanted = self.cell.activations();
            ensure!(
                direction.activations.len() == wanted,
                "the cell takes {wanted} activations"
            );
            for activation in &direction.activations {
                let (_, result) = activation.types(&[dtype])?;
                ensure!(result == dtype, "an activation turns {dtype} into {result}");
            }
        }
        Ok(())
    }
}

impl Definition for Recurrence {
    /// Its activations are expressions, which a user's kernel could not read.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Recurrence", OpKind::Contraction, self.input_names())
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        if inputs.len() != self.input_names().len() {
            return Err(wrong_count("Recurrence", inputs));
        }
        let x = &inputs[0];
        let weights = &inputs[1];
        ensure_floats(weights)?;
        let (&[steps, batch, _, _], &[_, _, hidden]) = (&x.shape[..], &weights.shape[..]) else {
            bail!(Invalid, "{x} needs four axes, and {weights} three");
        };
        let dtype = weights.dtype.arithmetic();
        self.check_directions(dtype)?;

        let directions = self.directions.len();
        let states = self.cell.states();
        let width = self.cell.gates() * hidden;
        let mut wanted = vec![
            TensorType::new(dtype, [steps, batch, directions, width]),
            TensorType::new(weights.dtype, [directions, width, hidden]),
            TensorType::new(dtype, [states, batch, directions, hidden]),
            TensorType::new(DType::I32, [batch]),
        ];
        let coefficients = self.cell.coefficient_rows() * hidden;
        if self.cell.coefficient_rows() > 0 {
            wanted.push(TensorType::new(dtype, [directions, coefficients]));
        }
        if self.quantised {
            wanted.push(TensorType::new(dtype, [directions, width]));
        }
        for ((name, input), wanted) in self.input_names().iter().zip(inputs).zip(&wanted) {
            ensure!(input == wanted, "'{name}' is {input}, not {wanted}");
        }
        let shape = [steps + states, batch, directions, hidden];
        Ok(vec![TensorType::new(dtype, shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let hidden = inputs[1].shape[2];
        cost::touching_all(cost::per_element(&inputs[0], 2 * hidden), inputs, outputs)
    }

    /// A state depends on the sums of all the steps before it.
    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        let steps = inputs[0].shape[0];
        let hidden = inputs[1].shape[2];
        Rounding::SharedSum(steps.saturating_mul(hidden))
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        // Quantised sequences share their range.
        if axis != 1 || self.quantised {
            return None;
        }
        let mut axes = vec![Some(1), None, Some(1), Some(0)];
        axes.resize(inputs.len(), None);
        Some(axes)
    }
}
