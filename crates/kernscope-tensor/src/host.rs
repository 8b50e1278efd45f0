//! Tensors in host memory.

use bytes::Bytes;

use crate::dtype::{sealed::Decode, with_element};
use crate::{DType, Element, Layout, Result, Run, Scalar, Shape, TensorType, ensure, room_for};

const _: () = assert!(
    cfg!(target_endian = "little"),
    "files, GPUs and the host must agree on byte order"
);

/// An immutable, dense, row-major tensor in host memory. Clones share the data.
///
/// `==` compares types and bit patterns; [`Tolerance`](crate::Tolerance) compares values.
#[derive(Clone, PartialEq, Eq)]
pub struct HostTensor {
    ty: TensorType,
    /// Not aligned, so that weights can stay where they lie in a model's file.
    data: Bytes,
}

impl HostTensor {
    /// Copies values, given in row-major order, into a tensor.
    pub fn new<T: Element>(values: &[T], shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        ensure!(
            values.len() == shape.elements(),
            "{} values do not fill the shape {shape}",
            values.len()
        );
        let ty = TensorType::new(T::DTYPE, shape);
        let mut data = reserve(&ty)?;
        data.extend_from_slice(bytemuck::cast_slice(values));
        Self::from_bytes(ty, data)
    }

    /// Wraps little-endian bytes without copying them.
    pub fn from_bytes(ty: TensorType, data: impl Into<Bytes>) -> Result<Self> {
        let mut data = data.into();
        ty.shape.check()?;
        ensure!(
            data.len() == ty.bytes(),
            "{ty} takes {} bytes, but the data has {}",
            ty.bytes(),
            data.len()
        );
        if ty.dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
            data = data.iter().map(|&byte| byte.min(1)).collect();
        }
        Ok(Self { ty, data })
    }

    /// Collects values, converting each as [`Scalar::cast`] does.
    pub fn from_scalars(
        ty: TensorType,
        values: impl IntoIterator<Item = impl Into<Scalar>>,
    ) -> Result<Self> {
        let mut data = reserve(&ty)?;
        // One value too many is enough for the error, and the values may have no end.
        with_element!(ty.dtype, T => for value in values.into_iter().take(ty.shape.elements() + 1) {
            data.extend_from_slice(&value.into().to_bits(T::DTYPE).to_le_bytes()[..size_of::<T>()]);
        });
        Self::from_bytes(ty, data)
    }

    /// Gathers the elements that `layout` picks out of `storage`. A contiguous layout copies nothing.
    #[doc(hidden)]
    pub fn from_storage(dtype: DType, storage: &Bytes, layout: &Layout) -> Result<Self> {
        let ty = TensorType::new(dtype, layout.shape());
        let available = storage.len() / dtype.size();
        ensure!(
            layout.span() <= available,
            "a view of {} elements has only {available}",
            layout.span()
        );
        if layout.is_contiguous() {
            let data = storage.slice(..ty.bytes());
            return Self::from_bytes(ty, data);
        }
        let mut data = reserve(&ty)?;
        let runs = layout.runs(0..ty.shape.rank());
        with_element!(dtype, T => copy_runs::<{ size_of::<T>() }>(storage, layout.offset(), &runs, &mut data));
        Self::from_bytes(ty, data)
    }

    /// The element type and the shape.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    /// The elements as little-endian bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.data
    }

    /// Copies out the elements. `T` must be the tensor's own type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(
            T::DTYPE == self.dtype(),
            "cannot read {} as {}: cast it first",
            self.ty,
            T::DTYPE
        );
        let mut values = room_for(self.shape().elements())?;
        values.extend(self.data.chunks_exact(size_of::<T>()).map(T::decode));
        Ok(values)
    }

    /// The element at `index` in row-major order.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Scalar> {
        with_element!(self.dtype(), T => self.data.chunks_exact(size_of::<T>()).nth(index).map(|x| T::decode(x).into()))
    }

    /// The elements in row-major order, whatever their type.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> {
        (0..).map_while(|index| self.get(index))
    }

    /// The elements that `layout` picks out of this tensor's data.
    pub fn view(&self, layout: &Layout) -> Result<Self> {
        Self::from_storage(self.dtype(), &self.data, layout)
    }

    /// Converts each element as [`Scalar::cast`] does.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        Self::from_scalars(TensorType::new(dtype, self.shape()), self.scalars())
    }
}

fn reserve(ty: &TensorType) -> Result<Vec<u8>> {
    ty.shape.check()?;
    room_for(ty.bytes()).map_err(|error| error.at(ty))
}

/// Runs have at least two steps and shapes are bounded, so the recursion is at most 40 deep.
fn copy_runs<const SIZE: usize>(storage: &[u8], at: usize, runs: &[Run], out: &mut Vec<u8>) {
    match *runs {
        [] => out.extend_from_slice(&storage[at * SIZE..][..SIZE]),
        [Run { size, stride: 1 }] => out.extend_from_slice(&storage[at * SIZE..][..size * SIZE]),
        [Run { size, stride }, ref inner @ ..] => {
            for step in 0..size as isize {
                copy_runs::<SIZE>(storage, at.wrapping_add_signed(step * stride), inner, out);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_need_not_be_aligned() {
        let file = Bytes::from([&[0][..], &(i64::MAX - 1).to_le_bytes()].concat());
        let tensor =
            HostTensor::from_bytes(TensorType::new(DType::I64, []), file.slice(1..)).unwrap();
        assert_eq!(tensor.to_vec::<i64>().unwrap(), [i64::MAX - 1]);
    }

    #[test]
    fn wrong_sizes_and_types_are_errors() {
        let message = |result: Result<HostTensor>| result.unwrap_err().to_string();
        assert_eq!(
            message(HostTensor::new(&[1_u8, 2], [3])),
            "2 values do not fill the shape [3]"
        );
        let pair = HostTensor::new(&[1_u8, 2], [2]).unwrap();
        assert_eq!(
            message(pair.view(&Layout::contiguous([3]))),
            "a view of 3 elements has only 2"
        );
        assert!(pair.to_vec::<i8>().is_err());
        assert!(HostTensor::from_scalars(pair.ty().clone(), std::iter::repeat(1_u8)).is_err());
    }

    #[test]
    fn any_nonzero_byte_is_true() {
        let flags =
            HostTensor::from_bytes(TensorType::new(DType::Bool, [3]), vec![0, 1, 255]).unwrap();
        assert_eq!(flags.bytes()[..], [0, 1, 1]);
    }
}
