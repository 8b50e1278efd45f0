//! Pools query sets, and brings their ticks back to the host.
//!
//! A readback is a resolve into a buffer, a copy to a staging buffer, and a mapping. It goes either at the end
//! of the encoder that wrote the queries, or into a submission of its own once that encoder has completed.
//!
//! wgpu's queue owns the callbacks here, so they hold only weak references to whatever holds the queue.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use wgpu::BufferUsages;
use wgpu::wgt::{PollStatus, PollType};

use super::step::StepMeter;
use super::waiting::poll;
use crate::clock::Instant;

pub(super) const SET_SIZE: u32 = wgpu::QUERY_SET_MAX_QUERIES;
const SET_BYTES: u64 = SET_SIZE as u64 * wgpu::QUERY_SIZE as u64;

/// What Metal stores for a timestamp that it failed to take.
const METAL_ERROR_TICK: u64 = u64::MAX;

/// A readback takes microseconds. This limit matters only if another thread queued work that hangs before it.
const WAIT_FOR_READBACK: PollType<u64> = PollType::Wait {
    submission_index: None,
    timeout: Some(Duration::from_secs(30)),
};

/// The pools and the queue that all readbacks of one [`Timestamps`](crate::Timestamps) share.
#[derive(Debug)]
pub(super) struct TickReader {
    device: wgpu::Device,
    queue: wgpu::Queue,
    period_ns: f64,
    spare_sets: Mutex<Vec<PooledSet>>,
    spare_staging: Mutex<Vec<wgpu::Buffer>>,
    /// The greatest tick of the batch that arrived last.
    latest_tick: AtomicU64,
    completed: Mutex<CompletedBatches>,
    /// Ticks are rounded down to a multiple of this when they arrive.
    rounding: AtomicU64,
    step: Mutex<StepMeter>,
}

/// Batches whose work has completed, and whose readback is not yet submitted.
#[derive(Debug, Default)]
struct CompletedBatches {
    waiting: Vec<(QueryRange, TickDelivery)>,
    is_being_drained: bool,
}

#[derive(Clone, Debug)]
struct PooledSet {
    queries: wgpu::QuerySet,
    resolve_target: wgpu::Buffer,
}

/// A query set that is being filled or waits to be resolved. Dropping it returns it to the pool.
///
/// Metal allows only about 32 sets, so many batches take their ranges from one.
#[derive(Debug)]
pub(super) struct SetLease {
    set: PooledSet,
    reader: Weak<TickReader>,
}

/// Neighbouring queries of one set.
#[derive(Debug)]
pub(super) struct QueryRange {
    pub(super) set: Arc<SetLease>,
    pub(super) indices: Range<u32>,
}

/// The ticks of one [`QueryRange`], which arrive together.
#[derive(Debug)]
pub(super) struct TickBatch {
    reader: Arc<TickReader>,
    query_set: wgpu::QuerySet,
    first_query: u32,
    /// A query that is not written keeps its old value. That is below this tick, which arrived before the
    /// batch was begun.
    stale_below: u64,
    /// When its work was encoded, which is just before that is submitted.
    encoded_at: OnceLock<Instant>,
    /// Set once a poll of the device is all that the ticks still need.
    readback_queued: OnceLock<()>,
    /// `None` if they will never come. An invalid tick is zero.
    ticks: OnceLock<Option<Vec<u64>>>,
}

/// The duty to fill a batch. If it is dropped unfulfilled, as with a lost device, the batch has no ticks.
#[derive(Debug)]
struct TickDelivery(Weak<TickBatch>);

