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

mod adapter;
mod capabilities;
mod codegen;
mod context;
mod gpu;
mod interop;
mod kernels;
mod pool;
mod program;
mod shader;
mod storage;
mod stream;
mod switches;
mod trial;
mod tuner;
mod user;

pub use adapter::{Adapter, GpuOptions, adapters};
pub use gpu::Gpu;
pub use shader::{Wgsl, validate};
pub use tuner::{Tuned, Tuning};
pub use user::{Dispatch, KernelCall, WgslKernel};
pub use wgpu;
