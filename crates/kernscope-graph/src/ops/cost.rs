//! The work that an op must do, whichever kernel does it.

use kernscope_tensor::TensorType;

/// Arithmetic and memory traffic. A multiply-add is two FLOPs; any other function is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Arithmetic operations.
    pub flops: u64,
    /// The least traffic: each needed input element read once, and each output element written once.
    pub bytes: u64,
}

impl Cost {
    /// So many operations on so many bytes.
    pub fn new(flops: u64, bytes: u64) -> Self {
        Self { flops, bytes }
    }
}

/// The cost of an op that reads all of its inputs and writes all of its outputs.
pub(super) fn touching_all(flops: u64, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
    Cost::new(flops, bytes(inputs).saturating_add(bytes(outputs)))
}

/// The FLOPs when each element of a tensor takes `count`.
pub(super) fn per_element(tensor: &TensorType, count: usize) -> u64 {
    (tensor.shape.elements() as u64).saturating_mul(count as u64)
}

pub(super) fn bytes(tensors: &[TensorType]) -> u64 {
    let sizes = tensors.iter().map(|tensor| tensor.bytes() as u64);
    sizes.fold(0, u64::saturating_add)
}