impl TickReader {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self {
            device: device.clone(),
            queue: queue.clone(),
            period_ns: queue.get_timestamp_period().into(),
            spare_sets: Mutex::default(),
            spare_staging: Mutex::default(),
            latest_tick: AtomicU64::new(0),
            completed: Mutex::default(),
            rounding: AtomicU64::new(1),
            step: Mutex::default(),
        }
    }

    pub(super) fn round_to(&self, step: Duration) {
        let ticks = (step.as_nanos() as f64 / self.period_ns).round() as u64;
        self.rounding.store(ticks.max(1), Ordering::Relaxed);
    }

    pub(super) fn clock_step(&self) -> Option<Duration> {
        self.step.lock().coarse_step(self.period_ns)
    }

    pub(super) fn lease_set(self: &Arc<Self>) -> Arc<SetLease> {
        let spare = self.spare_sets.lock().pop();
        let set = spare.unwrap_or_else(|| PooledSet {
            queries: self.device.create_query_set(&wgpu::QuerySetDescriptor {
                label: Some("kernscope timestamps"),
                ty: wgpu::QueryType::Timestamp,
                count: SET_SIZE,
            }),
            resolve_target: self.new_buffer(BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC),
        });
        Arc::new(SetLease {
            set,
            reader: Arc::downgrade(self),
        })
    }

    fn new_buffer(&self, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("kernscope timestamp results"),
            size: SET_BYTES,
            usage,
            mapped_at_creation: false,
        })
    }

    fn encode_readback(
        &self,
        queries: &QueryRange,
        delivery: TickDelivery,
        encoder: &mut wgpu::CommandEncoder,
    ) {
        let spare = self.spare_staging.lock().pop();
        let staging = spare
            .unwrap_or_else(|| self.new_buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST));
        let set = &queries.set.set;
        let indices = queries.indices.clone();
        let bytes = u64::from((indices.end - indices.start) * wgpu::QUERY_SIZE);
        encoder.resolve_query_set(&set.queries, indices, &set.resolve_target, 0);
        encoder.copy_buffer_to_buffer(&set.resolve_target, 0, &staging, 0, bytes);

        let reader = queries.set.reader.clone();
        let mapped = staging.clone();
        encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..bytes, move |mapping| {
            if mapping.is_err() {
                return;
            }
            if let Ok(view) = mapped.get_mapped_range(..bytes) {
                delivery.complete(&view);
            }
            mapped.unmap();
            if let Some(reader) = reader.upgrade() {
                reader.spare_staging.lock().push(mapped);
            }
        });
    }

    /// Submits the readback of a batch whose work has completed. This runs inside someone's poll or submit.
    fn read_completed(&self, queries: QueryRange, delivery: TickDelivery) {
        let mut completed = self.completed.lock();
        completed.waiting.push((queries, delivery));
        // Submitting runs the callbacks of other batches. They only join the list, so calls do not nest.
        if completed.is_being_drained {
            return;
        }
        completed.is_being_drained = true;
        while !completed.waiting.is_empty() {
            let batches = std::mem::take(&mut completed.waiting);
            drop(completed);
            self.submit_readbacks(batches);
            completed = self.completed.lock();
        }
        completed.is_being_drained = false;
    }

    fn submit_readbacks(&self, batches: Vec<(QueryRange, TickDelivery)>) {
        let was_idle = matches!(
            poll(&self.device, PollType::Poll),
            Some(PollStatus::QueueEmpty)
        );
        let mut encoder = self
            .device
            .create_command_encoder(&wgpu::CommandEncoderDescriptor {
                label: Some("kernscope timestamp readback"),
            });
        // The ranges are held until the submit, so that no later work can write to their sets first.
        let mut in_flight = Vec::new();
        for (queries, delivery) in batches {
            let batch = delivery.0.upgrade();
            self.encode_readback(&queries, delivery, &mut encoder);
            in_flight.push((queries, batch));
        }
        self.queue.submit([encoder.finish()]);
        for batch in in_flight.into_iter().filter_map(|(_, batch)| batch) {
            batch.readback_queued.get_or_init(|| ());
        }

        // A caller who has just waited for the device expects its times, and will not poll again. With nothing
        // else queued, this waits for the copy alone. Otherwise the poll for that other work brings the ticks.
        if was_idle {
            poll(&self.device, WAIT_FOR_READBACK);
        }
    }
}

impl Drop for SetLease {
    fn drop(&mut self) {
        if let Some(reader) = self.reader.upgrade() {
            reader.spare_sets.lock().push(self.set.clone());
        }
    }
}

impl TickBatch {
    pub(super) fn new(reader: &Arc<TickReader>, queries: &QueryRange) -> Arc<Self> {
        Arc::new(Self {
            reader: reader.clone(),
            query_set: queries.set.set.queries.clone(),
            first_query: queries.indices.start,
            stale_below: reader.latest_tick.load(Ordering::Relaxed),
            encoded_at: OnceLock::new(),
            readback_queued: OnceLock::new(),
            ticks: OnceLock::new(),
        })
    }

