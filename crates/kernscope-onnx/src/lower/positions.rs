//! Tensors that depend only on a shape: the positions along an axis, and one value repeated.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, Scalar, Shape, TensorType};

/// The type in which to count up to `greatest`. On a GPU, 64-bit integers are optional and slow.
pub(super) fn index_type(greatest: usize) -> DType {
    if i32::try_from(greatest).is_ok() {
        DType::I32
    } else {
        DType::I64
    }
}

/// A view that repeats one value, on the same device as `beside`.
pub(super) fn filled(
    beside: &Tensor,
    value: impl Into<Scalar>,
    dtype: DType,
    shape: impl Into<Shape>,
) -> Result<Tensor> {
    beside
        .beside(HostTensor::from_scalars(
            TensorType::new(dtype, []),
            [value],
        )?)?
        .broadcast_to(shape)
}

/// The numbers `0..count`, on the same device as `beside`.
pub(super) fn positions(beside: &Tensor, count: usize, dtype: DType) -> Result<Tensor> {
    Tensor::range(
        &filled(beside, 0, dtype, [])?,
        &filled(beside, 1, dtype, [])?,
        count,
    )
}

/// The positions along an axis of `x`. Every other axis has size one, so they broadcast against `x`.
pub(super) fn positions_along(x: &Tensor, axis: usize, dtype: DType) -> Result<Tensor> {
    let count = x.shape()[x.shape().axis(axis as isize)?];
    positions(x, count, dtype)?.reshape(Shape::from(vec![1; x.rank()]).with(axis, count))
}
