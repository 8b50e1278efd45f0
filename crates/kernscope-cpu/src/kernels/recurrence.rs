//! Recurrent layers. The values of a gate or a state are `[batch, hidden]`.

use std::ops::Range;

use kernscope_graph::Expr;
use kernscope_graph::ops::{Recurrence, RecurrentCell};
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, TensorType, room_for};

use super::elements::{from_f64s, to_f64s};
use super::elementwise::map;
use super::matmul::multiply;
use super::quantisation::Quantisation;

pub(super) fn recurrence(
    op: &Recurrence,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let steps = inputs[0].shape()[0];
    let hidden = ty.shape[3];
    let lengths = inputs[3].to_vec::<i32>()?;
    let mut result = room_for(ty.shape.elements())?;
    result.resize(ty.shape.elements(), 0.0);

    for (number, direction) in op.directions.iter().enumerate() {
        let cell = HostCell::new(op, inputs, number)?;
        let mut store = |entry: usize, index: usize, value: f64| {
            let sequence = entry * lengths.len() + index / hidden;
            result[(sequence * op.directions.len() + number) * hidden + index % hidden] = value;
        };
        let mut states = Vec::new();
        for state in 0..op.cell.states() {
            states.push(entry(&inputs[2], state, number, 0..hidden)?);
        }
        for done in 0..steps {
            let step = if direction.is_reversed {
                steps - 1 - done
            } else {
                done
            };
            let next = cell.advance(&cell.gate_inputs(&inputs[0], step, number)?, &states)?;
            for index in 0..lengths.len() * hidden {
                if (step as i64) < i64::from(lengths[index / hidden]) {
                    store(step, index, next[0][index]);
                    for (state, next) in states.iter_mut().zip(&next) {
                        state[index] = next[index];
                    }
                }
            }
        }
        for (state, values) in states.iter().enumerate() {
            for (index, &value) in values.iter().enumerate() {
                store(steps + state, index, value);
            }
        }
    }
    from_f64s(ty, &result)
}

/// Some columns of `[entries, batch, directions, columns]`, in one entry and one direction.
fn entry(
    x: &HostTensor,
    entry: usize,
    direction: usize,
    columns: Range<usize>,
) -> Result<Vec<f64>> {
    let layout = Layout::contiguous(x.shape())
        .slice(0, entry, 1, 1)?
        .slice(2, direction, 1, 1)?
        .slice(3, columns.start, columns.len(), 1)?;
    to_f64s(&x.view(&layout)?)
}

/// The cell of one direction.
struct HostCell<'a> {
    kind: RecurrentCell,
    activations: &'a [Expr],
    dtype: DType,
    hidden: usize,
    /// For each gate, the right operand of its product.
    weights: Vec<Vec<f64>>,
    coefficients: Vec<f64>,
    /// The scale of each column of the weights, if they are quantised.
    scales: Option<Vec<f64>>,
}

impl<'a> HostCell<'a> {
    fn new(op: &'a Recurrence, inputs: &[HostTensor], direction: usize) -> Result<Self> {
        let hidden = inputs[1].shape()[2];
        let of_direction = |x: &HostTensor| Layout::contiguous(x.shape()).slice(0, direction, 1, 1);
        let row = |x: &HostTensor| to_f64s(&x.view(&of_direction(x)?)?);
        let mut cell = Self {
            kind: op.cell,
            activations: &op.directions[direction].activations,
            dtype: inputs[0].dtype(),
            hidden,
            weights: Vec::new(),
            coefficients: Vec::new(),
            scales: None,
        };
        for gate in 0..op.cell.gates() {
            let matrix = of_direction(&inputs[1])?.slice(1, gate * hidden, hidden, 1)?;
            let transposed = inputs[1].view(&matrix.permute(&[0, 2, 1])?)?;
            cell.weights.push(to_f64s(&transposed)?);
        }
        if op.cell.coefficient_rows() > 0 {
            cell.coefficients = row(&inputs[4])?;
        }
        if op.quantised {
            cell.scales = Some(row(&inputs[inputs.len() - 1])?);
        }
        Ok(cell)
    }

    fn gate_inputs(&self, x: &HostTensor, step: usize, direction: usize) -> Result<Vec<Vec<f64>>> {
        let columns = |gate| gate * self.hidden..(gate + 1) * self.hidden;
        (0..self.kind.gates())
            .map(|gate| entry(x, step, direction, columns(gate)))
            .collect()
    }

