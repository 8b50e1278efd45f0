//! The reference backend: kernels that are written to be obviously right, and also fold constants.
//!
//! Floats are computed in `f64` and integers in `i128`, then rounded or wrapped to the result's type. The
//! only concessions to speed are a library matmul and splitting outputs among threads.
//!
//! ```
//! use kernscope_graph::ops;
//! use kernscope_tensor::HostTensor;
//!
//! let scores = HostTensor::new(&[1000.0_f32, 1000.0], [2])?;
//! let weights = kernscope_cpu::evaluate(&ops::Softmax { axis: 0 }.into(), &[scores])?;
//! assert_eq!(weights[0].to_vec::<f32>()?, [0.5, 0.5]);
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod backend;
mod kernels;

pub use backend::CpuBackend;
pub use kernels::{can_evaluate, evaluate};
