//! What all recurrent layers share: directions, layouts, lengths and initial states.

use kernscope_graph::ops::{Recurrence, RecurrentCell, RecurrentPass};
use kernscope_graph::{Op, Reduction, Tensor};
use kernscope_tensor::{DType, Result, ensure};

use super::activations::activations;
use crate::lower::OnnxNode;
use crate::lower::checks::{check_steps, checked_below, dims, shaped};
use crate::lower::matmul::add_bias;
use crate::lower::positions::{filled, positions};

/// The first of the inputs that hold initial states.
const INITIAL_STATES: usize = 5;

pub(super) struct RecurrentLayer<'a, 'n> {
    node: &'a OnnxNode<'n>,
    cell: RecurrentCell,
    /// The input as `[steps × batch, features]`.
    pub(super) x: Tensor,
    /// The type in which states are kept between steps.
    pub(super) wide: DType,
    pub(super) directions: usize,
    pub(super) hidden: usize,
    steps: usize,
    batch: usize,
    /// Whether the last direction runs from the last step to the first.
    reverses: bool,
    batch_first: bool,
}

/// What a layer has made of its weights.
pub(super) struct LayerOperands {
    /// The input times its weights, which can be reshaped to `[steps, batch, directions, gates × hidden]`.
    pub(super) projected: Tensor,
    /// The weights for the state, as `[directions, gates × hidden, hidden]`.
    pub(super) weights: Tensor,
    /// Their scales as `[directions, gates × hidden]`, if they are quantised.
    pub(super) scales: Option<Tensor>,
}

impl<'a, 'n> RecurrentLayer<'a, 'n> {
    pub(super) fn new(node: &'a OnnxNode<'n>, cell: RecurrentCell, hidden: usize) -> Result<Self> {
        let declared = node.int("hidden_size")?.unwrap_or(hidden as i64);
        ensure!(
            declared == hidden as i64,
            "hidden_size is {declared}, but the weights have {hidden}"
        );
        let choices = [
            ("forward", (1, false)),
            ("reverse", (1, true)),
            ("bidirectional", (2, true)),
        ];
        let (directions, reverses) = node.choice("direction", &choices)?;
        let batch_first = node.flag("layout")?.unwrap_or(false);
        let x = if batch_first {
            node.input(0)?.transpose(0, 1)?
        } else {
            node.input(0)?.clone()
        };
        let [steps, batch, features] = dims("X", &x)?;
        check_steps(steps)?;
        Ok(Self {
            node,
            cell,
            x: x.reshape([steps * batch, features])?,
            wide: x.dtype().arithmetic(),
            directions,
            hidden,
            steps,
            batch,
            reverses,
            batch_first,
        })
    }

    /// The input with zeros for the steps that no sequence reaches.
    pub(super) fn input_within_longest(&self) -> Result<Tensor> {
        let Some(lengths) = self.lengths()? else {
            return Ok(self.x.clone());
        };
        let longest = lengths.reduce(Reduction::Max, .., false)?;
        let steps = positions(&self.x, self.steps, DType::I32)?.reshape([self.steps, 1, 1])?;
        let by_step = self
            .x
            .reshape([self.steps, self.batch, self.x.shape()[1]])?;
        let reached = steps.lt(longest)?.select(by_step, 0)?;
        reached.reshape(self.x.shape())
    }

    /// The node's outputs: the hidden state at every step, and then each state at the end.
    pub(super) fn run(&self, operands: LayerOperands) -> Result<Vec<Tensor>> {
        let width = self.cell.gates() * self.hidden;
        let (bias, coefficients) = self.bias_and_coefficients()?;
        let projected =
            operands
                .projected
                .reshape([self.steps, self.batch, self.directions, width])?;
        let x = add_bias(&projected, bias.as_ref())?;
        let initial = self.initial_states()?;
        let given_lengths = self.lengths()?;
        let lengths = match &given_lengths {
            Some(lengths) => lengths.clone(),
            None => filled(&x, self.steps as i64, DType::I32, [self.batch])?,
        };

        let op = Op::from(Recurrence {
            cell: self.cell,
            directions: self.passes()?,
            quantised: operands.scales.is_some(),
        });
        let mut inputs = vec![&x, &operands.weights, &initial, &lengths];
        inputs.extend(&coefficients);
        inputs.extend(&operands.scales);
        let result = if self.steps == 0 {
            initial.clone()
        } else {
            op.apply(&inputs)?.swap_remove(0)
        };
        self.outputs(&result, given_lengths.as_ref())
    }