    /// The states after one step, from its input for each gate.
    fn advance(&self, x: &[Vec<f64>], states: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        let h = &states[0];
        match self.kind {
            RecurrentCell::Rnn => {
                let product = self.product(0, h)?;
                let next = self.activate(0, h.len(), |at| product[at] + x[0][at])?;
                Ok(vec![next])
            }
            RecurrentCell::Gru {
                linear_before_reset,
            } => self.gru(x, h, linear_before_reset),
            RecurrentCell::Lstm { peepholes, coupled } => {
                self.lstm(x, h, &states[1], peepholes, coupled)
            }
        }
    }

    fn gru(&self, x: &[Vec<f64>], h: &[f64], linear_before_reset: bool) -> Result<Vec<Vec<f64>>> {
        let count = h.len();
        let gate = |gate: usize| {
            let product = self.product(gate, h)?;
            self.activate(0, count, |at| product[at] + x[gate][at])
        };
        let update = gate(0)?;
        let reset = gate(1)?;
        let from_state = if linear_before_reset {
            let product = self.product(2, h)?;
            self.rounded(count, |at| {
                reset[at] * (product[at] + self.coefficient(0, at))
            })
        } else {
            self.product(2, &self.rounded(count, |at| reset[at] * h[at]))?
        };
        let candidate = self.activate(1, count, |at| from_state[at] + x[2][at])?;
        let next = self.rounded(count, |at| {
            (1.0 - update[at]) * candidate[at] + update[at] * h[at]
        });
        Ok(vec![next])
    }

    fn lstm(
        &self,
        x: &[Vec<f64>],
        h: &[f64],
        c: &[f64],
        peepholes: bool,
        coupled: bool,
    ) -> Result<Vec<Vec<f64>>> {
        let count = h.len();
        let gate = |gate: usize, cell_state: &[f64]| {
            let product = self.product(gate, h)?;
            self.activate(0, count, |at| {
                let mut sum = product[at] + x[gate][at];
                if peepholes {
                    sum += self.coefficient(gate, at) * cell_state[at];
                }
                sum
            })
        };
        let input = gate(0, c)?;
        let forget = if coupled {
            self.rounded(count, |at| 1.0 - input[at])
        } else {
            gate(2, c)?
        };
        let product = self.product(3, h)?;
        let candidate = self.activate(1, count, |at| product[at] + x[3][at])?;
        let next_c = self.rounded(count, |at| forget[at] * c[at] + input[at] * candidate[at]);
        let output = gate(1, &next_c)?;
        let squashed = self.activate(2, count, |at| next_c[at])?;
        let next_h = self.rounded(count, |at| output[at] * squashed[at]);
        Ok(vec![next_h, next_c])
    }

    /// A state times the weights of one gate.
    fn product(&self, gate: usize, state: &[f64]) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; state.len()];
        let Some(scales) = &self.scales else {
            multiply(state, &self.weights[gate], &mut sums, self.hidden)?;
            return Ok(sums);
        };
        let quantisation = Quantisation::covering(state);
        let zero_point = f64::from(quantisation.zero_point);
        let centre = |&value: &f64| f64::from(quantisation.encode(value)) - zero_point;
        let centred: Vec<_> = state.iter().map(centre).collect();
        multiply(&centred, &self.weights[gate], &mut sums, self.hidden)?;
        let scale = |at: usize| scales[gate * self.hidden + at % self.hidden];
        Ok(self.rounded(sums.len(), |at| {
            sums[at] * f64::from(quantisation.scale * scale(at) as f32)
        }))
    }

    fn coefficient(&self, row: usize, at: usize) -> f64 {
        self.coefficients[row * self.hidden + at % self.hidden]
    }

    /// The activation of this number, applied to each of `count` values.
    fn activate(
        &self,
        number: usize,
        count: usize,
        value: impl Fn(usize) -> f64,
    ) -> Result<Vec<f64>> {
        let ty = TensorType::new(self.dtype, [count]);
        let values = HostTensor::from_scalars(ty.clone(), (0..count).map(value))?;
        to_f64s(&map(&self.activations[number], &[values], &ty)?)
    }

    /// Each of `count` values, rounded to the type of the states.
    fn rounded(&self, count: usize, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let round = |value: f64| Scalar::Float(value).cast(self.dtype).to_f64();
        (0..count).map(value).map(round).collect()
    }
}
