//! Reuses buffers, since creating one costs far more than a dispatch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernscope_tensor::{ErrorKind, Result, bail};
use parking_lot::Mutex;

use crate::device::{Context, GRAIN};

/// Idle buffers may always take this many bytes. Beyond it, the allowance follows the peak.
const IDLE_ALLOWANCE: u64 = 64 << 20;

pub(crate) struct Pool {
    context: Context,
    label: &'static str,
    usage: wgpu::BufferUsages,
    max_size: u64,
    /// The most bytes that all buffers together may take.
    limit: Option<u64>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By capacity and id, each with the last batch that used it. A program that repeats itself so gets the
    /// same buffers again, and with them the same bind groups.
    idle: BTreeMap<(u64, u64), (wgpu::Buffer, u64)>,
    idle_bytes: u64,
    leased_bytes: u64,
    most_leased: u64,
    created: u64,
}

/// A buffer that goes back to its pool when this is dropped. Work that is already queued runs before any
/// work of the next holder, so that is safe at once.
pub(crate) struct Lease {
    pub(crate) buffer: wgpu::Buffer,
    /// Never the same for two buffers of a pool.
    pub(crate) id: u64,
    /// The number of the last batch that uses the buffer.
    pub(crate) batch: AtomicU64,
    /// Not the whole pool: wgpu keeps a lease in each callback that it owes, and one that held the queue would
    /// keep a lost device from ever being freed.
    pool: Arc<Mutex<State>>,
}

impl Pool {
    pub(crate) fn new(
        context: &Context,
        label: &'static str,
        usage: wgpu::BufferUsages,
        limit: Option<u64>,
    ) -> Arc<Self> {
        let max_size = context.device.limits().max_buffer_size / GRAIN * GRAIN;
        Arc::new(Self {
            context: context.clone(),
            label,
            usage,
            max_size,
            limit,
            state: Arc::default(),
        })
    }

    /// A buffer of at least `size` bytes, which `not_in_batch` does not use.
    pub(crate) fn lease(&self, size: usize, not_in_batch: Option<u64>) -> Result<Lease> {
        let size = size as u64;
        if size > self.max_size {
            bail!(
                OutOfMemory,
                "{size} bytes are past this device's limit of {} for a buffer",
                self.max_size
            );
        }
        // Sixteen sizes to each doubling waste little, and let nearby shapes share buffers.
        let capacity = size
            .max(1)
            .next_multiple_of((size.next_power_of_two() / 32).max(GRAIN))
            .min(self.max_size);
        let mut state = self.state.lock();
        let mut fitting = state
            .idle
            .range((capacity, 0)..=(capacity + capacity / 2, u64::MAX));
        let key = fitting
            .find(|(_, (_, batch))| Some(*batch) != not_in_batch)
            .map(|(&key, _)| key);
        let (id, (buffer, batch)) = match key.and_then(|key| state.take_idle(key)) {
            Some(reused) => reused,
            None => {
                let taken = state.leased_bytes + state.idle_bytes;
                if let Some(limit) = self.limit.filter(|&limit| taken + capacity > limit) {
                    bail!(
                        OutOfMemory,
                        "allocating {size} bytes: {taken} of the {limit} that are allowed are in use"
                    );
                }
                state.created += 1;
                (state.created, (self.create(capacity)?, 0))
            }
        };
        state.leased_bytes += buffer.size();
        state.most_leased = state.most_leased.max(state.leased_bytes);
        Ok(Lease {
            buffer,
            id,
            batch: batch.into(),
            pool: self.state.clone(),
        })
    }

    pub(crate) fn reserved_bytes(&self) -> u64 {
        let state = self.state.lock();
        state.leased_bytes + state.idle_bytes
    }

    /// Frees the longest unused buffers that are past the allowance, and returns whether there were any.
    pub(crate) fn shed_excess(&self) -> bool {
        let mut state = self.state.lock();
        // A run's slots are not all leased at once, so twice the peak is what lets a run reuse them all.
        let allowance = IDLE_ALLOWANCE.max(2 * state.most_leased);
        if state.idle_bytes <= allowance {
            return false;
        }
        let mut by_age: Vec<_> = state
            .idle
            .iter()
            .map(|(&key, &(_, batch))| (batch, key))
            .collect();
        by_age.sort_unstable();
        for (_, key) in by_age {
            if state.idle_bytes > allowance / 2 {
                state.take_idle(key);
            }
        }
        true
    }

    /// Frees all idle buffers.
    pub(crate) fn trim(&self) {
        let mut state = self.state.lock();
        state.idle.clear();
        (state.idle_bytes, state.most_leased) = (0, state.leased_bytes);
    }

    fn create(&self, size: u64) -> Result<wgpu::Buffer> {
        let label = Some(self.label);
        let usage = self.usage;
        let descriptor = wgpu::BufferDescriptor {
            label,
            size,
            usage,
            mapped_at_creation: false,
        };
        let created = self.context.guard(ErrorKind::Device, || {
            self.context.device.create_buffer(&descriptor)
        });
        created.map_err(|error| error.at(format_args!("allocating {size} bytes")))
    }
}

impl State {
    fn take_idle(&mut self, (capacity, id): (u64, u64)) -> Option<(u64, (wgpu::Buffer, u64))> {
        let entry = self.idle.remove(&(capacity, id))?;
        self.idle_bytes -= capacity;
        Some((id, entry))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let capacity = self.buffer.size();
        let mut state = self.pool.lock();
        state.leased_bytes -= capacity;
        state.idle_bytes += capacity;
        state.idle.insert(
            (capacity, self.id),
            (self.buffer.clone(), self.batch.load(Ordering::Relaxed)),
        );
    }
}