    fn passes(&self) -> Result<Vec<RecurrentPass>> {
        let defaults: &[_] = match self.cell {
            RecurrentCell::Rnn => &["Tanh"],
            RecurrentCell::Gru { .. } => &["Sigmoid", "Tanh"],
            RecurrentCell::Lstm { .. } => &["Sigmoid", "Tanh", "Tanh"],
        };
        let by_direction = activations(self.node, self.directions, defaults, self.wide)?;
        let mut passes = Vec::new();
        for (number, activations) in by_direction.into_iter().enumerate() {
            passes.push(RecurrentPass {
                is_reversed: self.reverses && number + 1 == self.directions,
                activations,
            });
        }
        Ok(passes)
    }

    /// The bias that can be added before the loop, and the cell's coefficients. Each has a row for each direction.
    fn bias_and_coefficients(&self) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let width = self.cell.gates() * self.hidden;
        let biases = self.rows("B", 3, 2 * width)?;
        if let RecurrentCell::Gru {
            linear_before_reset: true,
        } = self.cell
        {
            // The reset gate multiplies the last of the state's biases, so that cannot join the input's.
            let zeros = filled(&self.x, 0, self.wide, [self.directions, self.hidden])?;
            let Some(biases) = biases else {
                return Ok((None, Some(zeros)));
            };
            let of_candidate = 2 * width - self.hidden;
            let of_gates = Tensor::concat(&[&biases.slice(1, width..of_candidate)?, &zeros], 1)?;
            let bias = biases.slice(1, ..width)?.add(of_gates)?;
            return Ok((Some(bias), Some(biases.slice(1, of_candidate..)?)));
        }
        let sum = |biases: Tensor| biases.slice(1, ..width)?.add(biases.slice(1, width..)?);
        let peepholes = match self.cell {
            RecurrentCell::Lstm { .. } => self.rows("P", 7, 3 * self.hidden)?,
            _ => None,
        };
        Ok((biases.map(sum).transpose()?, peepholes))
    }

    /// An optional input that has a row for each direction, in wide floats.
    fn rows(&self, name: &str, index: usize, length: usize) -> Result<Option<Tensor>> {
        let Some(rows) = self.node.optional_input(index) else {
            return Ok(None);
        };
        let rows = shaped(name, rows, &[self.directions, length])?;
        rows.cast(self.wide).map(Some)
    }

    fn lengths(&self) -> Result<Option<Tensor>> {
        let Some(lengths) = self.node.optional_input(4) else {
            return Ok(None);
        };
        let lengths = shaped("sequence_lens", lengths, &[self.batch])?;
        checked_below(lengths, self.steps + 1).map(Some)
    }

    /// All of them, as `[states, batch, directions, hidden]`.
    fn initial_states(&self) -> Result<Tensor> {
        let shape = [self.directions, self.batch, self.hidden];
        let mut states = Vec::new();
        for index in INITIAL_STATES..INITIAL_STATES + self.cell.states() {
            let state = match self.node.optional_input(index) {
                None => filled(&self.x, 0, self.wide, shape)?,
                Some(given) if self.batch_first => given.transpose(0, 1)?,
                Some(given) => given.clone(),
            };
            let state = shaped("an initial state", &state, &shape)?;
            states.push(state.transpose(0, 1)?.unsqueeze(0)?);
        }
        Tensor::concat(&states.iter().collect::<Vec<_>>(), 0)?.cast(self.wide)
    }

    /// Takes the result of the op apart, into the node's type and layout.
    fn outputs(&self, result: &Tensor, lengths: Option<&Tensor>) -> Result<Vec<Tensor>> {
        let result = result.cast(self.x.dtype())?;
        let history = result.slice(0, ..self.steps)?;
        let mut final_states = result.slice(0, self.steps..)?;
        // As in ONNX Runtime, an empty sequence ends with zeros, and not with its initial states.
        if let Some(lengths) = lengths {
            let has_steps = lengths.gt(0)?.reshape([self.batch, 1, 1])?;
            final_states = has_steps.select(final_states, 0)?;
        }
        let mut outputs = vec![if self.batch_first {
            history.transpose(0, 1)?
        } else {
            history.transpose(1, 2)?
        }];
        for index in 0..self.cell.states() {
            let state = final_states.slice(0, index..=index)?.squeeze(0)?;
            outputs.push(if self.batch_first {
                state
            } else {
                state.transpose(0, 1)?
            });
        }
        Ok(outputs)
    }
}
