//! Keeps the host from running ahead of the GPU without bound, since each batch holds memory until it has run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernscope_tensor::Result;

use crate::device::Context;

/// A stretch of work ends at this many batches, or at this many bytes in staging memory.
const MAX_BATCHES: usize = 128;
const MAX_STAGED: usize = 128 << 20;

/// Lets two stretches of work be unfinished. A GPU that keeps up is never waited for.
#[derive(Default)]
pub(super) struct Backlog {
    batches: usize,
    staged: usize,
    /// Whether the stretch before this one is done.
    previous: Option<Arc<AtomicBool>>,
}

impl Backlog {
    pub(super) fn stage(&mut self, bytes: usize) {
        self.staged += bytes;
    }

    /// Counts a batch that is about to be submitted. If this waits, the GPU is idle only for that submission.
    pub(super) fn admit(&mut self, context: &Context) -> Result<()> {
        self.batches += 1;
        if self.batches < MAX_BATCHES && self.staged < MAX_STAGED {
            return Ok(());
        }
        if self
            .previous
            .as_ref()
            .is_some_and(|done| !done.load(Ordering::Relaxed))
        {
            context.wait()?;
        }
        let done = Arc::<AtomicBool>::default();
        *self = Self {
            previous: Some(done.clone()),
            ..Self::default()
        };
        context
            .queue
            .on_submitted_work_done(move || done.store(true, Ordering::Relaxed));
        Ok(())
    }
}
