//! The handle behind a tensor that lives on a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernscope_registry::Buffer;
use kernscope_tensor::Layout;

use super::deferred::DeferredError;

pub(crate) struct Stored {
    pub(crate) buffer: Buffer,
    pub(crate) layout: Layout,
    pub(crate) error: DeferredError,
    /// Whether a plan may overwrite the buffer. See [`Engine::donate`](crate::Engine::donate).
    pub(crate) is_donated: bool,
    pub(crate) _counted: CountedTensor,
}

/// The number of live tensors on a device.
#[derive(Clone, Default)]
pub(crate) struct TensorCount(Arc<AtomicU64>);

/// Adds one to a [`TensorCount`] for as long as it lives.
pub(crate) struct CountedTensor(Arc<AtomicU64>);

impl TensorCount {
    pub(crate) fn add_one(&self) -> CountedTensor {
        self.0.fetch_add(1, Ordering::Relaxed);
        CountedTensor(self.0.clone())
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for CountedTensor {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
