//! The device's memory: a pool of wgpu buffers, and the storage of tensors in them.

mod pool;
mod storage;

pub(crate) use pool::{BufferPool, Lease};
pub(crate) use storage::{GpuStorage, check_size};
