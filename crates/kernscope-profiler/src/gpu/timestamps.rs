//! Hands out timestamp queries, and turns pairs of them into times.

use std::sync::Arc;
use std::time::Duration;

use super::readback::{QueryRange, SET_SIZE, SetLease, TickBatch, TickReader};
use crate::time::{GpuStart, PendingTime};
use crate::{NoTime, Time, Timing};

/// Hands out any number of timestamps, and reads them back without waiting for the work that they time.
///
/// [`GpuTimer`](crate::GpuTimer) is built on this. Use it directly to time dispatches inside a pass.
#[derive(Debug)]
pub struct Timestamps {
    reader: Arc<TickReader>,
    resolves_after_completion: bool,
    /// The query set that is being filled, and its first free query.
    current_set: Option<(Arc<SetLease>, u32)>,
    /// The queries that were handed out since the last resolve.
    unresolved: Vec<(QueryRange, Arc<TickBatch>)>,
    last_pass_end: Option<Stamp>,
}

/// A place for one timestamp.
#[derive(Clone, Debug)]
pub struct Stamp {
    batch: Arc<TickBatch>,
    /// Its index in the query set.
    query: u32,
}

/// The places for the timestamps at both ends of a pass.
#[derive(Clone, Debug)]
pub struct PassStamps(Arc<StampPair>);

#[derive(Debug)]
struct StampPair {
    start: Stamp,
    end: Stamp,
    /// Vulkan stamps the start of a pass before earlier work has drained. Counting from no earlier than
    /// the previous pass's end keeps that work from being counted twice.
    not_before: Option<Stamp>,
}

impl Timestamps {
    /// Returns `None` if the device was not opened with [`wgpu::Features::TIMESTAMP_QUERY`].
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Option<Self> {
        if !device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return None;
        }
        Some(Self {
            reader: Arc::new(TickReader::new(device, queue)),
            resolves_after_completion: device.adapter_info().backend == wgpu::Backend::Metal,
            current_set: None,
            unresolved: Vec::new(),
            last_pass_end: None,
        })
    }

    /// Resolves the queries in a submission of their own, once the one that wrote them has completed.
    ///
    /// This is always done on Metal. Recent Apple GPUs store a timestamp some time after its pass has ended, so
    /// a resolve that is queued right behind the pass reads zeros or old values.
    #[must_use]
    pub fn resolve_after_completion(mut self) -> Self {
        self.resolves_after_completion = true;
        self
    }

    /// Rounds each timestamp down to a multiple of `step`, as a browser does.
    #[must_use]
    pub fn rounded_to(self, step: Duration) -> Self {
        self.reader.round_to(step);
        self
    }

    /// The step of the timestamps that have arrived, if it is coarse.
    pub fn clock_step(&self) -> Option<Duration> {
        self.reader.clock_step()
    }

    /// Reserves a stamp, to be written before the next [`Timestamps::resolve`].
    pub fn reserve(&mut self) -> Stamp {
        self.reserve_adjacent(1)
    }

    /// Reserves the stamps for a pass that is encoded before the next [`Timestamps::resolve`].
    pub fn reserve_for_pass(&mut self) -> PassStamps {
        let start = self.reserve_adjacent(2);
        let end = Stamp {
            batch: start.batch.clone(),
            query: start.query + 1,
        };
        let not_before = self.last_pass_end.replace(end.clone());
        PassStamps(Arc::new(StampPair {
            start,
            end,
            not_before,
        }))
    }

    /// Arranges for all reserved stamps to be read back. They arrive with a poll or submit after `encoder`
    /// has run.
    pub fn resolve(&mut self, encoder: &mut wgpu::CommandEncoder) {
        self.last_pass_end = None;
        for (queries, batch) in self.unresolved.drain(..) {
            if self.resolves_after_completion {
                batch.read_after(queries, encoder);
            } else {
                batch.read_in(queries, encoder);
            }
        }
    }

    /// Reserves `count` neighbouring queries of one set, and returns the first.
    fn reserve_adjacent(&mut self, count: u32) -> Stamp {
        let (set, query) = match self.current_set.take() {
            Some((set, first_free)) if first_free + count <= SET_SIZE => (set, first_free),
            _ => (self.reader.lease_set(), 0),
        };
        self.current_set = Some((set.clone(), query + count));

        if let Some((queries, batch)) = self.unresolved.last_mut()
            && Arc::ptr_eq(&queries.set, &set)
        {
            queries.indices.end += count;
            let batch = batch.clone();
            return Stamp { batch, query };
        }
        let queries = QueryRange {
            set,
            indices: query..query + count,
        };
        let batch = TickBatch::new(&self.reader, &queries);
        self.unresolved.push((queries, batch.clone()));
        Stamp { batch, query }
    }
}

impl Stamp {
    /// Takes the timestamp once all earlier work in the pass has finished. This needs
    /// [`wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES`].
    pub fn write(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.write_timestamp(self.batch.query_set(), self.query);
    }

