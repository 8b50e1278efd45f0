//! Ops that put elements in other places.

use kernscope_graph::{Op, Reduction};
use kernscope_tensor::{HostTensor, Result, Scalar, TensorType};

use super::elementwise::apply;
use super::{element, room_for};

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
    let function = reduction.monoid(x.dtype()).0;
    let mut values = room_for(x.shape().elements())?;
    values.extend(x.scalars());
    for (from, to) in starts.flat_map(|start| start..start + entry).enumerate() {
        let update = element(updates, from);
        values[to] = apply(function, [values[to], update, update], x.dtype());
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
    let stretch = replaced * entry;
    let mut data = room_for(x.bytes().len())?;
    data.extend_from_slice(x.bytes());
    for (block, start) in starts.scalars().enumerate() {
        let first = block * size + (start.to_i128().max(0) as usize).min(size - replaced);
        data[first * entry..][..stretch]
            .copy_from_slice(&update.bytes()[block * stretch..][..stretch]);
    }
    HostTensor::from_bytes(x.ty().clone(), data)
}

/// The entry of `x` that each index stands for.
fn resolve(indices: &HostTensor, x: &HostTensor, axis: usize) -> Result<Vec<usize>> {
    let limit = x.shape()[axis] as i128;
    let position = |index: Scalar| {
        let inside = (-limit..limit).contains(&index.to_i128());
        let outside = || Op::index_error(index.to_i128(), indices.dtype(), limit as usize);
        inside
            .then(|| index.to_i128().rem_euclid(limit) as usize)
            .ok_or_else(outside)
    };
    indices.scalars().map(position).collect()
}
