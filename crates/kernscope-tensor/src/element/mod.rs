//! The elements of tensors: their types, and single values.

mod dtype;
mod narrow_float;
mod scalar;

pub use dtype::{DType, Element};
pub(crate) use dtype::{sealed::Decode, with_element};
pub use scalar::Scalar;
pub(crate) use scalar::decode_narrow;
