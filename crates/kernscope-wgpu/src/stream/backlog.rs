//! Keeps the host from running ahead of the GPU without bound, since each batch holds memory until it has run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernscope_tensor::{ErrorKind, Result};

use crate::device::DeviceContext;

/// A group of batches ends at this many, or at this many bytes in staging memory.
const MAX_BATCHES: usize = 128;
const MAX_STAGED_BYTES: usize = 128 << 20;

/// Counts batches in groups, of which two may be unfinished. A GPU that keeps up is never waited for.
#[derive(Default)]
pub(super) struct Backlog {
    batches: usize,
    staged_bytes: usize,
    /// Set until the GPU has finished the group before this one.
    previous_is_running: Arc<AtomicBool>,
}

impl Backlog {
    /// Counts the staging memory of a write or a read.
    pub(super) fn add_staged(&mut self, bytes: usize) {
        self.staged_bytes += bytes;
    }

    /// Counts a batch that is about to be submitted. If this waits, the GPU is idle only for that submission.
    pub(super) fn admit(&mut self, context: &DeviceContext) -> Result<()> {
        self.batches += 1;
        if self.batches < MAX_BATCHES && self.staged_bytes < MAX_STAGED_BYTES {
            return Ok(());
        }
        if self.previous_is_running.load(Ordering::Relaxed) {
            match context.wait_unless_interrupted() {
                // The batch must still be submitted. The caller stops at its next step.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                waited => waited?,
            }
        }
        let is_running = Arc::new(AtomicBool::new(true));
        *self = Self {
            batches: 0,
            staged_bytes: 0,
            previous_is_running: is_running.clone(),
        };
        context
            .queue
            .on_submitted_work_done(move || is_running.store(false, Ordering::Relaxed));
        Ok(())
    }
}
