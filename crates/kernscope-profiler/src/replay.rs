//! How a stretch of events becomes a profile.

use std::time::Duration;

use crate::clock::Instant;
use crate::ledger::Ledger;
use crate::recording::{Event, Opening, Run};
use crate::time::{GpuStart, milliseconds};
use crate::{
    Activity, Interval, NoTime, Profile, ProgramTime, Record, Span, Time, Timing, TreeNode, Usage,
};

pub(crate) struct Replay {
    start: Instant,
    usage: Usage,
    /// Whether the device is known to have run all the work.
    finished: bool,
    open: Vec<Open>,
    /// What has ended so far inside the innermost open frame.
    level: Vec<TreeNode>,
    /// A slot for each kernel that started. That of one which panicked stays empty.
    records: Vec<Option<(Record, Option<GpuStart>)>>,
    spans: Vec<Span>,
    /// Each scope's place among the spans, and the slots of the kernels inside it.
    scopes: Vec<(usize, std::ops::Range<usize>)>,
    ledger: Ledger,
    upload_wait: Duration,
    download_wait: Duration,
}

struct Open {
    opening: Opening,
    at: Instant,
    slot: usize,
    span: usize,
    siblings: Vec<TreeNode>,
}

impl Replay {
    pub(crate) fn new(start: Instant, usage: Usage, finished: bool) -> Self {
        Self {
            start,
            usage,
            finished,
            open: Vec::new(),
            level: Vec::new(),
            records: Vec::new(),
            spans: Vec::new(),
            scopes: Vec::new(),
            ledger: Ledger::new(usage.bytes),
            upload_wait: Duration::ZERO,
            download_wait: Duration::ZERO,
        }
    }

    pub(crate) fn apply(&mut self, event: Event) {
        match event {
            Event::Open(opening, at) => {
                let slot = self.records.len();
                let span = self.spans.len();
                match opening {
                    Opening::Kernel => self.records.push(None),
                    _ => self.spans.push(Span::default()),
                }
                self.open.push(Open {
                    opening,
                    at,
                    slot,
                    span,
                    siblings: std::mem::take(&mut self.level),
                });
            }
            Event::Close(run, at, usage) => self.close(run, at, usage),
            Event::Touch(reads, writes) => {
                self.ledger
                    .touch(self.records.len().saturating_sub(1), &reads, writes);
            }
        }
    }

    fn close(&mut self, run: Option<Run>, end: Instant, usage: Usage) {
        let Some(Open {
            opening,
            at,
            slot,
            span,
            siblings,
        }) = self.open.pop()
        else {
            return;
        };
        let children = std::mem::replace(&mut self.level, siblings);
        let total = children.iter().map(|child| child.total).sum();
        let host = Interval {
            start_ms: milliseconds(at - self.start),
            duration_ms: milliseconds(end - at),
        };
        let depth = self.open.len();
        let bytes_in_use = usage.bytes;
        let as_span = |name: &str, activity| Span {
            name: name.to_owned(),
            activity,
            depth,
            host,
            gpu: None,
            bytes_in_use,
        };
        match (opening, run) {
            (Opening::Scope(name), _) => {
                self.spans[span] = as_span(&name, None);
                self.scopes.push((span, slot..self.records.len()));
                let kernels = children.iter().filter(|child| child.kernel.is_some());
                let self_time = kernels.map(|child| child.total).sum();
                self.level.push(TreeNode {
                    name,
                    kernel: None,
                    total,
                    self_time,
                    children,
                });
            }
            (Opening::Activity(activity), _) => {
                self.spans[span] = as_span(activity.name(), Some(activity));
                self.ledger.between_kernels(self.records.len(), usage.bytes);
                match activity {
                    Activity::Upload => self.upload_wait += end - at,
                    Activity::Download => self.download_wait += end - at,
                    Activity::Plan | Activity::Compile => {}
                }
                self.level.extend(children);
            }
            (
                Opening::Kernel,
                Some(Run {
                    kernel,
                    caller,
                    timing,
                    laps,
                    before,
                }),
            ) => {
                let known = |timing: &Timing| {
                    timing
                        .resolve(self.finished)
                        .unwrap_or(Time::Unavailable(NoTime::NeverFinished))
                };
                let time = known(&timing);
                let name = kernel.name.clone();
                let self_time = time.without(total);
                self.ledger
                    .in_kernel(slot, usage.bytes, kernel.scratch_bytes);
                let record = Record {
                    kernel,
                    time,
                    self_time,
                    programs: laps
                        .iter()
                        .map(|lap| ProgramTime::of(lap, known(&lap.timing)))
                        .collect(),
                    bytes_added: usage.bytes as i64 - before.bytes as i64,
                    tensors_added: usage.tensors as i64 - before.tensors as i64,
                    totals: usage,
                    caller,
                    depth,
                    host,
                    gpu: None,
                    follows_a_kernel: self.ledger.reads_a_result(slot),
                };
                self.records[slot] = Some((record, timing.gpu_start()));
                self.level.push(TreeNode {
                    name,
                    kernel: Some(slot),
                    total: time,
                    self_time,
                    children,
                });
            }
            (Opening::Kernel, None) => self.level.extend(children),
        }
    }

