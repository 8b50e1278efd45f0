//! What is behind a [`Buffer`] of this backend.

use std::ops::Range;
use std::sync::Arc;

use kernscope_registry::{Buffer, MemoryCounter};
use kernscope_tensor::{Result, bail, ensure, error};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::pool::Lease;

/// No API tells how much memory is left, and some drivers promise more than there is. So a size that no real
/// model has is refused before anything is allocated.
const MAX_CHUNKS: usize = 64;

/// The bytes of a tensor, in one or more chunks: wgpu buffers that are small enough for a kernel to bind. Nearly all
/// tensors have one.
pub(crate) struct GpuStorage {
    /// A read shares the leases until it is submitted, but does not count as a use of memory.
    chunks: SmallVec<[Arc<Lease>; 1]>,
    chunk_bytes: usize,
    size: usize,
    /// Where its size is counted. A view of another tensor's chunk is not counted again.
    memory: Option<Arc<Mutex<MemoryCounter>>>,
}

impl GpuStorage {
    /// Gets each chunk from `lease`, which is told its size. The bytes count as in use until this is dropped.
    pub(crate) fn new(
        size: usize,
        chunk_bytes: usize,
        memory: &Arc<Mutex<MemoryCounter>>,
        lease: impl Fn(usize) -> Result<Lease>,
    ) -> Result<Self> {
        check_size(size, chunk_bytes)?;
        let mut chunks = SmallVec::new();
        for range in chunk_ranges(size, chunk_bytes) {
            chunks.push(Arc::new(lease(range.len())?));
        }
        memory.lock().acquire(size);
        Ok(Self {
            chunks,
            chunk_bytes,
            size,
            memory: Some(memory.clone()),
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

    /// The chunk that a kernel binds. Only the chunked dispatch is given tensors that need more.
    pub(crate) fn first_chunk(&self) -> &Lease {
        &self.chunks[0]
    }

    /// One chunk as a buffer of its own, which shares its memory.
    pub(crate) fn chunk_as_buffer(&self, index: usize) -> Result<Buffer> {
        let (chunk, range) = self.chunks(self.size).nth(index).ok_or_else(|| {
            error!(
                Invalid,
                "a buffer of {} bytes has no chunk {index}", self.size
            )
        })?;
        Ok(Buffer::new(Self {
            chunks: SmallVec::from_buf([chunk.clone()]),
            chunk_bytes: self.chunk_bytes,
            size: range.len(),
            memory: None,
        }))
    }

    /// The chunks that hold the first `size` bytes, each with the bytes that it holds. There is at least one.
    pub(crate) fn chunks(&self, size: usize) -> impl Iterator<Item = (&Arc<Lease>, Range<usize>)> {
        self.chunks.iter().zip(chunk_ranges(size, self.chunk_bytes))
    }
}

impl Drop for GpuStorage {
    fn drop(&mut self) {
        if let Some(memory) = &self.memory {
            memory.lock().release(self.size);
        }
    }
}

/// Fails for a tensor that would take too many chunks.
pub(crate) fn check_size(size: usize, chunk_bytes: usize) -> Result<()> {
    let limit = chunk_bytes
        .saturating_mul(MAX_CHUNKS)
        .min(isize::MAX as usize);
    if size > limit {
        bail!(
            OutOfMemory,
            "{size} bytes are past this device's limit of {limit} for a tensor"
        );
    }
    Ok(())
}

/// The bytes that each chunk holds. An empty tensor has one empty chunk.
fn chunk_ranges(size: usize, chunk_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..size.max(1)).step_by(chunk_bytes);
    starts.map(move |start| start..size.min(start + chunk_bytes))
}
