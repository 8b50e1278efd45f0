//! Recurrent layers.

use kernscope_graph::ops::{Recurrence, RecurrentCell, RecurrentPass};
use kernscope_graph::{Arg, Expr, Function, Op};
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check_with, gpu};
use super::tensors::{FLOATS, TestStorage, Viewed, storage};
use crate::codegen::{LaunchPlan, LaunchPlanner};
use crate::device::Capabilities;
use crate::kernels::recurrence::{looped_recurrence, matmul_recurrence, stepped_recurrence};

const PLAIN_LSTM: RecurrentCell = RecurrentCell::Lstm {
    peepholes: false,
    coupled: false,
};
const CELLS: [RecurrentCell; 5] = [
    RecurrentCell::Rnn,
    RecurrentCell::Gru {
        linear_before_reset: false,
    },
    RecurrentCell::Gru {
        linear_before_reset: true,
    },
    PLAIN_LSTM,
    RecurrentCell::Lstm {
        peepholes: true,
        coupled: true,
    },
];

#[derive(Clone, Debug)]
struct LayerCase {
    cell: RecurrentCell,
    /// Whether each direction is reversed.
    reversed: Vec<bool>,
    steps: usize,
    batch: usize,
    hidden: usize,
    weight_type: DType,
    quantised: bool,
    storage: TestStorage,
}

impl LayerCase {
    fn new(cell: RecurrentCell, steps: usize, batch: usize, hidden: usize) -> Self {
        Self {
            cell,
            reversed: vec![false, true],
            steps,
            batch,
            hidden,
            weight_type: DType::F16,
            quantised: false,
            storage: TestStorage::dense(1),
        }
    }

    /// The second direction has gates of its own.
    fn op(&self) -> Op {
        let count = match self.cell {
            RecurrentCell::Rnn => 1,
            RecurrentCell::Gru { .. } => 2,
            RecurrentCell::Lstm { .. } => 3,
        };
        let mut gates = Expr::unary(Function::Sigmoid);
        let mut directions = Vec::new();
        for &is_reversed in &self.reversed {
            let mut activations = vec![gates.clone()];
            activations.resize(count, Expr::unary(Function::Tanh));
            directions.push(RecurrentPass {
                is_reversed,
                activations,
            });
            gates = gates.then(Function::Mul, Arg::Constant(0.75.into(), DType::F32));
        }
        Op::from(Recurrence {
            cell: self.cell,
            directions,
            quantised: self.quantised,
        })
    }

    /// The weights are so small that errors fade from step to step.
    fn inputs(&self) -> Vec<Viewed> {
        let &Self {
            cell,
            steps,
            batch,
            hidden,
            storage,
            ..
        } = self;
        let directions = self.reversed.len();
        let width = cell.gates() * hidden;
        let greatest_weight = (hidden as f64).sqrt().recip();
        let weight = |random: &mut fastrand::Rng| {
            if self.quantised {
                random.i64(-255..=255).into()
            } else {
                (greatest_weight * (2.0 * random.f64() - 1.0)).into()
            }
        };
        let length = |random: &mut fastrand::Rng| match random.u8(..4) {
            0 => random.i64(0..=steps as i64).into(),
            _ => (steps as i64).into(),
        };
        let mut inputs = vec![
            storage.tensor(DType::F32, &[steps, batch, directions, width]),
            storage.tensor_of(self.weight_type, &[directions, width, hidden], weight),
            storage.tensor(DType::F32, &[cell.states(), batch, directions, hidden]),
            storage.tensor_of(DType::I32, &[batch], length),
        ];
        if cell.coefficient_rows() > 0 {
            let shape = [directions, cell.coefficient_rows() * hidden];
            inputs.push(storage.tensor(DType::F32, &shape));
        }
        if self.quantised {
            let scale =
                |random: &mut fastrand::Rng| (random.f64() * greatest_weight / 255.0).into();
            inputs.push(storage.tensor_of(DType::F32, &[directions, width], scale));
        }
        inputs
    }

    fn check(&self, portable: bool, kernel: LaunchPlanner) {
        check_with(gpu(portable), self.op(), &self.inputs(), kernel);
    }
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn layers_in_any_storage(
        cell in select(&CELLS[..]),
        reversed in prop::collection::vec(any::<bool>(), 1..=2),
        steps in 1..6_usize,
        batch in select(&[1, 2, 3, 7][..]),
        hidden in select(&[1, 3, 8, 17, 40][..]),
        weight_type in select(FLOATS),
        storage in storage(),
        portable in any::<bool>(),
        loops in any::<bool>(),
    ) {
        let case = LayerCase { reversed, weight_type, storage, ..LayerCase::new(cell, steps, batch, hidden) };
        case.check(portable, if loops { looped_recurrence } else { stepped_recurrence });
    }
}

#[test]
fn every_cell_looped_and_stepped() {
    for cell in CELLS {
        LayerCase::new(cell, 3, 2, 70).check(true, looped_recurrence);
        LayerCase::new(cell, 3, 19, 70).check(false, stepped_recurrence);
    }
}

#[test]
fn wide_layers_and_large_batches() {
    LayerCase::new(PLAIN_LSTM, 3, 1, 128).check(false, looped_recurrence);
    LayerCase::new(PLAIN_LSTM, 3, 1, 256).check(false, stepped_recurrence);
    LayerCase::new(PLAIN_LSTM, 2, 37, 130).check(true, stepped_recurrence);
}

/// The kernel is told of one compute unit, so that a small layer counts as large.
#[test]
fn matmuls_between_the_cells() {
    fn on_one_unit(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
        let mut capabilities = capabilities.clone();
        capabilities.compute_units = 1;
        matmul_recurrence(&capabilities, call)
    }
    for (cell, portable) in [(PLAIN_LSTM, false), (CELLS[1], true), (CELLS[2], false)] {
        let case = LayerCase {
            weight_type: DType::F32,
            ..LayerCase::new(cell, 3, 19, 70)
        };
        case.check(portable, on_one_unit);
    }
    // In one step, a state that is a multiple of 1/64 meets no rounding to `f16`.
    let case = LayerCase::new(CELLS[4], 1, 19, 70);
    let mut inputs = case.inputs();
    let coarse = |random: &mut fastrand::Rng| (f64::from(random.i8(..)) / 64.0).into();
    inputs[2] = case.storage.tensor_of(DType::F32, &[2, 19, 2, 70], coarse);
    check_with(gpu(false), case.op(), &inputs, on_one_unit);
}

#[test]
fn states_carry_over_many_dispatches() {
    LayerCase::new(PLAIN_LSTM, 75, 2, 5).check(false, stepped_recurrence);
    for cell in [PLAIN_LSTM, CELLS[1]] {
        LayerCase::new(cell, 3001, 1, 3).check(false, looped_recurrence);
    }
}

#[test]
fn quantised_states() {
    let case = |batch| LayerCase {
        quantised: true,
        ..LayerCase::new(PLAIN_LSTM, 3, batch, 10)
    };
    case(1).check(false, looped_recurrence);
    case(5).check(true, stepped_recurrence);
}
