//! Reuses buffers, since creating one costs far more than a dispatch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernscope_tensor::{ErrorKind, Result, bail};
use parking_lot::Mutex;

use crate::device::{DeviceContext, GRAIN, Validity};

/// Idle buffers may always take this many bytes. Beyond it, the allowance follows the peak.
const IDLE_ALLOWANCE: u64 = 64 << 20;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// The wgpu buffers of one usage.
pub(crate) struct BufferPool {
    context: DeviceContext,
    label: &'static str,
    usage: wgpu::BufferUsages,
    max_buffer_bytes: u64,
    /// The most bytes that all buffers together may take.
    limit: Option<u64>,
    state: Arc<Mutex<PoolState>>,
}

#[derive(Default)]
struct PoolState {
    /// The order of the keys means that a program which repeats itself gets the same buffers again, and with them
    /// the same bind groups.
    idle: BTreeMap<IdleKey, IdleBuffer>,
    idle_bytes: u64,
    leased_bytes: u64,
    peak_leased_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct IdleKey {
    capacity: u64,
    id: u64,
}

struct IdleBuffer {
    id: u64,
    buffer: wgpu::Buffer,
    validity: Validity,
    last_batch: u64,
}

/// A buffer that goes back to its pool when this is dropped. That is safe at once, because work that is already
/// queued runs before any work of the next holder.
pub(crate) struct Lease {
    pub(crate) buffer: wgpu::Buffer,
    /// Never the same for two buffers.
    pub(crate) id: u64,
    /// Whether the buffer was really allocated.
    pub(crate) validity: Validity,
    /// The number of the last batch that uses the buffer.
    last_batch: AtomicU64,
    /// Not the whole pool: wgpu keeps a lease in each callback that it owes, and one that held the queue would
    /// keep a lost device from ever being freed.
    pool: Arc<Mutex<PoolState>>,
}

impl BufferPool {
    pub(crate) fn new(
        context: &DeviceContext,
        label: &'static str,
        usage: wgpu::BufferUsages,
        limit: Option<u64>,
    ) -> Self {
        Self {
            context: context.clone(),
            label,
            usage,
            max_buffer_bytes: context.device.limits().max_buffer_size / GRAIN * GRAIN,
            limit,
            state: Arc::default(),
        }
    }

    /// A buffer of at least `size` bytes, which the batch with the number `not_in_batch` does not use.
    pub(crate) fn lease(&self, size: usize, not_in_batch: Option<u64>) -> Result<Lease> {
        let capacity = self.capacity_for(size as u64)?;
        let mut state = self.state.lock();
        let idle = match state.take_fitting(capacity, not_in_batch) {
            Some(reused) => reused,
            None => self
                .create(capacity, state.reserved_bytes())
                .map_err(|error| error.at(format_args!("allocating {size} bytes")))?,
        };
        state.leased_bytes += idle.buffer.size();
        state.peak_leased_bytes = state.peak_leased_bytes.max(state.leased_bytes);
        Ok(Lease {
            buffer: idle.buffer,
            id: idle.id,
            validity: idle.validity,
            last_batch: idle.last_batch.into(),
            pool: self.state.clone(),
        })
    }

    /// The bytes of all buffers, leased or idle.
    pub(crate) fn reserved_bytes(&self) -> u64 {
        self.state.lock().reserved_bytes()
    }

    /// If the idle buffers are past their allowance, frees those that were unused for longest. Returns whether it did.
    pub(crate) fn free_excess(&self) -> bool {
        let mut state = self.state.lock();
        // A run's buffers are not all leased at once, so twice the peak is what lets a run reuse them all.
        let allowance = IDLE_ALLOWANCE.max(2 * state.peak_leased_bytes);
        if state.idle_bytes <= allowance {
            return false;
        }
        let mut oldest_first: Vec<IdleKey> = state.idle.keys().copied().collect();
        oldest_first.sort_by_key(|key| state.idle[key].last_batch);
        for key in oldest_first {
            if state.idle_bytes <= allowance / 2 {
                break;
            }
            state.free(key);
        }
        true
    }

    /// Frees all idle buffers.
    pub(crate) fn trim(&self) {
        let mut state = self.state.lock();
        while let Some(&key) = state.idle.keys().next() {
            state.free(key);
        }
        state.peak_leased_bytes = state.leased_bytes;
    }

    /// Rounds a size up to one of sixteen in each doubling. That wastes little, and lets nearby shapes share buffers.
    fn capacity_for(&self, size: u64) -> Result<u64> {
        if size > self.max_buffer_bytes {
            bail!(
                OutOfMemory,
                "{size} bytes are past this device's limit of {} for a buffer",
                self.max_buffer_bytes
            );
        }
        let step = (size.next_power_of_two() / 32).max(GRAIN);
        Ok(size
            .max(1)
            .next_multiple_of(step)
            .min(self.max_buffer_bytes))
    }

    /// A new buffer, unless it and the `reserved` bytes would be past the limit.
    fn create(&self, capacity: u64, reserved: u64) -> Result<IdleBuffer> {
        if let Some(limit) = self.limit
            && reserved + capacity > limit
        {
            bail!(
                OutOfMemory,
                "{reserved} of the {limit} that are allowed are in use"
            );
        }
        let descriptor = wgpu::BufferDescriptor {
            label: Some(self.label),
            size: capacity,
            usage: self.usage,
            mapped_at_creation: false,
        };
        let (buffer, validity) = self.context.attempt(ErrorKind::Device, || {
            self.context.device.create_buffer(&descriptor)
        })?;
        Ok(IdleBuffer {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            buffer,
            validity,
            last_batch: 0,
        })
    }
}

impl PoolState {
    fn reserved_bytes(&self) -> u64 {
        self.leased_bytes + self.idle_bytes
    }

    /// Takes the smallest idle buffer that has this capacity, or up to half as much again.
    fn take_fitting(&mut self, capacity: u64, not_in_batch: Option<u64>) -> Option<IdleBuffer> {
        let smallest = IdleKey { capacity, id: 0 };
        let largest = IdleKey {
            capacity: capacity + capacity / 2,
            id: u64::MAX,
        };
        let is_usable = |idle: &IdleBuffer| {
            Some(idle.last_batch) != not_in_batch && idle.validity.check().is_ok()
        };
        let (&key, _) = self
            .idle
            .range(smallest..=largest)
            .find(|(_, idle)| is_usable(idle))?;
        self.take(key)
    }

    /// All work on the buffer must have been submitted.
    fn free(&mut self, key: IdleKey) {
        // A browser would keep the memory until its garbage collector came to the buffer.
        if let Some(idle) = self.take(key)
            && cfg!(target_family = "wasm")
        {
            idle.buffer.destroy();
        }
    }

    fn take(&mut self, key: IdleKey) -> Option<IdleBuffer> {
        let idle = self.idle.remove(&key)?;
        self.idle_bytes -= key.capacity;
        Some(idle)
    }
}

impl Lease {
    pub(crate) fn last_batch(&self) -> u64 {
        self.last_batch.load(Ordering::Relaxed)
    }

    pub(crate) fn mark_used_in(&self, batch: u64) {
        self.last_batch.store(batch, Ordering::Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let capacity = self.buffer.size();
        let idle = IdleBuffer {
            id: self.id,
            buffer: self.buffer.clone(),
            validity: std::mem::take(&mut self.validity),
            last_batch: self.last_batch(),
        };
        let mut state = self.pool.lock();
        state.leased_bytes -= capacity;
        state.idle_bytes += capacity;
        state.idle.insert(
            IdleKey {
                capacity,
                id: self.id,
            },
            idle,
        );
    }
}
