//! The backend as users see it.

mod backend;
mod interop;
mod options;

pub use backend::Gpu;
pub use options::GpuOptions;
