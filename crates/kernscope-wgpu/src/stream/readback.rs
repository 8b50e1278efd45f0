//! The reads of a batch: copied to staging buffers, mapped, and handed to whoever waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, Error, Result, error};
use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::copying;
use crate::device::{DeviceContext, Validity};
use crate::memory::{BufferPool, GpuStorage, Lease};

/// Small reads, such as a check after each kernel, share a staging buffer of this size and one mapping.
const SHARED_STAGING_BYTES: usize = 16 << 10;

pub(super) struct Readback {
    context: DeviceContext,
    staging_pool: BufferPool,
    staged: Vec<StagedReads>,
}

/// A staging buffer and the reads that go through it.
pub(super) struct StagedReads {
    staging: Lease,
    used_bytes: usize,
    /// The buffer to copy from, for each read. They are held until the copies are encoded.
    sources: Vec<Arc<Lease>>,
    reads: Vec<ChunkRead>,
}

/// Reads that are delivered on two conditions, which a browser reports in either order. Their buffer is mapped, and
/// their batch has succeeded, since one that failed would deliver what the buffer held before.
pub(super) struct Delivery {
    staged: StagedReads,
    open_conditions: AtomicUsize,
}

/// The read of one chunk of a tensor.
struct ChunkRead {
    staging_offset: usize,
    size: usize,
    resolver: Arc<Resolver<Bytes>>,
    /// Where the chunks are joined, if the read takes several.
    joined: Option<Arc<Mutex<JoinedChunks>>>,
    tensor_offset: usize,
}

/// A result whose chunks are arriving.
struct JoinedChunks {
    bytes: Vec<u8>,
    missing_bytes: usize,
}

/// A size that both copies and mappings accept.
fn padded(size: usize) -> usize {
    size.max(1).next_multiple_of(wgpu::MAP_ALIGNMENT as usize)
}

impl Readback {
    pub(super) fn new(context: &DeviceContext) -> Self {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        Self {
            context: context.clone(),
            staging_pool: BufferPool::new(context, "kernscope readback", usage, None),
            staged: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.staged.is_empty()
    }

    /// Queues a read of the first `size` bytes, and includes the buffers that it uses in `validity`.
    pub(super) fn push(
        &mut self,
        source: &GpuStorage,
        size: usize,
        validity: &mut Validity,
    ) -> Result<Pending<Bytes>> {
        let (pending, resolver) = self.context.open_read()?;
        let mut joined = None;
        if source.chunks(size).count() > 1 {
            let mut bytes = copying::reserve(size)?;
            bytes.resize(size, 0);
            joined = Some(Arc::new(Mutex::new(JoinedChunks {
                bytes,
                missing_bytes: size,
            })));
        }
        for (chunk, range) in source.chunks(size) {
            let mut staged = self.take_staging_for(range.len())?;
            validity.include(&chunk.validity);
            validity.include(&staged.staging.validity);
            staged.sources.push(chunk.clone());
            staged.reads.push(ChunkRead {
                staging_offset: staged.used_bytes,
                size: range.len(),
                resolver: resolver.clone(),
                joined: joined.clone(),
                tensor_offset: range.start,
            });
            staged.used_bytes += padded(range.len());
            self.staged.push(staged);
        }
        Ok(pending)
    }

    /// Takes out the last staging buffer if it has room, and otherwise leases one.
    fn take_staging_for(&mut self, size: usize) -> Result<StagedReads> {
        if let Some(last) = self.staged.pop_if(|last| last.has_room_for(size)) {
            return Ok(last);
        }
        Ok(StagedReads {
            staging: self
                .staging_pool
                .lease(size.max(SHARED_STAGING_BYTES), None)?,
            used_bytes: 0,
            sources: Vec::new(),
            reads: Vec::new(),
        })
    }

    /// Adds the copies to the encoder. The caller maps the staging buffers once it has submitted that.
    pub(super) fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) -> Vec<StagedReads> {
        let mut encoded = Vec::new();
        for mut staged in self.staged.drain(..) {
            if let Err(error) = staged.staging.validity.check() {
                staged.fail(&error);
                continue;
            }
            staged.encode(encoder);
            encoded.push(staged);
        }
        self.staging_pool.free_excess();
        encoded
    }

    pub(super) fn trim(&self) {
        self.staging_pool.trim();
    }
}

impl StagedReads {
    fn has_room_for(&self, size: usize) -> bool {
        (self.used_bytes + padded(size)) as u64 <= self.staging.buffer.size()
    }

    fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) {
        for (source, read) in self.sources.drain(..).zip(&self.reads) {
            if let Err(error) = source.validity.check() {
                // Only the first result counts, so the bytes that the mapping brings later are ignored.
                read.resolver.resolve(Err(error));
                continue;
            }
            let offset = read.staging_offset as u64;
            let size = padded(read.size) as u64;
            encoder.copy_buffer_to_buffer(&source.buffer, 0, &self.staging.buffer, offset, size);
        }
    }

    /// Asks for the mapping. The caller meets the delivery's other condition once the batch is known to have succeeded.
    pub(super) fn map(self) -> Arc<Delivery> {
        let buffer = self.staging.buffer.clone();
        let range = ..self.used_bytes as u64;
        let delivery = Arc::new(Delivery {
            staged: self,
            open_conditions: AtomicUsize::new(2),
        });
        let mapped_delivery = delivery.clone();
        buffer.map_async(wgpu::MapMode::Read, range, move |mapped| match mapped {
            Ok(()) => mapped_delivery.meet_condition(),
            Err(_) => mapped_delivery.staged.fail(&undelivered()),
        });
        delivery
    }

    /// Resolves the reads from the mapped buffer.
    fn deliver(&self) {
        let buffer = &self.staging.buffer;
        let Ok(view) = buffer.get_mapped_range(..self.used_bytes as u64) else {
            return self.fail(&undelivered());
        };
        for read in &self.reads {
            read.receive(&view);
        }
        drop(view);
        buffer.unmap();
    }

    fn fail(&self, error: &Error) {
        for read in &self.reads {
            read.resolver.resolve(Err(error.clone()));
        }
    }
}

impl Delivery {
    pub(super) fn meet_condition(&self) {
        if self.open_conditions.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.staged.deliver();
        }
    }
}

fn undelivered() -> Error {
    error!(Device, "the device failed before it delivered the result")
}

impl ChunkRead {
    fn receive(&self, staging: &wgpu::BufferView) {
        let range = self.staging_offset..self.staging_offset + self.size;
        let Some(joined) = &self.joined else {
            self.resolver.resolve(copying::read_mapped(staging, range));
            return;
        };
        let data = &staging[range];
        let mut joined = joined.lock();
        let target = &mut joined.bytes[self.tensor_offset..][..data.len()];
        copying::write(wgpu::WriteOnly::from_mut(target), data);
        joined.missing_bytes -= data.len();
        if joined.missing_bytes == 0 {
            let bytes = std::mem::take(&mut joined.bytes);
            self.resolver.resolve(Ok(bytes.into()));
        }
    }
}
