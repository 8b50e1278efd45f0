//! The part of a device that is not a kernel: memory and a queue.

use std::{any::Any, sync::Arc};

use kernscope_profiler::BufferId;
use kernscope_tensor::{Bytes, Result, error, room_for};

use crate::Pending;

/// A device's memory and queue. Work runs in the order in which it was queued, by any thread.
pub trait Backend: Send + Sync {
    /// A buffer of at least `size` bytes, with arbitrary contents.
    fn allocate(&self, size: usize) -> Result<Buffer>;

    /// A buffer that holds `data`.
    fn upload(&self, data: &Bytes) -> Result<Buffer>;

    /// A buffer of `size` bytes that holds the pieces, one after another. Each starts at a multiple of four bytes.
    ///
    /// A backend with memory of its own should take one piece at a time, and not join them on the host.
    fn upload_pieces(
        &self,
        size: usize,
        pieces: &mut dyn Iterator<Item = Result<Bytes>>,
    ) -> Result<Buffer> {
        let mut data = room_for(size)?;
        for piece in pieces {
            data.extend_from_slice(&piece?);
        }
        self.upload(&data.into())
    }

    /// Queues a copy of `data` to the start of a buffer.
    fn write(&self, buffer: &Buffer, data: &Bytes) -> Result<()>;

    /// Queues a copy of a buffer's first `size` bytes to the host. Nothing may write to the buffer until
    /// the copy has arrived, which it is only sure to do after a [`Backend::submit`].
    fn read(&self, buffer: &Buffer, size: usize) -> Result<Pending<Bytes>>;

    /// Starts all queued work, whose results then arrive without another call. With `wait`, this blocks
    /// until the work is done.
    fn submit(&self, wait: bool) -> Result<()>;

    /// The memory that buffers take. `tensors` is left at zero, since a backend does not know them.
    fn memory(&self) -> Memory;

    /// Returns to the system the memory that no buffer is using.
    fn trim(&self);
}

/// The memory of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Live tensors, views included.
    pub tensors: u64,
    /// Buffers in use. Views share one.
    pub buffers: u64,
    /// The bytes that were asked for in those buffers.
    pub bytes_in_use: u64,
    /// The bytes taken from the system: those in use, their padding, and idle buffers kept for reuse.
    pub bytes_reserved: u64,
    /// The most bytes that were ever in use.
    pub peak_bytes: u64,
}

/// Keeps a backend's count of the buffers that are in use.
#[derive(Debug, Default)]
pub struct MemoryCounter(Memory);

impl MemoryCounter {
    /// Counts a buffer that comes into use.
    pub fn acquire(&mut self, size: usize) {
        let memory = &mut self.0;
        memory.buffers += 1;
        memory.bytes_in_use += size as u64;
        memory.peak_bytes = memory.peak_bytes.max(memory.bytes_in_use);
    }

    /// Counts a buffer that goes out of use.
    pub fn release(&mut self, size: usize) {
        let memory = &mut self.0;
        memory.buffers = memory.buffers.saturating_sub(1);
        memory.bytes_in_use = memory.bytes_in_use.saturating_sub(size as u64);
    }

    /// The counts so far. `tensors` and `bytes_reserved` are zero.
    pub fn memory(&self) -> Memory {
        self.0
    }
}

/// A shared handle to a backend's memory. It is released when the last clone is dropped, which is safe
/// even while queued work still uses it.
#[derive(Clone)]
pub struct Buffer(Arc<dyn Any + Send + Sync>);

impl Buffer {
    /// Wraps a backend's own storage.
    pub fn new(storage: impl Any + Send + Sync) -> Self {
        Self(Arc::new(storage))
    }

    /// Whether both are handles to the same memory.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// What a profile knows the memory by.
    pub fn id(&self) -> BufferId {
        Arc::downgrade(&self.0)
    }

    /// Whether this is the only handle to its memory.
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// The backend's own storage.
    pub fn storage<T: Any>(&self) -> Result<&T> {
        self.0
            .downcast_ref()
            .ok_or_else(|| error!(Invalid, "the buffer belongs to another backend"))
    }
}
