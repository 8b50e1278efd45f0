//! Pooled query sets, and the ticks that come back from them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Instant;
use crate::time::{GpuStart, Promise};
use crate::{NoTime, Time, Timing};

const SET_SIZE: u32 = wgpu::QUERY_SET_MAX_QUERIES;
const SET_BYTES: u64 = SET_SIZE as u64 * wgpu::QUERY_SIZE as u64;

/// Hands out any number of timestamps, and reads them back without waiting.
///
/// [`GpuTimer`](crate::GpuTimer) is built on this. Use it directly to time dispatches inside a pass.
#[derive(Debug)]
pub struct Timestamps {
    device: wgpu::Device,
    period: f64,
    /// The pages that are not yet resolved, each with the number of its stamps that are handed out.
    open: Vec<(Arc<Page>, u32)>,
    /// Metal allows only about 32 sets, so one is reused as soon as its resolve is encoded.
    spare_sets: Vec<Arc<Set>>,
    spare_staging: Arc<Mutex<Vec<wgpu::Buffer>>>,
    last_pass_end: Option<Stamp>,
}

#[derive(Debug)]
struct Set {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    /// The latest tick of the set's previous use. A slot that is not written again keeps its old value.
    latest: AtomicU64,
}

/// One use of a query set.
#[derive(Debug)]
struct Page {
    set: Arc<Set>,
    period: f64,
    /// `None` if the results will never come. A stale tick reads as zero.
    ticks: OnceLock<Option<Vec<u64>>>,
    /// When its resolve was encoded, which is just before its batch is submitted.
    encoded: OnceLock<Instant>,
}

/// A place for one timestamp.
#[derive(Clone, Debug)]
pub struct Stamp {
    page: Arc<Page>,
    index: u32,
}

/// The places for the timestamps at both ends of a pass.
#[derive(Clone, Debug)]
pub struct PassStamps(Interval);

#[derive(Clone, Debug)]
pub(crate) struct Interval {
    start: Stamp,
    end: Stamp,
    /// Vulkan stamps the start of a pass before earlier work has drained. Counting from no earlier than
    /// the previous pass's end keeps that work from being counted twice.
    not_before: Option<Stamp>,
}

impl Timestamps {
    /// Returns `None` if the device was not opened with [`wgpu::Features::TIMESTAMP_QUERY`].
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Option<Self> {
        device
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY)
            .then(|| Self {
                device: device.clone(),
                period: queue.get_timestamp_period().into(),
                open: Vec::new(),
                spare_sets: Vec::new(),
                spare_staging: Arc::default(),
                last_pass_end: None,
            })
    }

    /// Reserves a stamp, to be written before the next [`Timestamps::resolve`].
    pub fn reserve(&mut self) -> Stamp {
        self.reserve_adjacent(1)
    }

    /// Reserves the stamps for a pass that is encoded before the next [`Timestamps::resolve`].
    pub fn reserve_for_pass(&mut self) -> PassStamps {
        let start = self.reserve_adjacent(2);
        let end = Stamp {
            index: start.index + 1,
            ..start.clone()
        };
        PassStamps(Interval {
            not_before: self.last_pass_end.replace(end.clone()),
            start,
            end,
        })
    }

    /// Adds the commands that fetch all reserved stamps. They arrive with a poll or submit after
    /// `encoder` has run.
    pub fn resolve(&mut self, encoder: &mut wgpu::CommandEncoder) {
        self.last_pass_end = None;
        for (page, used) in std::mem::take(&mut self.open) {
            let spare = self.spare_staging.lock().pop();
            let staging = spare.unwrap_or_else(|| {
                self.buffer(wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)
            });
            let bytes = u64::from(used * wgpu::QUERY_SIZE);
            encoder.resolve_query_set(&page.set.queries, 0..used, &page.set.resolved, 0);
            encoder.copy_buffer_to_buffer(&page.set.resolved, 0, &staging, 0, bytes);
            self.spare_sets.push(page.set.clone());
            page.encoded.get_or_init(Instant::now);

            let delivery = Delivery(page);
            let spares = Arc::downgrade(&self.spare_staging);
            let mapped = staging.clone();
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..bytes, move |result| {
                let Some(view) = result
                    .ok()
                    .and_then(|()| mapped.get_mapped_range(..bytes).ok())
                else {
                    return;
                };
                delivery.complete(&view);
                drop(view);
                mapped.unmap();
                if let Some(spares) = spares.upgrade() {
                    spares.lock().push(mapped);
                }
            });
        }
    }

    fn reserve_adjacent(&mut self, count: u32) -> Stamp {
        if let Some((page, used)) = self
            .open
            .last_mut()
            .filter(|(_, used)| used + count <= SET_SIZE)
        {
            *used += count;
            return Stamp {
                page: page.clone(),
                index: *used - count,
            };
        }
        let set = self.spare_sets.pop().unwrap_or_else(|| {
            let label = Some("kernscope timestamps");
            let ty = wgpu::QueryType::Timestamp;
            Arc::new(Set {
                queries: self.device.create_query_set(&wgpu::QuerySetDescriptor {
                    label,
                    ty,
                    count: SET_SIZE,
                }),
                resolved: self
                    .buffer(wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC),
                latest: AtomicU64::new(0),
            })
        });
        let page = Arc::new(Page {
            set,
            period: self.period,
            ticks: OnceLock::new(),
            encoded: OnceLock::new(),
        });
        self.open.push((page.clone(), count));
        Stamp { page, index: 0 }
    }

    fn buffer(&self, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let label = Some("kernscope timestamp results");
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label,
            size: SET_BYTES,
            usage,
            mapped_at_creation: false,
        })
    }
}

