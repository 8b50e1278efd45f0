//! The reads of a batch: copied to staging buffers, mapped, and handed to whoever waits.

use std::sync::Arc;

use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, Result, error};
use wgpu::BufferUsages;

use super::copying;
use crate::context::Context;
use crate::pool::{Lease, Pool};

/// Small reads, such as a check after each kernel, share a staging buffer of this size and one mapping.
const SHARED_SIZE: usize = 16 << 10;

pub(super) struct Readback {
    context: Context,
    staging: Arc<Pool>,
    parcels: Vec<Parcel>,
}

/// A staging buffer and the reads that go through it.
pub(super) struct Parcel {
    staging: Lease,
    used: usize,
    /// The buffers to copy from, one for each read. They are held until the copies are encoded.
    sources: Vec<Arc<Lease>>,
    reads: Vec<Read>,
}

struct Read {
    offset: usize,
    size: usize,
    resolver: Arc<Resolver<Bytes>>,
}

/// Copies and mappings both accept this many bytes, whatever the size was.
fn padded(size: usize) -> usize {
    size.max(1).next_multiple_of(wgpu::MAP_ALIGNMENT as usize)
}

impl Readback {
    pub(super) fn new(context: &Context) -> Self {
        let staging =
            Pool::new(context, "kernscope readback", BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        Self { context: context.clone(), staging, parcels: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parcels.is_empty()
    }

    pub(super) fn push(&mut self, source: Arc<Lease>, size: usize) -> Result<Pending<Bytes>> {
        let (pending, resolver) = self.context.promise()?;
        let has_room =
            |parcel: &mut Parcel| (parcel.used + padded(size)) as u64 <= parcel.staging.buffer.size();
        let mut parcel = match self.parcels.pop_if(has_room) {
            Some(parcel) => parcel,
            None => {
                let staging = self.staging.lease(size.max(SHARED_SIZE), None)?;
                Parcel { staging, used: 0, sources: Vec::new(), reads: Vec::new() }
            }
        };
        parcel.sources.push(source);
        parcel.reads.push(Read { offset: parcel.used, size, resolver });
        parcel.used += padded(size);
        self.parcels.push(parcel);
        Ok(pending)
    }

    /// Adds the copies. Deliver the parcels once `encoder` has been submitted.
    pub(super) fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) -> Vec<Parcel> {
        for Parcel { staging, sources, reads, .. } in &mut self.parcels {
            for (source, read) in sources.drain(..).zip(reads) {
                let (offset, size) = (read.offset as u64, padded(read.size) as u64);
                encoder.copy_buffer_to_buffer(&source.buffer, 0, &staging.buffer, offset, size);
            }
        }
        self.staging.shed_excess();
        std::mem::take(&mut self.parcels)
    }

    pub(super) fn trim(&self) {
        self.staging.trim();
    }
}

impl Parcel {
    pub(super) fn deliver(self) {
        let (buffer, range) = (self.staging.buffer.clone(), ..self.used as u64);
        buffer.map_async(wgpu::MapMode::Read, range, move |mapped| {
            let Some(view) = mapped.ok().and_then(|()| self.staging.buffer.get_mapped_range(range).ok())
            else {
                let failure = error!(Device, "the device failed before it delivered the result");
                return self.reads.iter().for_each(|read| read.resolver.resolve(Err(failure.clone())));
            };
            for Read { offset, size, resolver } in &self.reads {
                resolver.resolve(Ok(copying::read(&view[*offset..][..*size])));
            }
            drop(view);
            self.staging.buffer.unmap();
        });
    }
}
