//! Element types, shapes, strided layouts and tensors in host memory.
//!
//! This crate knows nothing of operations or devices. It also holds the [`Error`] that every
//! Kernscope crate returns. The features `npy` and `safetensors` add those file formats.
//!
//! ```
//! use kernscope_tensor::{HostTensor, Layout};
//!
//! let matrix = HostTensor::new(&[1_i32, 2, 3, 4, 5, 6], [2, 3])?;
//! let transposed = matrix.view(&Layout::contiguous([2, 3]).permute(&[1, 0])?)?;
//! assert_eq!(transposed.ty().to_string(), "i32[3, 2]");
//! assert_eq!(transposed.to_vec::<i32>()?, [1, 4, 2, 5, 3, 6]);
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod element;
mod error;
mod host;
mod host_data;
mod layout;
mod memory;
#[cfg(feature = "npy")]
pub mod npy;
mod packing;
mod print;
#[cfg(feature = "safetensors")]
pub mod safetensors;
mod tolerance;

mod shape;

pub use bytes::Bytes;
pub use element::{DType, Element, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use host::{DataId, HostTensor};
pub use host_data::RangeReader;
pub use layout::{Layout, StridedAxis};
pub use memory::room_for;
pub use tolerance::Tolerance;

pub use shape::{Shape, TensorType};
