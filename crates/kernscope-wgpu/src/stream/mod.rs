//! The work that waits to be submitted.
//!
//! A pass and a submit each cost as much as several dispatches, so work is collected into batches. A batch
//! runs as its writes, then its dispatches in one pass, then its reads.
//!
//! One invalid buffer or bind group would make wgpu drop its whole batch. So a batch is submitted only once the
//! [`Validity`] of all that it uses is known, and without the work that uses anything invalid. Natively that is
//! always known. In a browser, a batch that uses new objects stays open until a caller needs its results.

mod backlog;
mod bind_groups;
mod copying;
mod launch;
mod passes;
#[cfg_attr(target_family = "wasm", path = "browser_poller.rs")]
mod poller;
mod readback;

use std::sync::Arc;

use backlog::Backlog;
use bind_groups::BindGroups;
use kernscope_profiler::Timing;
use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, Result};
pub(crate) use launch::Launch;
use passes::Passes;
use poller::Poller;
use readback::{Readback, StagedReads};

use crate::device::{Capabilities, DeviceContext, Validity};
use crate::memory::{BufferPool, GpuStorage, Lease};

/// A batch is submitted at this many dispatches, so that the GPU works while the host goes on.
const MAX_DISPATCHES: usize = 128;
/// After a wait the GPU is idle, so the first batch is this short, and each next one twice as long.
const FIRST_DISPATCHES: usize = 8;
/// At this many dispatches a batch is submitted even if that means waiting for error scopes.
const MAX_HELD_DISPATCHES: usize = 4096;
/// A batch is submitted at this many written bytes. They wait in staging memory, and running out of that
/// loses the device.
const MAX_WRITTEN_BYTES: usize = 32 << 20;

/// The open batch of a device, and what outlives batches.
pub(crate) struct Stream {
    context: DeviceContext,
    pool: Arc<BufferPool>,
    /// The number of the open batch. No batch is number zero.
    batch: u64,
    written_bytes: usize,
    /// The number of dispatches at which the open batch is submitted.
    full_at: usize,
    /// Of the buffers and bind groups that the open batch uses.
    validity: Validity,
    /// Who is told when the open batch has been submitted.
    receipts: Vec<Arc<Resolver<Bytes>>>,
    passes: Passes,
    readback: Readback,
    bind_groups: BindGroups,
    backlog: Backlog,
    poller: Poller,
}

/// What is known of a dispatch when it has been queued.
pub(crate) struct Dispatched {
    /// Its time, if that was asked for.
    pub(crate) timing: Option<Timing>,
    /// If this turns out to be an error, the dispatch does not run.
    pub(crate) validity: Validity,
}

impl Stream {
    pub(crate) fn new(
        context: &DeviceContext,
        capabilities: &Capabilities,
        pool: &Arc<BufferPool>,
    ) -> Self {
        Self {
            context: context.clone(),
            pool: pool.clone(),
            batch: 1,
            written_bytes: 0,
            full_at: FIRST_DISPATCHES,
            validity: Validity::default(),
            receipts: Vec::new(),
            passes: Passes::new(context, capabilities),
            readback: Readback::new(context),
            bind_groups: BindGroups::default(),
            backlog: Backlog::default(),
            poller: Poller::default(),
        }
    }

    /// The number of the open batch.
    pub(crate) fn batch(&self) -> u64 {
        self.batch
    }

    /// Queues a launch, with a buffer for each of its bindings.
    pub(crate) fn dispatch(
        &mut self,
        launch: &Arc<Launch>,
        buffers: &[&Lease],
        is_timed: bool,
    ) -> Result<Dispatched> {
        self.context.check()?;
        let bind_group = self.bind_groups.get(&self.context, launch, buffers)?;
        let validity = bind_group.validity.clone();
        self.validity.include(&validity);
        for lease in buffers {
            lease.mark_used_in(self.batch);
        }
        let timing = self.passes.push(launch.clone(), bind_group, is_timed)?;
        let dispatches = self.passes.len();
        let can_submit = self.validity.is_known() || dispatches >= MAX_HELD_DISPATCHES;
        // After an interruption the batch stays open, and the caller stops at its next step.
        if dispatches >= self.full_at && can_submit && self.context.wait_to_submit().is_ok() {
            self.full_at = MAX_DISPATCHES.min(2 * self.full_at);
            self.flush()?;
            #[cfg(target_family = "wasm")]
            crate::device::browser::send_commands();
        }
        Ok(Dispatched { timing, validity })
    }

