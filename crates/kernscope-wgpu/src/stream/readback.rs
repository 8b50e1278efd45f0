//! The reads of a batch: copied to staging buffers, mapped, and handed to whoever waits.

use std::sync::Arc;

use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, Result, error};
use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::copying;
use crate::device::Context;
use crate::memory::{Lease, Pool, Storage};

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
    /// If this is one page of several: the whole, and where in it the page starts.
    part_of: Option<(Arc<Mutex<Assembly>>, usize)>,
}

/// A result whose pages are arriving.
struct Assembly {
    bytes: Vec<u8>,
    missing: usize,
}

/// Copies and mappings both accept this many bytes, whatever the size was.
fn padded(size: usize) -> usize {
    size.max(1).next_multiple_of(wgpu::MAP_ALIGNMENT as usize)
}

impl Readback {
    pub(super) fn new(context: &Context) -> Self {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = Pool::new(context, "kernscope readback", usage, None);
        Self {
            context: context.clone(),
            staging,
            parcels: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parcels.is_empty()
    }

    pub(super) fn push(&mut self, source: &Storage, size: usize) -> Result<Pending<Bytes>> {
        let (pending, resolver) = self.context.promise()?;
        let mut whole = None;
        if source.parts(size).nth(1).is_some() {
            let mut bytes = copying::reserve(size)?;
            bytes.resize(size, 0);
            whole = Some(Arc::new(Mutex::new(Assembly {
                bytes,
                missing: size,
            })));
        }
        for (page, range) in source.parts(size) {
            let size = range.len();
            let part_of = whole.clone().map(|whole| (whole, range.start));
            let mut parcel = self.parcel_for(size)?;
            parcel.sources.push(page.clone());
            parcel.reads.push(Read {
                offset: parcel.used,
                size,
                resolver: resolver.clone(),
                part_of,
            });
            parcel.used += padded(size);
            self.parcels.push(parcel);
        }
        Ok(pending)
    }

    /// Takes out the last parcel if it has room, and otherwise starts one.
    fn parcel_for(&mut self, size: usize) -> Result<Parcel> {
        let has_room = |parcel: &mut Parcel| {
            (parcel.used + padded(size)) as u64 <= parcel.staging.buffer.size()
        };
        if let Some(parcel) = self.parcels.pop_if(has_room) {
            return Ok(parcel);
        }
        let staging = self.staging.lease(size.max(SHARED_SIZE), None)?;
        Ok(Parcel {
            staging,
            used: 0,
            sources: Vec::new(),
            reads: Vec::new(),
        })
    }

    /// Adds the copies. Deliver the parcels once `encoder` has been submitted.
    pub(super) fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) -> Vec<Parcel> {
        for Parcel {
            staging,
            sources,
            reads,
            ..
        } in &mut self.parcels
        {
            for (source, read) in sources.drain(..).zip(reads) {
                let offset = read.offset as u64;
                let size = padded(read.size) as u64;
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
        let buffer = self.staging.buffer.clone();
        let range = ..self.used as u64;
        buffer.map_async(wgpu::MapMode::Read, range, move |mapped| {
            let Some(view) = mapped
                .ok()
                .and_then(|()| self.staging.buffer.get_mapped_range(range).ok())
            else {
                let failure = error!(Device, "the device failed before it delivered the result");
                return self
                    .reads
                    .iter()
                    .for_each(|read| read.resolver.resolve(Err(failure.clone())));
            };
            self.reads
                .iter()
                .for_each(|read| read.receive(&view[read.offset..][..read.size]));
            drop(view);
            self.staging.buffer.unmap();
        });
    }
}

impl Read {
    fn receive(&self, data: &[u8]) {
        let Some((whole, start)) = &self.part_of else {
            return self.resolver.resolve(copying::read(data));
        };
        let Assembly { bytes, missing } = &mut *whole.lock();
        copying::write(
            wgpu::WriteOnly::from_mut(&mut bytes[*start..][..data.len()]),
            data,
        );
        *missing -= data.len();
        if *missing == 0 {
            self.resolver.resolve(Ok(std::mem::take(bytes).into()));
        }
    }
}
