//! Tensors in host memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::element::{DType, Decode, Element, Scalar, decode_narrow, with_element};
use crate::host_data::{HostData, PackedElements, RangeReader};
use crate::layout::{Layout, StridedAxis};
use crate::memory::room_for;
use crate::packing::pack;
use crate::shape::{Shape, TensorType};
use crate::{Result, ensure};

const _: () = assert!(
    cfg!(target_endian = "little"),
    "files, GPUs and the host must agree on byte order"
);

/// An immutable, dense, row-major tensor in host memory. Clones share the data.
///
/// `==` compares types and bit patterns; [`Tolerance`](crate::Tolerance) compares values.
#[derive(Clone)]
pub struct HostTensor {
    ty: TensorType,
    data: HostData,
    data_id: DataId,
}

/// Names the data of a [`HostTensor`]. Clones and reshapes share it, and no other data ever gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataId(u64);

impl DataId {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl PartialEq for HostTensor {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && self.bytes() == other.bytes()
    }
}

impl Eq for HostTensor {}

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
        check_length(&ty, data.len())?;
        if ty.dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
            data = data.iter().map(|&byte| byte.min(1)).collect();
        }
        if ty.dtype.bits() < 8 {
            let mask = (1 << ty.dtype.bits()) - 1;
            if data.iter().any(|&byte| byte > mask) {
                data = data.iter().map(|&byte| byte & mask).collect();
            }
        }
        Ok(Self {
            ty,
            data: HostData::InMemory(data),
            data_id: DataId::next(),
        })
    }

    /// Like [`HostTensor::from_bytes`], but elements of fewer than eight bits are packed, as in an ONNX file: without
    /// gaps, and with the first in the lowest bits. They stay so until the host reads them.
    pub fn from_packed_bytes(ty: TensorType, data: impl Into<Bytes>) -> Result<Self> {
        let data = data.into();
        Self::from_bytes(TensorType::new(DType::U8, [data.len()]), data)?.reinterpret_packed(ty)
    }

    /// A vector of the `length` bytes at `start` of a file. They are read when they are first looked at, and are then
    /// kept. Uploading them, as a weight, keeps nothing.
    pub fn in_file(reader: RangeReader, start: u64, length: usize) -> Self {
        Self {
            ty: TensorType::new(DType::U8, [length]),
            data: HostData::in_file(reader, start, length),
            data_id: DataId::next(),
        }
    }

    /// Whether it is from [`HostTensor::in_file`].
    pub fn is_in_file(&self) -> bool {
        matches!(self.data, HostData::InFile(_))
    }

    /// The same tensor in memory. If it is in a file, this one does not keep what was read.
    #[must_use]
    pub fn to_memory(&self) -> Self {
        Self {
            data: self.data.to_memory(),
            ..self.clone()
        }
    }

    /// A range of the first axis, if there is one. It neither copies nor reads.
    pub fn rows(&self, rows: Range<usize>) -> Option<Self> {
        let &row_count = self.shape().first()?;
        if rows.start > rows.end || rows.end > row_count {
            return None;
        }
        let row_bytes = self.data.len() / row_count.max(1);
        Some(Self {
            ty: TensorType::new(self.dtype(), self.shape().with(0, rows.len())),
            data: self
                .data
                .slice(rows.start * row_bytes..rows.end * row_bytes),
            data_id: DataId::next(),
        })
    }

    /// Collects values, converting each as [`Scalar::cast`] does.
    pub fn from_scalars(
        ty: TensorType,
        values: impl IntoIterator<Item = impl Into<Scalar>>,
    ) -> Result<Self> {
        let mut data = reserve(&ty)?;
        // One value too many is enough for the error, and the values may have no end.
        let values = values.into_iter().take(ty.shape.elements() + 1);
        with_element!(ty.dtype,
            T => for value in values {
                data.extend_from_slice(&value.into().to_bits(T::DTYPE).to_le_bytes()[..size_of::<T>()]);
            },
            narrow => data.extend(values.map(|value| value.into().to_bits(ty.dtype) as u8))
        );
        Self::from_bytes(ty, data)
    }

    /// Gathers the elements that `layout` picks out of `storage`. A contiguous layout copies nothing.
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
        let axes = layout.coalesced(0..ty.shape.rank());
        with_element!(dtype,
            T => copy_strided::<{ size_of::<T>() }>(storage, layout.offset(), &axes, &mut data),
            narrow => copy_strided::<1>(storage, layout.offset(), &axes, &mut data)
        );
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
    #[inline]
    pub fn bytes(&self) -> &Bytes {
        self.data.bytes()
    }

    /// The elements as [`HostTensor::from_packed_bytes`] takes them.
    pub fn to_packed_bytes(&self) -> Bytes {
        match &self.data {
            HostData::Packed(elements) => elements.packed(),
            _ if self.dtype().bits() < 8 => pack(self.bytes(), self.dtype().bits()).into(),
            _ => self.bytes().clone(),
        }
    }

    /// The id of its data, by which a device knows a weight that it already has.
    pub fn data_id(&self) -> DataId {
        self.data_id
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
        values.extend(self.bytes().chunks_exact(size_of::<T>()).map(T::decode));
        Ok(values)
    }

    /// The element at `index` in row-major order.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Scalar> {
        let bytes = self.bytes();
        with_element!(self.dtype(),
            T => bytes.chunks_exact(size_of::<T>()).nth(index).map(|x| T::decode(x).into()),
            narrow => bytes.get(index).map(|&code| decode_narrow(self.dtype(), code))
        )
    }

    /// The elements in row-major order, whatever their type.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> {
        (0..).map_while(|index| self.get(index))
    }

    /// The elements that `layout` picks out of this tensor's data.
    pub fn view(&self, layout: &Layout) -> Result<Self> {
        if layout.is_contiguous() && layout.shape().elements() == self.shape().elements() {
            return self.reinterpret(TensorType::new(self.dtype(), layout.shape()));
        }
        Self::from_storage(self.dtype(), &self.data.read(0..self.data.len()), layout)
    }

    /// The same bytes as a tensor of another type, which takes as many.
    pub fn reinterpret(&self, ty: TensorType) -> Result<Self> {
        // Bytes that become booleans are changed to 0 and 1, and those that become narrower lose their high bits.
        let takes_any_byte = ty.dtype != DType::Bool && ty.dtype.bits() >= 8;
        if !takes_any_byte && ty.dtype != self.dtype() {
            return Self::from_bytes(ty, self.bytes().clone());
        }
        check_length(&ty, self.data.len())?;
        Ok(Self { ty, ..self.clone() })
    }

    /// Like [`HostTensor::reinterpret`], but the bytes are read as [`HostTensor::from_packed_bytes`] reads them.
    pub fn reinterpret_packed(&self, ty: TensorType) -> Result<Self> {
        if ty.dtype.bits() >= 8 {
            return self.reinterpret(ty);
        }
        ty.shape.check()?;
        ensure!(
            self.data.len() == ty.packed_bytes(),
            "{ty} takes {} bytes, but the data has {}",
            ty.packed_bytes(),
            self.data.len()
        );
        let elements = PackedElements::new(self.data.clone(), ty.dtype.bits(), ty.shape.elements());
        Ok(Self {
            ty,
            data: HostData::Packed(Arc::new(elements)),
            data_id: DataId::next(),
        })
    }

    /// Converts each element as [`Scalar::cast`] does.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        Self::from_scalars(TensorType::new(dtype, self.shape()), self.scalars())
    }
}

