//! Resampling, one axis at a time.

use kernscope_graph::ops;
use kernscope_tensor::{HostTensor, Result, TensorType, room_for};

use super::elements::{element, generate, to_f64s};

pub(super) fn resample(
    op: &ops::Resample,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let (tables, rest) = op.tables(inputs);
    let mut y = inputs[0].clone();
    for (index, axis) in op.axes.clone().enumerate().rev() {
        y = if op.weighted {
            blend(&y, axis, &tables[index], &rest[index])?
        } else {
            copy(&y, axis, &tables[index], &rest[0])?
        };
    }
    y.cast(ty.dtype)
}

fn copy(x: &HostTensor, axis: usize, table: &HostTensor, fill: &HostTensor) -> Result<HostTensor> {
    let length = x.shape()[axis];
    let inner: usize = x.shape()[axis + 1..].iter().product();
    let entry = inner * x.dtype().size();
    let filled = fill.bytes().repeat(inner);
    let ty = TensorType::new(x.dtype(), x.shape().with(axis, table.shape()[1]));
    let mut data = room_for(ty.bytes())?;
    for block in x.bytes().chunks_exact(length * entry) {
        for index in table.scalars() {
            data.extend_from_slice(match usize::try_from(index.to_i128()) {
                Ok(index) if index < length => &block[index * entry..][..entry],
                _ => &filled,
            });
        }
    }
    HostTensor::from_bytes(ty, data)
}

/// The result has the type of the weights.
fn blend(
    x: &HostTensor,
    axis: usize,
    table: &HostTensor,
    weights: &HostTensor,
) -> Result<HostTensor> {
    let length = x.shape()[axis];
    let inner: usize = x.shape()[axis + 1..].iter().product();
    let taps = table.shape()[0];
    let new_length = table.shape()[1];
    let last = length as i32 - 1;
    let indices = table.to_vec::<i32>()?;
    let factors = to_f64s(weights)?;
    let blended = |at: usize| {
        let block = at / inner / new_length;
        let position = at / inner % new_length;
        let first = block * length * inner + at % inner;
        let term = |tap: usize| {
            let in_table = tap * new_length + position;
            let index = indices[in_table].clamp(0, last) as usize;
            element(x, first + index * inner).to_f64() * factors[in_table]
        };
        (0..taps).map(term).sum::<f64>().into()
    };
    generate(
        &TensorType::new(weights.dtype(), x.shape().with(axis, new_length)),
        || blended,
    )
}
