//! The threshold of top-k and top-p sampling, by a sort.

use kernscope_tensor::{HostTensor, Result, TensorType};

pub(super) fn cutoff(inputs: &[HostTensor], ty: &TensorType) -> Result<HostTensor> {
    let length = inputs[0].shape()[1];
    let values = inputs[0].to_vec::<f32>()?;
    let weights = inputs[1].to_vec::<u32>()?;
    let targets = inputs[2].to_vec::<u32>()?;

    let rows = values.chunks(length).zip(weights.chunks(length));
    let mut cutoffs = Vec::new();
    for ((values, weights), target) in rows.zip(targets) {
        cutoffs.push(cutoff_of_row(values, weights, target));
    }
    HostTensor::new(&cutoffs, ty.shape.clone())
}

fn cutoff_of_row(values: &[f32], weights: &[u32], target: u32) -> f32 {
    if target == 0 {
        return f32::NEG_INFINITY;
    }
    let mut descending: Vec<_> = values.iter().zip(weights).collect();
    descending.sort_unstable_by(|(a, _), (b, _)| b.total_cmp(a));
    let mut total = 0;
    for (&value, &weight) in descending {
        total += u64::from(weight);
        if total >= u64::from(target) {
            return value;
        }
    }
    f32::NEG_INFINITY
}
