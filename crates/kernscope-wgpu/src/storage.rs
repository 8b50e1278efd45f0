//! What is behind a [`Buffer`] of this backend.

use std::ops::Range;
use std::sync::Arc;

use kernscope_registry::{Buffer, Memory};
use kernscope_tensor::{Result, bail, ensure};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::pool::Lease;

/// No API tells how much memory is left, and some drivers promise more than there is. So a size that no real
/// model has is refused before anything is allocated.
const MAX_PAGES: usize = 64;

/// Bytes in a row of wgpu buffers, each of which a kernel can bind whole. Nearly all tensors have one such page.
pub(crate) struct Storage {
    /// A read shares the leases until it is submitted, but does not count as a use of memory.
    pub(crate) pages: SmallVec<[Arc<Lease>; 1]>,
    page_bytes: usize,
    size: usize,
    memory: Arc<Mutex<Memory>>,
}

impl Storage {
    /// Takes a page of each size from `lease`, and counts as in use until it is dropped.
    pub(crate) fn new(
        size: usize,
        page_bytes: usize,
        memory: &Arc<Mutex<Memory>>,
        lease: impl Fn(usize) -> Result<Lease>,
    ) -> Result<Self> {
        check_size(size, page_bytes)?;
        let pages = ranges(size, page_bytes).map(|range| lease(range.len()).map(Arc::new));
        let pages = pages.collect::<Result<_>>()?;
        memory.lock().acquire(size);
        Ok(Self {
            pages,
            page_bytes,
            size,
            memory: memory.clone(),
        })
    }

    /// The buffer's storage, if it holds at least `size` bytes.
    pub(crate) fn of(buffer: &Buffer, size: usize) -> Result<&Self> {
        let storage = buffer.storage::<Self>()?;
        ensure!(
            size <= storage.size,
            "{size} bytes do not fit a buffer of {}",
            storage.size
        );
        Ok(storage)
    }

    /// The pages that hold the first `size` bytes, each with the bytes that it holds. There is at least one.
    pub(crate) fn parts(&self, size: usize) -> impl Iterator<Item = (&Arc<Lease>, Range<usize>)> {
        self.pages.iter().zip(ranges(size, self.page_bytes))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.memory.lock().release(self.size);
    }
}

pub(crate) fn check_size(size: usize, page_bytes: usize) -> Result<()> {
    let limit = page_bytes.saturating_mul(MAX_PAGES);
    if size > limit {
        bail!(
            OutOfMemory,
            "{size} bytes are past this device's limit of {limit} for a tensor"
        );
    }
    Ok(())
}

fn ranges(size: usize, page_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let first = 0..size.min(page_bytes);
    std::iter::successors(Some(first), move |last| {
        (last.end < size).then(|| last.end..size.min(last.end + page_bytes))
    })
}
