//! The failure that ends a device's use.

use std::fmt::Display;
use std::sync::{Arc, OnceLock, Weak};

use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, Error, Result, error};
use parking_lot::Mutex;

/// Once work is lost, no buffer can be trusted. So the first such failure is the result of everything after it.
#[derive(Default)]
pub(super) struct Health {
    failure: OnceLock<Error>,
    /// The reads that have not arrived. wgpu may never call back for them after a failure.
    open_reads: Mutex<Vec<Weak<Resolver<Bytes>>>>,
}

impl Health {
    pub(super) fn check(&self) -> Result<()> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// Records a failure unless there was an earlier one, ends all open reads, and returns the one that counts.
    pub(super) fn fail(&self, cause: impl Display) -> Error {
        let failure = self
            .failure
            .get_or_init(|| error!(Device, "the device failed: {cause}"));
        let open_reads = std::mem::take(&mut *self.open_reads.lock());
        for resolver in open_reads.iter().filter_map(Weak::upgrade) {
            resolver.resolve(Err(failure.clone()));
        }
        failure.clone()
    }

    pub(super) fn open_read(&self) -> Result<(Pending<Bytes>, Arc<Resolver<Bytes>>)> {
        // Checking under the lock means that a failure after the check finds this read.
        let mut open_reads = self.open_reads.lock();
        self.check()?;
        // Forgetting finished reads only when the list is full keeps the cost for each read constant.
        if open_reads.len() == open_reads.capacity() {
            open_reads.retain(|resolver| resolver.strong_count() > 0);
        }
        let (pending, resolver) = Pending::new();
        let resolver = Arc::new(resolver);
        open_reads.push(Arc::downgrade(&resolver));
        Ok((pending, resolver))
    }
}
