//! The GPU backend: a device, its memory and queue, and WGSL kernels for every op.
//!
//! [`Gpu`] is the backend, and [`Gpu::registry`] gives its kernels. [`WgslKernel`] adds a user's own.
//! Every shader goes through [`validate`], which needs no GPU:
//!
//! ```
//! use kernscope_wgpu::{Wgsl, validate, wgpu::Features};
//!
//! let shader = Wgsl::new("blur.wgsl", "fn weight() -> f32 {\n    return vec4f(0.25);\n}");
//! let error = validate("blur rows", &shader, Features::empty()).unwrap_err().to_string();
//! assert!(error.starts_with("the shader 'blur rows' does not compile: blur.wgsl:2:12"), "{error}");
//! assert!(error.contains("return vec4f(0.25);"));
//! ```

// The modules in floors, from the bottom up. A module imports only from those before it.

// The device and its memory.
mod device;
mod memory;

// Shaders, their generation, and running them.
mod shader;

mod codegen;
mod stream;

mod execution;

// The built-in kernels.
mod kernels;

// Choosing a kernel for a call.
mod probes;
mod tuner;

mod selection;

// What users see.
mod gpu;

mod device_test;
mod user;

#[cfg(test)]
mod tests;

pub use device::adapter::{Adapter, adapters};
pub use device_test::{DeviceTest, ReferenceKernels};
pub use gpu::{Gpu, GpuOptions};
pub use shader::{Wgsl, validate};
pub use tuner::{Tuned, Tuning};
pub use user::{Dispatch, KernelCall, WgslKernel};
pub use wgpu;