    pub(crate) fn finish(mut self, device: &str, wall: Duration, usage: Usage) -> Profile {
        self.place_on_gpu();
        for (span, slots) in self.scopes {
            let inside = self.records[slots]
                .iter()
                .flatten()
                .filter_map(|(record, _)| record.gpu);
            self.spans[span].gpu = inside.reduce(|all, next| Interval {
                duration_ms: all.duration_ms.max(next.end_ms() - all.start_ms),
                ..all
            });
        }

        // Kernels are numbered without the gaps of those that panicked.
        let mut count = 0;
        let number = |record: &Option<_>| record.is_some().then(|| (count, count += 1).0);
        let numbers: Vec<Option<usize>> = self.records.iter().map(number).collect();
        renumber(&mut self.level, &numbers);
        self.ledger.between_kernels(self.records.len(), usage.bytes);
        let (peak_bytes, memory) = self.ledger.peak(&numbers);
        Profile {
            device: device.to_owned(),
            wall,
            upload_wait: self.upload_wait,
            download_wait: self.download_wait,
            new_bytes: usage.bytes as i64 - self.usage.bytes as i64,
            new_tensors: usage.tensors as i64 - self.usage.tensors as i64,
            peak_bytes,
            memory,
            kernels: self
                .records
                .into_iter()
                .flatten()
                .map(|(record, _)| record)
                .collect(),
            tree: self.level,
            spans: self.spans,
        }
    }

    /// No API relates the two clocks. But no kernel starts before its batch is encoded, and one that finds the
    /// GPU idle starts just after, so the GPU's clock is set to the earliest that no kernel contradicts.
    ///
    /// A time that comes without timestamps is put after the one before it.
    fn place_on_gpu(&mut self) {
        let starts = || {
            self.records
                .iter()
                .flatten()
                .filter_map(|(_, start)| *start)
        };
        // Ticks can be too large for a float to tell apart.
        let first_tick = starts().map(|start| start.tick).min().unwrap_or(0);
        let on_gpu = |start: GpuStart| (start.tick - first_tick) as f64 * start.period_ns / 1e6;
        let offsets =
            starts().map(|start| milliseconds(start.encoded - self.start) - on_gpu(start));
        let offset = offsets.fold(0.0, f64::max);

        let mut busy_until = 0.0_f64;
        for (record, start) in self.records.iter_mut().flatten() {
            let (Some(time), Some(own)) = (record.time.gpu(), record.self_time.gpu()) else {
                continue;
            };
            let start_ms = start.map_or(busy_until.max(record.host.start_ms), |start| {
                offset + on_gpu(start)
            });
            record.gpu = Some(Interval {
                start_ms,
                duration_ms: milliseconds(time),
            });
            busy_until = start_ms + milliseconds(own);
        }
    }
}

fn renumber(nodes: &mut [TreeNode], numbers: &[Option<usize>]) {
    for node in nodes {
        node.kernel = node.kernel.and_then(|slot| numbers[slot]);
        renumber(&mut node.children, numbers);
    }
}
