//! Linear attention, one step after another.

use kernscope_graph::ops::LinearAttention;
use kernscope_platform::threads;
use kernscope_tensor::{HostTensor, Result, TensorType, room_for};

use super::elements::{from_f64s, to_f64s};

pub(super) fn linear_attention(
    op: &LinearAttention,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let steps = inputs[0].shape()[2];
    let queries_per_step = inputs[0].shape()[3];
    let depth = inputs[0].shape()[4];
    let width = ty.shape[3];
    let queries = to_f64s(&inputs[0])?;
    let keys = to_f64s(&inputs[1])?;
    let values = to_f64s(&inputs[2])?;
    let decay = to_f64s(&inputs[3])?;
    let first_states = to_f64s(&inputs[4])?;
    let rates = op.delta_rule.then(|| to_f64s(&inputs[5])).transpose()?;

    let mut result = room_for(ty.shape.elements())?;
    result.resize(ty.shape.elements(), 0.0);
    threads::for_each_chunk(&mut result, ty.shape[2] * width, |head, result| {
        let (reads, state) = result.split_at_mut(steps * queries_per_step * width);
        state.copy_from_slice(&first_states[head * depth * width..][..depth * width]);
        for step in 0..steps {
            let token = head * steps + step;
            let key = &keys[token * depth..][..depth];
            for (row, factor) in state.chunks_mut(width).zip(&decay[token * depth..]) {
                row.iter_mut().for_each(|entry| *entry *= factor);
            }

            let mut written = values[token * width..][..width].to_vec();
            if let Some(rates) = &rates {
                for (value, recalled) in written.iter_mut().zip(read(state, key)) {
                    *value = rates[token] * (*value - recalled);
                }
            }
            for (row, &factor) in state.chunks_mut(width).zip(key) {
                add_multiple(row, &written, factor);
            }

            for index in 0..queries_per_step {
                let query = &queries[(token * queries_per_step + index) * depth..][..depth];
                let row = step * queries_per_step + index;
                reads[row * width..][..width].copy_from_slice(&read(state, query));
            }
        }
    })?;
    from_f64s(ty, &result)
}

/// The sum of the state's rows, weighted by a key or a query.
fn read(state: &[f64], weights: &[f64]) -> Vec<f64> {
    let width = state.len() / weights.len();
    let mut sums = vec![0.0; width];
    for (row, &weight) in state.chunks(width).zip(weights) {
        add_multiple(&mut sums, row, weight);
    }
    sums
}

fn add_multiple(sums: &mut [f64], row: &[f64], factor: f64) {
    for (sum, value) in sums.iter_mut().zip(row) {
        *sum += factor * value;
    }
}
