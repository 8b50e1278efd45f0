//! Ops that copy elements without looking at them.

use kernscope_tensor::{HostTensor, Result, TensorType, ensure};

use super::room_for;

pub(super) fn concat(inputs: &[HostTensor], axis: usize, ty: &TensorType) -> Result<HostTensor> {
    let (outer, mut data) = (ty.shape[..axis].iter().product::<usize>(), room_for(ty.bytes())?);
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
    let resolve = |index: kernscope_tensor::Scalar| {
        let (index, limit) = (index.to_i128(), size as i128);
        ensure!(
            (-limit..limit).contains(&index),
            "index {index} is out of range for axis {axis} of {}",
            x.ty()
        );
        Ok(index.rem_euclid(limit) as usize)
    };
    let positions = indices.scalars().map(resolve).collect::<Result<Vec<_>>>()?;
    let entry = x.shape()[axis + 1..].iter().product::<usize>() * x.dtype().size();
    let mut data = room_for(ty.bytes())?;
    for block in x.bytes().chunks_exact(size * entry) {
        for position in &positions {
            data.extend_from_slice(&block[position * entry..][..entry]);
        }
    }
    HostTensor::from_bytes(ty.clone(), data)
}
