//! The handle behind a tensor that lives on a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernscope_registry::Buffer;
use kernscope_tensor::Layout;

use crate::verdicts::Verdict;

pub(crate) struct Stored {
    pub(crate) buffer: Buffer,
    pub(crate) layout: Layout,
    pub(crate) verdict: Verdict,
    /// Whether a plan may overwrite the buffer. See [`Engine::donate`](crate::Engine::donate).
    pub(crate) is_donated: bool,
    pub(crate) _counted: Counted,
}

/// The number of live tensors on a device.
#[derive(Clone, Default)]
pub(crate) struct Census(Arc<AtomicU64>);

/// One tensor's part in the [`Census`], for as long as this lives.
pub(crate) struct Counted(Census);

impl Census {
    pub(crate) fn count(&self) -> Counted {
        self.0.fetch_add(1, Ordering::Relaxed);
        Counted(self.clone())
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}