    /// Adds the readback to `encoder`.
    pub(super) fn read_in(
        self: &Arc<Self>,
        queries: QueryRange,
        encoder: &mut wgpu::CommandEncoder,
    ) {
        let delivery = TickDelivery(Arc::downgrade(self));
        self.reader.encode_readback(&queries, delivery, encoder);
        self.readback_queued.get_or_init(|| ());
        self.encoded_at.get_or_init(Instant::now);
    }

    /// Has the readback submitted once `encoder` has completed.
    pub(super) fn read_after(
        self: &Arc<Self>,
        queries: QueryRange,
        encoder: &wgpu::CommandEncoder,
    ) {
        let delivery = TickDelivery(Arc::downgrade(self));
        encoder.on_submitted_work_done(move || {
            if let Some(batch) = delivery.0.upgrade() {
                batch.reader.read_completed(queries, delivery);
            }
        });
        self.encoded_at.get_or_init(Instant::now);
    }

    /// Blocks until the ticks have arrived or are lost. The work that writes them must have completed.
    pub(super) fn wait(&self) {
        let was_encoded = self.encoded_at.get().is_some();
        if !self.is_pending() || !was_encoded {
            return;
        }
        // Another thread may be running the callbacks, and the readback may lie behind work of its own.
        self.readback_queued.wait();
        if self.is_pending() && poll(&self.reader.device, WAIT_FOR_READBACK).is_none() {
            self.give_up();
        }
        self.ticks.wait();
    }

    pub(super) fn is_pending(&self) -> bool {
        self.ticks.get().is_none()
    }

    /// The tick of a query of the set, if it has arrived.
    pub(super) fn tick(&self, query: u32) -> Option<u64> {
        let ticks = self.ticks.get()?.as_ref()?;
        ticks.get((query - self.first_query) as usize).copied()
    }

    pub(super) fn query_set(&self) -> &wgpu::QuerySet {
        &self.query_set
    }

    pub(super) fn period_ns(&self) -> f64 {
        self.reader.period_ns
    }

    pub(super) fn clock_step(&self) -> Option<Duration> {
        self.reader.clock_step()
    }

    pub(super) fn encoded_at(&self) -> Option<Instant> {
        self.encoded_at.get().copied()
    }

    /// Ends all waiting. Ticks that have arrived stay.
    fn give_up(&self) {
        self.ticks.get_or_init(|| None);
        self.readback_queued.get_or_init(|| ());
    }
}

impl TickDelivery {
    fn complete(&self, bytes: &[u8]) {
        let Some(batch) = self.0.upgrade() else {
            return;
        };
        let mut ticks = decode_ticks(bytes, batch.stale_below);
        // If the counter has wrapped around, all are stale and this is zero, so the next batch is valid again.
        let latest = ticks.iter().copied().max().unwrap_or(0);
        batch.reader.latest_tick.store(latest, Ordering::Relaxed);

        let rounding = batch.reader.rounding.load(Ordering::Relaxed);
        for tick in &mut ticks {
            *tick -= *tick % rounding;
        }
        batch.reader.step.lock().observe(&ticks);
        batch.ticks.get_or_init(|| Some(ticks));
    }
}

impl Drop for TickDelivery {
    fn drop(&mut self) {
        if let Some(batch) = self.0.upgrade() {
            batch.give_up();
        }
    }
}

/// The ticks in the bytes of resolved queries, with zero for each that is stale or an error.
fn decode_ticks(bytes: &[u8], stale_below: u64) -> Vec<u64> {
    let (words, _) = bytes.as_chunks();
    words
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .map(|tick| {
            let is_valid = tick >= stale_below && tick != METAL_ERROR_TICK;
            if is_valid { tick } else { 0 }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_ticks_and_metals_error_value_are_no_times() {
        let bytes = [7, 100, u64::MAX, 120].map(u64::to_le_bytes);
        assert_eq!(decode_ticks(bytes.as_flattened(), 50), [0, 100, 0, 120]);
    }
}
