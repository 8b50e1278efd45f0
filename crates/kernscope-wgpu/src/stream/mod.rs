//! The work that waits to be submitted.
//!
//! A pass and a submit each cost as much as several dispatches, so work is collected into batches. A batch
//! runs as its writes, then its dispatches in one pass, then its reads.

mod backlog;
mod bind_groups;
mod copying;
mod launch;
mod passes;
mod readback;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use backlog::Backlog;
use bind_groups::BindGroups;
use kernscope_profiler::Timing;
use kernscope_registry::Pending;
use kernscope_tensor::{Bytes, ErrorKind, Result};
use passes::Passes;
use readback::Readback;
use watcher::Watcher;

use crate::device::Context;
use crate::memory::{Lease, Pool, Storage};
pub(crate) use launch::Launch;

/// A batch is submitted at this many dispatches, so that the GPU works while the host goes on.
const MAX_DISPATCHES: usize = 128;
/// After a wait the GPU is idle, so the first batch is this short, and each next one twice as long.
const FIRST_DISPATCHES: usize = 16;
/// A batch is submitted at this many written bytes. They wait in staging memory, and running out of that
/// loses the device.
const MAX_WRITTEN: usize = 32 << 20;

pub(crate) struct Stream {
    context: Context,
    pool: Arc<Pool>,
    /// The number of the open batch. No batch is number zero.
    batch: u64,
    written: usize,
    /// The dispatches at which the open batch is submitted.
    full_at: usize,
    passes: Passes,
    readback: Readback,
    bind_groups: BindGroups,
    backlog: Backlog,
    watcher: Watcher,
}

impl Stream {
    pub(crate) fn new(context: &Context, pool: &Arc<Pool>) -> Self {
        Self {
            context: context.clone(),
            pool: pool.clone(),
            batch: 1,
            written: 0,
            full_at: FIRST_DISPATCHES,
            passes: Passes::new(context),
            readback: Readback::new(context),
            bind_groups: BindGroups::default(),
            backlog: Backlog::default(),
            watcher: Watcher::default(),
        }
    }

    pub(crate) fn batch(&self) -> u64 {
        self.batch
    }

    /// Queues a launch on a buffer for each of its bindings. If it is `timed`, this returns its time.
    pub(crate) fn dispatch(
        &mut self,
        launch: &Arc<Launch>,
        buffers: &[&Lease],
        timed: bool,
    ) -> Result<Option<Timing>> {
        self.context.check()?;
        let bind_group = self.bind_groups.get(&self.context, launch, buffers)?;
        buffers
            .iter()
            .for_each(|lease| lease.batch.store(self.batch, Ordering::Relaxed));
        let timing = self.passes.push(launch.clone(), bind_group, timed)?;
        if self.passes.len() >= self.full_at {
            self.full_at = MAX_DISPATCHES.min(2 * self.full_at);
            self.flush()?;
        }
        Ok(timing)
    }

    pub(crate) fn write(&mut self, lease: &Lease, data: &[u8]) -> Result<()> {
        if lease.batch.load(Ordering::Relaxed) == self.batch {
            self.flush()?;
        }
        // wgpu writes whole words only.
        let (words, rest) = data.as_chunks::<4>();
        let mut last = [0; 4];
        last[..rest.len()].copy_from_slice(rest);
        let mut offset = 0;
        for part in words
            .as_flattened()
            .chunks(MAX_WRITTEN)
            .chain((!rest.is_empty()).then_some(&last[..]))
        {
            self.context.guard(ErrorKind::Device, || {
                let size = wgpu::BufferSize::new(part.len() as u64);
                // A write that is refused has no view, and its error goes to the guard.
                let view = size.and_then(|size| {
                    self.context
                        .queue
                        .write_buffer_with(&lease.buffer, offset, size)
                });
                view.into_iter()
                    .for_each(|mut view| copying::write(view.slice(..), part));
            })?;
            offset += part.len() as u64;
            self.written += part.len();
            self.backlog.stage(part.len());
            if self.written >= MAX_WRITTEN {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, storage: &Storage, size: usize) -> Result<Pending<Bytes>> {
        storage
            .chunks
            .iter()
            .for_each(|page| page.batch.store(self.batch, Ordering::Relaxed));
        self.backlog.stage(size);
        self.readback.push(storage, size)
    }

    /// Submits the open batch.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.passes.len() + self.written == 0 && self.readback.is_empty() {
            return self.context.check();
        }
        self.backlog.admit(&self.context)?;
        (self.batch, self.written) = (self.batch + 1, 0);
        let submitted = self.context.guard(ErrorKind::Device, || {
            let descriptor = wgpu::CommandEncoderDescriptor {
                label: Some("kernscope batch"),
            };
            let mut encoder = self.context.device.create_command_encoder(&descriptor);
            self.passes.encode(&mut encoder);
            let copies = self.readback.encode(&mut encoder);
            self.context.queue.submit([encoder.finish()]);
            copies
        });
        // Mapping only now keeps a batch that failed from delivering what its staging buffers held before.
        let mapped = submitted.and_then(|copies| {
            self.context.guard(ErrorKind::Device, || {
                copies.into_iter().for_each(readback::Parcel::deliver)
            })
        });
        mapped.map_err(|cause| self.context.fail(cause))?;
        if self.pool.shed_excess() {
            self.bind_groups.clear();
        }
        Ok(())
    }

    /// Submits the open batch, for a caller who will wait until the GPU is idle.
    pub(crate) fn flush_before_wait(&mut self) -> Result<()> {
        (self.full_at, self.backlog) = (FIRST_DISPATCHES, Backlog::default());
        self.flush()
    }

    /// Submits the open batch, and sees to it that its results arrive with no further call.
    pub(crate) fn flush_and_watch(&mut self) -> Result<()> {
        self.flush()?;
        self.watcher.watch(&self.context)
    }

    /// Frees idle buffers, and the bind groups that would keep them alive.
    pub(crate) fn trim(&mut self) {
        self.bind_groups.clear();
        self.pool.trim();
        self.readback.trim();
    }
}