    /// The time from this stamp to a later one.
    pub fn until(&self, end: &Self) -> Timing {
        Timing::pending(Arc::new(StampPair {
            start: self.clone(),
            end: end.clone(),
            not_before: None,
        }))
    }

    fn tick(&self) -> Option<u64> {
        self.batch.tick(self.query)
    }
}

impl PassStamps {
    /// The `timestamp_writes` of a compute pass.
    pub fn for_compute(&self) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: self.0.start.batch.query_set(),
            beginning_of_pass_write_index: Some(self.0.start.query),
            end_of_pass_write_index: Some(self.0.end.query),
        }
    }

    /// The `timestamp_writes` of a render pass.
    pub fn for_render(&self) -> wgpu::RenderPassTimestampWrites<'_> {
        wgpu::RenderPassTimestampWrites {
            query_set: self.0.start.batch.query_set(),
            beginning_of_pass_write_index: Some(self.0.start.query),
            end_of_pass_write_index: Some(self.0.end.query),
        }
    }

    /// The time of the pass.
    pub fn timing(&self) -> Timing {
        Timing::pending(self.0.clone())
    }
}

impl PendingTime for StampPair {
    fn resolve(&self, has_run: bool) -> Option<Time> {
        for stamp in [&self.start, &self.end].into_iter().chain(&self.not_before) {
            if has_run {
                stamp.batch.wait();
            }
            if stamp.batch.is_pending() {
                return None;
            }
        }
        let (Some(start), Some(end)) = (self.start.tick(), self.end.tick()) else {
            return Some(Time::Unavailable(NoTime::NeverFinished));
        };
        let not_before = self.not_before.as_ref().and_then(Stamp::tick).unwrap_or(0);
        Some(elapsed(start, end, not_before, self.end.batch.period_ns()))
    }

    fn gpu_start(&self) -> Option<GpuStart> {
        let period_ns = self.end.batch.period_ns();
        let duration = self.resolve(false)?.gpu_reading()?;
        let ticks = (duration.as_nanos() as f64 / period_ns).round() as u64;
        Some(GpuStart {
            tick: self.end.tick()?.saturating_sub(ticks),
            period_ns,
            encoded: self.end.batch.encoded_at()?,
        })
    }

    fn clock_step(&self) -> Option<Duration> {
        self.end.batch.clock_step()
    }
}

/// The time between two ticks, of which an invalid one is zero.
fn elapsed(start: u64, end: u64, not_before: u64, period_ns: f64) -> Time {
    if start == 0 || end < start || period_ns <= 0.0 {
        return Time::Unavailable(NoTime::BadTimestamps);
    }
    // A previous pass that ended after this one did not hold it up.
    let start = if not_before <= end {
        start.max(not_before)
    } else {
        start
    };
    match ((end - start) as f64 * period_ns).round() as u64 {
        0 => Time::Unavailable(NoTime::BelowResolution),
        nanoseconds => Time::Gpu(Duration::from_nanos(nanoseconds)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_give_a_time_or_a_reason() {
        let nanoseconds = |count| Time::Gpu(Duration::from_nanos(count));
        let late = 1 << 62;
        for ([start, end, not_before], expected) in [
            ([late, late + 3, 0], nanoseconds(30)),
            ([10, 20, 15], nanoseconds(50)),
            ([10, 20, 25], nanoseconds(100)),
            ([10, 10, 0], Time::Unavailable(NoTime::BelowResolution)),
            ([0, 10, 0], Time::Unavailable(NoTime::BadTimestamps)),
            ([10, 0, 0], Time::Unavailable(NoTime::BadTimestamps)),
            ([20, 10, 0], Time::Unavailable(NoTime::BadTimestamps)),
        ] {
            assert_eq!(
                elapsed(start, end, not_before, 10.0),
                expected,
                "{start} to {end}"
            );
        }
    }

    /// Metal allows about 32 query sets, and failing to make one loses the device.
    #[test]
    fn frames_that_are_in_flight_share_their_query_sets() {
        let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        let instance = wgpu::Instance::new(descriptor);
        let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: wgpu::Features::TIMESTAMP_QUERY,
            ..Default::default()
        }))
        .unwrap();
        let mut timestamps = Timestamps::new(&device, &queue)
            .unwrap()
            .resolve_after_completion();

        let mut query_sets = Vec::new();
        for _ in 0..3 {
            let mut in_flight = Vec::new();
            for _ in 0..64 {
                let mut encoder = device.create_command_encoder(&Default::default());
                for _ in 0..64 {
                    let stamps = timestamps.reserve_for_pass();
                    let query_set = stamps.for_compute().query_set.clone();
                    if !query_sets.contains(&query_set) {
                        query_sets.push(query_set);
                    }
                }
                timestamps.resolve(&mut encoder);
                in_flight.push(encoder.finish());
            }
            queue.submit(in_flight);
            device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        }
        // Each round fills two sets, and the next uses them again.
        assert_eq!(query_sets.len(), 2);
    }
}