    /// Queues a copy of `data` to a buffer, from the byte `start` on, which is a multiple of four.
    pub(crate) fn write(&mut self, lease: &Lease, start: usize, data: &[u8]) -> Result<()> {
        // A batch's writes run first, so this one would overtake the work that already uses the buffer.
        if lease.last_batch() == self.batch {
            self.flush()?;
        }
        // wgpu writes whole 4-byte words only.
        let (whole_words, rest) = data.split_at(data.len() / 4 * 4);
        for (index, part) in whole_words.chunks(MAX_WRITTEN_BYTES).enumerate() {
            self.write_words(lease, start + index * MAX_WRITTEN_BYTES, part)?;
        }
        if !rest.is_empty() {
            let mut last_word = [0; 4];
            last_word[..rest.len()].copy_from_slice(rest);
            self.write_words(lease, start + whole_words.len(), &last_word)?;
        }
        Ok(())
    }

    fn write_words(&mut self, lease: &Lease, offset: usize, words: &[u8]) -> Result<()> {
        let queue = &self.context.queue;
        self.context.commit_to(&lease.validity, || {
            if cfg!(target_family = "wasm") {
                // A view would be one more copy, in WebAssembly's memory.
                return queue.write_buffer(&lease.buffer, offset as u64, words);
            }
            // A write that is refused has no view, and its error goes to the error scope.
            if let Some(size) = wgpu::BufferSize::new(words.len() as u64)
                && let Some(mut view) = queue.write_buffer_with(&lease.buffer, offset as u64, size)
            {
                copying::write(view.slice(..), words);
            }
        })?;
        self.written_bytes += words.len();
        self.backlog.add_staged(words.len());
        if self.written_bytes >= MAX_WRITTEN_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Queues a copy of the first `size` bytes to the host.
    pub(crate) fn read(&mut self, storage: &GpuStorage, size: usize) -> Result<Pending<Bytes>> {
        for (chunk, _) in storage.chunks(size) {
            chunk.mark_used_in(self.batch);
        }
        self.backlog.add_staged(size);
        self.readback.push(storage, size, &mut self.validity)
    }

    /// An empty result that arrives when the open batch is submitted. By then the validity of all dispatches so
    /// far is known.
    pub(crate) fn receipt(&mut self) -> Result<Pending<Bytes>> {
        let (receipt, resolver) = self.context.open_read()?;
        self.receipts.push(resolver);
        Ok(receipt)
    }

    /// Submits the open batch.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.context.check()?;
        let uses_invalid_objects = std::mem::take(&mut self.validity).wait().is_err();
        if self.passes.len() > 0 || self.written_bytes > 0 || !self.readback.is_empty() {
            self.submit()?;
        }
        for receipt in self.receipts.drain(..) {
            receipt.resolve(Ok(Bytes::new()));
        }
        if uses_invalid_objects {
            // Memory is probably short, and it is too late to try again. Make room for the next call.
            self.trim();
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.backlog.admit(&self.context)?;
        self.batch += 1;
        self.written_bytes = 0;
        let deliveries = self.context.commit(|| {
            let descriptor = wgpu::CommandEncoderDescriptor {
                label: Some("kernscope batch"),
            };
            let mut encoder = self.context.device.create_command_encoder(&descriptor);
            self.passes.encode(&mut encoder);
            let staged = self.readback.encode(&mut encoder);
            self.context.queue.submit([encoder.finish()]);
            Vec::from_iter(staged.into_iter().map(StagedReads::map))
        })?;
        if !deliveries.is_empty() {
            self.context.after_success(|| {
                for delivery in deliveries {
                    delivery.meet_condition();
                }
            })?;
        }
        if self.pool.free_excess() {
            self.bind_groups.clear();
        }
        Ok(())
    }

    /// Submits the open batch, for a caller who will wait until the GPU is idle.
    pub(crate) fn flush_before_wait(&mut self) -> Result<()> {
        self.full_at = FIRST_DISPATCHES;
        self.backlog = Backlog::default();
        self.flush()
    }

    /// Submits the open batch, and sees to it that its results arrive with no further call.
    pub(crate) fn flush_and_poll(&mut self) -> Result<()> {
        self.flush()?;
        self.poller.request_poll(&self.context)
    }

    /// Frees idle buffers, and the bind groups that would keep them alive.
    pub(crate) fn trim(&mut self) {
        self.bind_groups.clear();
        self.pool.trim();
        self.readback.trim();
    }
}

/// A browser would keep the buffers until its garbage collector came to the device.
#[cfg(target_family = "wasm")]
impl Drop for Stream {
    fn drop(&mut self) {
        self.trim();
    }
}
