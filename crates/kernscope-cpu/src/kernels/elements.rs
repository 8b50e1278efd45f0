//! Reading and making the elements of host tensors, whatever their type.

use std::ops::Range;

use kernscope_platform::threads;
use kernscope_tensor::{DType, HostTensor, Result, Scalar, TensorType, f16, room_for};

/// Makes a tensor in parallel. Each thread calls `worker` for a function from an index to its element.
pub(super) fn generate<F>(ty: &TensorType, worker: impl Fn() -> F + Sync) -> Result<HostTensor>
where
    F: FnMut(usize) -> Scalar,
{
    const CHUNK: usize = 4096;
    let size = ty.dtype.size();
    let mut data = room_for(ty.bytes())?;
    data.resize(ty.bytes(), 0);
    threads::for_each_chunk(&mut data, CHUNK * size, |chunk, bytes| {
        let mut element = worker();
        for (index, bytes) in bytes.chunks_exact_mut(size).enumerate() {
            let bits = element(chunk * CHUNK + index).to_bits(ty.dtype);
            bytes.copy_from_slice(&bits.to_le_bytes()[..size]);
        }
    })?;
    HostTensor::from_bytes(ty.clone(), data)
}

/// The element at an index that inference has shown to be in range.
#[inline]
pub(super) fn element(x: &HostTensor, index: usize) -> Scalar {
    x.get(index)
        .unwrap_or_else(|| unreachable!("{index} is outside {}", x.ty()))
}

pub(super) fn to_f64s(x: &HostTensor) -> Result<Vec<f64>> {
    let mut values = room_for(x.shape().elements())?;
    append_f64s(x, 0..x.shape().elements(), &mut values);
    Ok(values)
}

/// Appends a range of the elements. The types of most weights are spared the detour through `Scalar`.
pub(super) fn append_f64s(x: &HostTensor, range: Range<usize>, values: &mut Vec<f64>) {
    match x.dtype() {
        DType::F32 => {
            let words = x.bytes().as_chunks().0[range].iter();
            values.extend(words.map(|&word| f64::from(f32::from_le_bytes(word))));
        }
        DType::F16 => {
            let words = x.bytes().as_chunks().0[range].iter();
            values.extend(words.map(|&word| f16::from_le_bytes(word).to_f64()));
        }
        _ => values.extend(range.map(|index| element(x, index).to_f64())),
    }
}

pub(super) fn from_f64s(ty: &TensorType, values: &[f64]) -> Result<HostTensor> {
    generate(ty, || |index| values[index].into())
}
