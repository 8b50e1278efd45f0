//! Ops that put elements in other places.

use kernscope_graph::{Reduction, View, ops};
use kernscope_tensor::{HostTensor, Layout, Result, Scalar, TensorType, room_for};

use super::elements::element;
use super::elementwise::combine;

pub(super) fn view(view: &View, x: &HostTensor) -> Result<HostTensor> {
    // A contiguous layout never needs a copy, so there is always a view.
    match view.apply(&Layout::contiguous(x.shape()))? {
        Some(layout) => x.view(&layout),
        None => Ok(x.clone()),
    }
}

pub(super) fn concat(inputs: &[HostTensor], axis: usize, ty: &TensorType) -> Result<HostTensor> {
    let outer = ty.shape[..axis].iter().product::<usize>();
    let mut data = room_for(ty.bytes())?;
    for block in 0..outer {
        for input in inputs {
            let size = input.bytes().len() / outer;
            data.extend_from_slice(&input.bytes()[block * size..][..size]);
        }
    }
    HostTensor::from_bytes(ty.clone(), data)
}

pub(super) fn gather(
    x: &HostTensor,
    indices: &HostTensor,
    axis: usize,
    ty: &TensorType,
) -> Result<HostTensor> {
    let size = x.shape()[axis];
    let positions = resolve(indices, x, axis)?;
    let entry = x.shape()[axis + 1..].iter().product::<usize>() * x.dtype().size();
    let mut data = room_for(ty.bytes())?;
    for block in x.bytes().chunks_exact(size * entry) {
        for position in &positions {
            data.extend_from_slice(&block[position * entry..][..entry]);
        }
    }
    HostTensor::from_bytes(ty.clone(), data)
}

pub(super) fn take_along(
    x: &HostTensor,
    positions: &HostTensor,
    axis: usize,
    ty: &TensorType,
) -> Result<HostTensor> {
    let length = x.shape()[axis];
    let inner: usize = x.shape()[axis + 1..].iter().product();
    let size = x.dtype().size();
    let mut data = room_for(ty.bytes())?;
    for (item, position) in positions.to_vec::<i64>()?.into_iter().enumerate() {
        let outer = item / inner / ty.shape[axis];
        let position = (position as u32 as usize).min(length - 1);
        let element = (outer * length + position) * inner + item % inner;
        data.extend_from_slice(&x.bytes()[element * size..][..size]);
    }
    HostTensor::from_bytes(ty.clone(), data)
}

pub(super) fn scatter(
    x: &HostTensor,
    indices: &HostTensor,
    updates: &HostTensor,
    axis: usize,
    reduction: Option<Reduction>,
) -> Result<HostTensor> {
    let positions = resolve(indices, x, axis)?;
    let entry = x.shape()[axis + 1..].iter().product::<usize>();
    // Where each entry of the updates starts in the result.
    let blocks = (0..x.shape().elements()).step_by(x.shape()[axis] * entry);
    let starts = blocks.flat_map(|block| {
        positions
            .iter()
            .map(move |position| block + position * entry)
    });

    let Some(reduction) = reduction else {
        let size = x.dtype().size();
        let mut data = room_for(x.bytes().len())?;
        data.extend_from_slice(x.bytes());
        for (start, update) in starts.zip(updates.bytes().chunks_exact(entry * size)) {
            data[start * size..][..update.len()].copy_from_slice(update);
        }
        return HostTensor::from_bytes(x.ty().clone(), data);
    };
    let function = reduction.function();
    let mut values = room_for(x.shape().elements())?;
    values.extend(x.scalars());
    for (from, to) in starts.flat_map(|start| start..start + entry).enumerate() {
        let update = element(updates, from);
        values[to] = combine(function, values[to], update, x.dtype());
    }
    HostTensor::from_scalars(x.ty().clone(), values)
}

pub(super) fn dynamic_update_slice(
    x: &HostTensor,
    update: &HostTensor,
    starts: &HostTensor,
    axis: usize,
) -> Result<HostTensor> {
    let size = x.shape()[axis];
    let replaced = update.shape()[axis];
    let entry = x.shape()[axis + 1..].iter().product::<usize>() * x.dtype().size();
    let slice_bytes = replaced * entry;
    let mut data = room_for(x.bytes().len())?;
    data.extend_from_slice(x.bytes());
    for (block, start) in starts.scalars().enumerate() {
        let first = block * size + (start.to_i128().max(0) as usize).min(size - replaced);
        data[first * entry..][..slice_bytes]
            .copy_from_slice(&update.bytes()[block * slice_bytes..][..slice_bytes]);
    }
    HostTensor::from_bytes(x.ty().clone(), data)
}

/// The entry of `x` that each index stands for.
fn resolve(indices: &HostTensor, x: &HostTensor, axis: usize) -> Result<Vec<usize>> {
    let limit = x.shape()[axis] as i128;
    let position = |index: Scalar| {
        let index = index.to_i128();
        if !(-limit..limit).contains(&index) {
            return Err(ops::index_error(index, indices.dtype(), limit as usize));
        }
        Ok(index.rem_euclid(limit) as usize)
    };
    indices.scalars().map(position).collect()
}