fn check_length(ty: &TensorType, length: usize) -> Result<()> {
    ty.shape.check()?;
    ensure!(
        length == ty.bytes(),
        "{ty} takes {} bytes, but the data has {length}",
        ty.bytes()
    );
    Ok(())
}

fn reserve(ty: &TensorType) -> Result<Vec<u8>> {
    ty.shape.check()?;
    room_for(ty.bytes()).map_err(|error| error.at(ty))
}

/// Coalesced axes have at least two steps and shapes are bounded, so the recursion is at most 40 deep.
fn copy_strided<const SIZE: usize>(
    storage: &[u8],
    at: usize,
    axes: &[StridedAxis],
    out: &mut Vec<u8>,
) {
    match *axes {
        [] => out.extend_from_slice(&storage[at * SIZE..][..SIZE]),
        [StridedAxis { size, stride: 1 }] => {
            out.extend_from_slice(&storage[at * SIZE..][..size * SIZE])
        }
        [StridedAxis { size, stride }] => {
            let (elements, _) = storage.as_chunks::<SIZE>();
            let start = out.len();
            out.resize(start + size * SIZE, 0);
            let mut source = at;
            for target in out[start..].as_chunks_mut::<SIZE>().0 {
                *target = elements[source];
                source = source.wrapping_add_signed(stride);
            }
        }
        [StridedAxis { size, stride }, ref inner @ ..] => {
            for step in 0..size as isize {
                copy_strided::<SIZE>(storage, at.wrapping_add_signed(step * stride), inner, out);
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
    fn only_the_same_bytes_have_the_same_id() -> Result<()> {
        let matrix = HostTensor::new(&[1_u8, 2, 3, 4], [2, 2])?;
        let id_of_view = |layout: Layout| matrix.view(&layout).map(|view| view.data_id());
        assert_eq!(id_of_view(Layout::contiguous([4]))?, matrix.data_id());
        assert_ne!(id_of_view(Layout::contiguous([2]))?, matrix.data_id());
        assert_ne!(
            id_of_view(Layout::contiguous([2, 2]).permute(&[1, 0])?)?,
            matrix.data_id()
        );
        let id_as = |dtype| {
            matrix
                .reinterpret(TensorType::new(dtype, [4]))
                .map(|same| same.data_id())
        };
        assert_eq!(id_as(DType::I8)?, matrix.data_id());
        assert_ne!(id_as(DType::Bool)?, matrix.data_id());
        Ok(())
    }

    #[test]
    fn data_in_a_file_is_read_only_as_far_as_it_is_needed() -> Result<()> {
        let bytes_read = Arc::new(AtomicU64::new(0));
        let counter = bytes_read.clone();
        let reader = Arc::new(move |range: Range<u64>| {
            counter.fetch_add(range.end - range.start, Ordering::Relaxed);
            range.map(|position| position as u8).collect()
        });
        let take_count = || bytes_read.swap(0, Ordering::Relaxed);
        let matrix = HostTensor::in_file(reader, (5 << 30) + 10, 6)
            .reinterpret(TensorType::new(DType::I8, [3, 2]))?;
        let last_rows = matrix.rows(1..3).unwrap();
        assert_eq!(take_count(), 0);

        for _ in 0..2 {
            assert_eq!(last_rows.to_memory().to_vec::<i8>()?, [12, 13, 14, 15]);
            assert_eq!(take_count(), 4);
        }
        assert_eq!(matrix.get(0), Some(Scalar::Int(10)));
        assert_eq!(matrix.to_memory(), matrix);
        assert_eq!(take_count(), 6);
        Ok(())
    }

    #[test]
    fn packed_elements_start_in_the_lowest_bits() -> Result<()> {
        let cases: [(DType, &[u8], &[f32]); 4] = [
            (DType::I4, &[0xe7, 0x08], &[7.0, -2.0, -8.0]),
            (DType::U2, &[0b1011_0100, 0b10], &[0.0, 1.0, 3.0, 2.0, 2.0]),
            (DType::F4E2M1, &[0xf1], &[0.5, -6.0]),
            (DType::F6E2M3, &[0b1100_0001, 0b1111], &[0.125, -7.5]),
        ];
        for (dtype, packed, values) in cases {
            let ty = TensorType::new(dtype, [values.len()]);
            let tensor = HostTensor::from_packed_bytes(ty.clone(), packed)?;
            assert_eq!(tensor.cast(DType::F32)?.to_vec::<f32>()?, values);
            let dense = HostTensor::from_scalars(ty.clone(), values.iter().copied())?;
            assert_eq!(dense.to_packed_bytes(), packed);
            assert!(HostTensor::from_packed_bytes(ty, &packed[1..]).is_err());
        }
        Ok(())
    }

    #[test]
    fn any_nonzero_byte_is_true() {
        let flags =
            HostTensor::from_bytes(TensorType::new(DType::Bool, [3]), vec![0, 1, 255]).unwrap();
        assert_eq!(flags.bytes()[..], [0, 1, 1]);
    }
}