/// The duty to fill a page. If it is dropped unfulfilled, as with a lost device, the page says so.
struct Delivery(Arc<Page>);

impl Delivery {
    fn complete(&self, bytes: &[u8]) {
        let mut ticks: Vec<u64> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&tick| u64::from_le_bytes(tick))
            .collect();
        let previous = self
            .0
            .set
            .latest
            .swap(ticks.iter().copied().max().unwrap_or(0), Ordering::Relaxed);
        ticks
            .iter_mut()
            .filter(|tick| **tick < previous)
            .for_each(|stale| *stale = 0);
        self.0.ticks.get_or_init(|| Some(ticks));
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.0.ticks.get_or_init(|| None);
    }
}

impl Stamp {
    /// Takes the timestamp once all earlier work in the pass has finished. This needs
    /// [`wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES`].
    pub fn write(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.write_timestamp(&self.page.set.queries, self.index);
    }

    /// The time from this stamp to a later one.
    pub fn until(&self, end: &Self) -> Timing {
        Timing(Promise::Stamped(Interval {
            start: self.clone(),
            end: end.clone(),
            not_before: None,
        }))
    }

    fn tick(&self, finished: bool) -> Option<Option<u64>> {
        let ticks = if finished {
            self.page.ticks.wait()
        } else {
            self.page.ticks.get()?
        };
        Some(
            ticks
                .as_ref()
                .and_then(|ticks| ticks.get(self.index as usize).copied()),
        )
    }
}

impl PassStamps {
    /// The `timestamp_writes` of a compute pass.
    pub fn for_compute(&self) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.0.start.page.set.queries,
            beginning_of_pass_write_index: Some(self.0.start.index),
            end_of_pass_write_index: Some(self.0.end.index),
        }
    }

    /// The `timestamp_writes` of a render pass.
    pub fn for_render(&self) -> wgpu::RenderPassTimestampWrites<'_> {
        let wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index,
            end_of_pass_write_index,
        } = self.for_compute();
        wgpu::RenderPassTimestampWrites {
            query_set,
            beginning_of_pass_write_index,
            end_of_pass_write_index,
        }
    }

    /// The time of the pass.
    pub fn timing(&self) -> Timing {
        Timing(Promise::Stamped(self.0.clone()))
    }
}

impl Interval {
    pub(crate) fn resolve(&self, finished: bool) -> Option<Time> {
        let not_before = self
            .not_before
            .as_ref()
            .map_or(Some(None), |stamp| stamp.tick(finished))?;
        Some(
            match (self.start.tick(finished)?, self.end.tick(finished)?) {
                (Some(start), Some(end)) => {
                    elapsed(start, end, not_before.unwrap_or(0), self.end.page.period)
                }
                _ => Time::Unavailable(NoTime::NeverFinished),
            },
        )
    }

    /// Where it begins, if its time has arrived and is valid.
    pub(crate) fn start(&self) -> Option<GpuStart> {
        let Page {
            period, encoded, ..
        } = &*self.end.page;
        let time = self.resolve(false)?.gpu()?;
        let ticks = (time.as_nanos() as f64 / period).round() as u64;
        let tick = self.end.tick(false)??.saturating_sub(ticks);
        Some(GpuStart {
            tick,
            period_ns: *period,
            encoded: *encoded.get()?,
        })
    }
}

fn elapsed(start: u64, end: u64, not_before: u64, period: f64) -> Time {
    if start == 0 || end < start || period <= 0.0 {
        return Time::Unavailable(NoTime::BadTimestamps);
    }
    // A previous pass that ended after this one did not hold it up.
    let start = if not_before <= end {
        start.max(not_before)
    } else {
        start
    };
    match ((end - start) as f64 * period).round() as u64 {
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
            ([20, 10, 0], Time::Unavailable(NoTime::BadTimestamps)),
        ] {
            assert_eq!(
                elapsed(start, end, not_before, 10.0),
                expected,
                "{start} to {end}"
            );
        }
    }
}
