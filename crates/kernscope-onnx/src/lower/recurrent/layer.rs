//! What all recurrent layers share: directions, layouts, lengths, and the loop over steps.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::checks::{check_steps, checked_below, dims, shaped};
use crate::lower::positions::{filled, positions};

/// The first of the inputs that hold initial states.
const INITIAL_STATES: usize = 5;

/// A state is `[directions, batch, hidden]`, and is kept in wide floats between steps.
pub(super) struct RecurrentLayer<'a, 'n> {
    node: &'a OnnxNode<'n>,
    /// The input as `[steps × batch, features]`, in wide floats.
    pub(super) x: Tensor,
    pub(super) directions: usize,
    pub(super) hidden: usize,
    gates: usize,
    steps: usize,
    batch: usize,
    /// Whether the last direction runs from the last step to the first.
    reverses: bool,
    batch_first: bool,
}

impl<'a, 'n> RecurrentLayer<'a, 'n> {
    pub(super) fn new(node: &'a OnnxNode<'n>, gates: usize, hidden: usize) -> Result<Self> {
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
        let x = x
            .cast(x.dtype().arithmetic())?
            .reshape([steps * batch, features])?;
        Ok(Self {
            node,
            x,
            directions,
            hidden,
            gates,
            steps,
            batch,
            reverses,
            batch_first,
        })
    }

    /// The input with zeros for the steps that no sequence reaches.
    pub(super) fn input_within_longest(&self) -> Result<Tensor> {
        let Some((_, within)) = self.lengths()? else {
            return Ok(self.x.clone());
        };
        let is_reached = within.reduce(Reduction::Max, [1, 2], false)?.unsqueeze(2)?;
        let by_step = self
            .x
            .reshape([self.steps, self.batch, self.x.shape()[1]])?;
        is_reached.select(by_step, 0)?.reshape(self.x.shape())
    }

    /// The part of the last axis that belongs to one gate.
    pub(super) fn part(&self, x: &Tensor, gate: usize) -> Result<Tensor> {
        x.slice(-1, gate * self.hidden..(gate + 1) * self.hidden)
    }

    /// An optional input with a row of `parts` gates for each direction, shaped to broadcast over a batch.
    pub(super) fn row(&self, name: &str, index: usize, parts: usize) -> Result<Option<Tensor>> {
        let Some(rows) = self.node.optional_input(index) else {
            return Ok(None);
        };
        let rows = shaped(name, rows, &[self.directions, parts * self.hidden])?;
        rows.cast(self.x.dtype())?.unsqueeze(1).map(Some)
    }

    /// The bias of the input and that of the state.
    pub(super) fn biases(&self) -> Result<Option<(Tensor, Tensor)>> {
        let Some(both) = self.row("B", 3, 2 * self.gates)? else {
            return Ok(None);
        };
        let width = self.gates * self.hidden;
        Ok(Some((both.slice(2, ..width)?, both.slice(2, width..)?)))
    }

    pub(super) fn summed_bias(&self) -> Result<Option<Tensor>> {
        self.biases()?
            .map(|(input, state)| input.add(state))
            .transpose()
    }

    /// Runs `cell` on each step of `[directions, steps × batch, gates × hidden]` and on the states before
    /// it. Gives the node's outputs: the first state at every step, and then each state at the end.
    pub(super) fn run<const STATES: usize>(
        &self,
        inputs: &Tensor,
        cell: impl Fn(&Tensor, &[Tensor; STATES]) -> Result<[Tensor; STATES]>,
    ) -> Result<Vec<Tensor>> {
        let inputs = inputs.reshape([
            self.directions,
            self.steps,
            self.batch,
            self.gates * self.hidden,
        ])?;
        let inputs = self.reorder_steps(&inputs.transpose(0, 1)?)?;
        let (lengths, within) = self.lengths()?.unzip();
        let active = within
            .as_ref()
            .map(|within| self.reorder_steps(within))
            .transpose()?;

        let mut states = self.initial_states()?;
        // An empty start gives the history its shape, even if there are no steps.
        let mut history = vec![states[0].unsqueeze(0)?.slice(0, ..0)?];
        for step in 0..self.steps {
            let at_step = |x: &Tensor| x.slice(0, step..=step)?.squeeze(0);
            let next = cell(&at_step(&inputs)?, &states)?;
            // Past its end a sequence keeps its state, so in reverse it starts from its own last step.
            let active = active.as_ref().map(at_step).transpose()?;
            for (state, next) in states.iter_mut().zip(next) {
                *state = match &active {
                    Some(active) => active.select(&next, &*state)?,
                    None => next,
                };
            }
            history.push(states[0].unsqueeze(0)?);
        }

        let history =
            self.reorder_steps(&Tensor::concat(&history.iter().collect::<Vec<_>>(), 0)?)?;
        let started = lengths.map(|lengths| lengths.gt(0)).transpose()?;
        let mut outputs = vec![self.output(&history, within.as_ref(), &[2, 0, 1, 3])?];
        for state in &states {
            outputs.push(self.output(state, started.as_ref(), &[1, 0, 2])?);
        }
        Ok(outputs)
    }

    /// Converts `[steps, directions, ...]` between the order of time and the order in which steps are run.
    fn reorder_steps(&self, x: &Tensor) -> Result<Tensor> {
        let backward = x.slice_by(0, .., -1)?;
        if self.directions == 2 {
            Tensor::concat(&[&x.slice(1, ..1)?, &backward.slice(1, 1..)?], 1)
        } else if self.reverses {
            Ok(backward)
        } else {
            Ok(x.clone())
        }
    }

    /// The lengths as `[batch, 1]`, and where `[steps, directions, batch, 1]` lies within them.
    fn lengths(&self) -> Result<Option<(Tensor, Tensor)>> {
        let Some(lengths) = self.node.optional_input(4) else {
            return Ok(None);
        };
        let lengths = shaped("sequence_lens", lengths, &[self.batch])?;
        let lengths = checked_below(lengths, self.steps + 1)?.unsqueeze(1)?;
        let steps = positions(&self.x, self.steps, DType::I32)?.reshape([self.steps, 1, 1, 1])?;
        let within =
            steps
                .lt(&lengths)?
                .broadcast_to([self.steps, self.directions, self.batch, 1])?;
        Ok(Some((lengths, within)))
    }

    fn initial_states<const STATES: usize>(&self) -> Result<[Tensor; STATES]> {
        let shape = [self.directions, self.batch, self.hidden];
        let zeros = filled(&self.x, 0, self.x.dtype(), shape)?;
        let mut states = std::array::from_fn(|_| zeros.clone());
        for (index, state) in states.iter_mut().enumerate() {
            let Some(given) = self.node.optional_input(INITIAL_STATES + index) else {
                continue;
            };
            let given = if self.batch_first {
                given.transpose(0, 1)?
            } else {
                given.clone()
            };
            *state = shaped("an initial state", &given, &shape)?.cast(self.x.dtype())?;
        }
        Ok(states)
    }

    /// An output in the node's type and layout, with zeros where it is not `valid`.
    fn output(&self, x: &Tensor, valid: Option<&Tensor>, batch_first: &[usize]) -> Result<Tensor> {
        let x = match valid {
            Some(valid) => valid.select(x, 0)?,
            None => x.clone(),
        };
        let x = x.cast(self.node.input(0)?.dtype())?;
        if self.batch_first {
            x.permute(batch_first)
        } else {
            Ok(x)
        }
    }
}
