//! Kernels that users write in WGSL.

mod bindings;
mod compiled;
mod dispatch;
mod kernel;

pub use dispatch::{Dispatch, KernelCall};
pub use kernel::WgslKernel;
