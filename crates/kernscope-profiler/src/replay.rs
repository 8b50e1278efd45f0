//! Builds a profile by replaying a recording's events.

use std::ops::Range;
use std::time::Duration;

use crate::clock::Instant;
use crate::events::{FrameKind, LaunchedKernel, ThreadEvent};
use crate::memory::LivenessTracker;
use crate::time::{GpuStart, milliseconds};
use crate::{
    Activity, Interval, Lap, NoTime, Profile, ProgramTime, Record, Span, Time, Timing, TreeNode,
    Usage,
};

pub(crate) struct ProfileBuilder {
    start: Instant,
    usage_at_start: Usage,
    /// Whether the device is known to have run all the work.
    has_run: bool,
    open_frames: Vec<OpenFrame>,
    /// What has ended so far inside the innermost open frame.
    ended: Vec<TreeNode>,
    /// An entry for each kernel that started. That of one which panicked stays empty.
    records: Vec<Option<(Record, Option<GpuStart>)>>,
    spans: Vec<Span>,
    /// For each scope, its index in `spans` and the `records` inside it.
    scopes: Vec<(usize, Range<usize>)>,
    liveness: LivenessTracker,
    upload_wait: Duration,
    download_wait: Duration,
    clock_step: Option<Duration>,
}

struct OpenFrame {
    kind: FrameKind,
    opened_at: Instant,
    /// The index of a kernel's own record, or else of the first record inside the frame.
    record_index: usize,
    /// The index of a scope's or an activity's span.
    span_index: usize,
    /// What ended before it, in the enclosing frame.
    earlier_siblings: Vec<TreeNode>,
}

impl ProfileBuilder {
    pub(crate) fn new(start: Instant, usage_at_start: Usage, has_run: bool) -> Self {
        Self {
            start,
            usage_at_start,
            has_run,
            open_frames: Vec::new(),
            ended: Vec::new(),
            records: Vec::new(),
            spans: Vec::new(),
            scopes: Vec::new(),
            liveness: LivenessTracker::new(usage_at_start.bytes),
            upload_wait: Duration::ZERO,
            download_wait: Duration::ZERO,
            clock_step: None,
        }
    }

    pub(crate) fn replay(&mut self, event: ThreadEvent) {
        match event {
            ThreadEvent::Open { kind, at } => self.open(kind, at),
            ThreadEvent::Close {
                launched,
                at,
                usage,
            } => self.close(launched, at, usage),
            ThreadEvent::Touch { reads, writes } => {
                let latest_kernel = self.records.len().saturating_sub(1);
                self.liveness.touch(latest_kernel, &reads, writes);
            }
        }
    }

    /// Keeps a place for the frame, since records and spans are listed in the order in which they started.
    fn open(&mut self, kind: FrameKind, opened_at: Instant) {
        let record_index = self.records.len();
        let span_index = self.spans.len();
        match kind {
            FrameKind::Kernel => self.records.push(None),
            FrameKind::Scope(_) | FrameKind::Activity(_) => self.spans.push(Span::default()),
        }
        self.open_frames.push(OpenFrame {
            kind,
            opened_at,
            record_index,
            span_index,
            earlier_siblings: std::mem::take(&mut self.ended),
        });
    }

    fn close(&mut self, launched: Option<LaunchedKernel>, closed_at: Instant, usage: Usage) {
        let Some(frame) = self.open_frames.pop() else {
            return;
        };
        let children = std::mem::replace(&mut self.ended, frame.earlier_siblings);
        let duration = closed_at - frame.opened_at;
        let host = Interval {
            start_ms: milliseconds(frame.opened_at - self.start),
            duration_ms: milliseconds(duration),
        };
        let depth = self.open_frames.len();
        let span = |name: &str, activity| Span {
            name: name.to_owned(),
            activity,
            depth,
            host,
            gpu: None,
            bytes_in_use: usage.bytes,
        };
        match frame.kind {
            FrameKind::Scope(name) => {
                self.spans[frame.span_index] = span(&name, None);
                let records_inside = frame.record_index..self.records.len();
                self.scopes.push((frame.span_index, records_inside));
                let own_kernels = children.iter().filter(|child| child.kernel.is_some());
                self.ended.push(TreeNode {
                    name,
                    kernel: None,
                    total: children.iter().map(|child| child.total).sum(),
                    self_time: own_kernels.map(|child| child.total).sum(),
                    children,
                });
            }
            FrameKind::Activity(activity) => {
                self.spans[frame.span_index] = span(activity.name(), Some(activity));
                self.liveness
                    .sample_between_kernels(self.records.len(), usage.bytes);
                match activity {
                    Activity::Upload => self.upload_wait += duration,
                    Activity::Download => self.download_wait += duration,
                    Activity::Plan | Activity::Compile => {}
                }
                self.ended.extend(children);
            }
            FrameKind::Kernel => match launched {
                Some(launched) => {
                    self.close_kernel(frame.record_index, launched, host, usage, children);
                }
                None => self.ended.extend(children),
            },
        }
    }

    fn close_kernel(
        &mut self,
        index: usize,
        launched: LaunchedKernel,
        host: Interval,
        usage: Usage,
        children: Vec<TreeNode>,
    ) {
        let time = self.final_time(&launched.timing);
        let self_time = time.without(children.iter().map(|child| child.total).sum());
        self.liveness
            .sample_in_kernel(index, usage.bytes, launched.kernel.scratch_bytes);
        self.ended.push(TreeNode {
            name: launched.kernel.name.clone(),
            kernel: Some(index),
            total: time,
            self_time,
            children,
        });

        let mut gpu_programs = 0;
        if time.gpu_reading().is_some() {
            // The step is measured from all timestamps so far, so the last kernel knows it best.
            self.clock_step = launched.timing.clock_step();
            let nested = self.records[index + 1..].iter().flatten();
            let nested_programs: usize = nested.map(|(record, _)| record.gpu_programs).sum();
            gpu_programs = launched.laps.len().max(1).saturating_sub(nested_programs);
        }

        let program_time = |lap: &Lap| ProgramTime::of(lap, self.final_time(&lap.timing));
        let record = Record {
            kernel: launched.kernel,
            time,
            self_time,
            programs: launched.laps.iter().map(program_time).collect(),
            bytes_added: usage.bytes as i64 - launched.usage_before.bytes as i64,
            tensors_added: usage.tensors as i64 - launched.usage_before.tensors as i64,
            totals: usage,
            caller: launched.caller,
            script_line: launched.script_line,
            depth: self.open_frames.len(),
            host,
            gpu: None,
            gpu_programs,
            follows_a_kernel: self.liveness.reads_a_result(index),
        };
        self.records[index] = Some((record, launched.timing.gpu_start()));
    }

    fn final_time(&self, timing: &Timing) -> Time {
        let time = timing.resolve(self.has_run);
        time.unwrap_or(Time::Unavailable(NoTime::NeverFinished))
    }

    pub(crate) fn finish(mut self, device: &str, wall: Duration, usage: Usage) -> Profile {
        self.place_kernels_on_gpu();
        self.place_scopes_on_gpu();
        self.liveness
            .sample_between_kernels(self.records.len(), usage.bytes);

        // Kernels are numbered without the gaps of those that panicked.
        let mut kernels = Vec::new();
        let mut numbers = Vec::new();
        for entry in self.records {
            match entry {
                Some((record, _)) => {
                    numbers.push(Some(kernels.len()));
                    kernels.push(record);
                }
                None => numbers.push(None),
            }
        }
        renumber(&mut self.ended, &numbers);
        let (peak_bytes, memory) = self.liveness.peak(&numbers);
        Profile {
            device: device.to_owned(),
            wall,
            upload_wait: self.upload_wait,
            download_wait: self.download_wait,
            new_bytes: usage.bytes as i64 - self.usage_at_start.bytes as i64,
            new_tensors: usage.tensors as i64 - self.usage_at_start.tensors as i64,
            peak_bytes,
            memory,
            kernels,
            tree: self.ended,
            clock_step: self.clock_step,
            spans: self.spans,
        }
    }

    /// Gives each kernel its interval on the GPU, counted by the host's clock.
    ///
    /// No API relates the two clocks. But no kernel starts before its batch is encoded, and one that finds the
    /// GPU idle starts just after. So the offset between the clocks is the least that no kernel contradicts.
    /// A time that comes without timestamps is put after the one before it.
    fn place_kernels_on_gpu(&mut self) {
        let timed = self.records.iter().flatten();
        let starts: Vec<GpuStart> = timed.filter_map(|(_, start)| *start).collect();
        // Ticks can be too large for a float to tell apart.
        let first_tick = starts.iter().map(|start| start.tick).min().unwrap_or(0);
        let gpu_ms = |start: GpuStart| (start.tick - first_tick) as f64 * start.period_ns / 1e6;
        let offset_ms = starts
            .iter()
            .map(|&start| milliseconds(start.encoded - self.start) - gpu_ms(start))
            .fold(0.0, f64::max);

        // A coarse clock reads most kernels as zero, and they still need their places.
        let length_of = match self.clock_step {
            Some(_) => Time::gpu_reading,
            None => Time::gpu,
        };
        let mut busy_until_ms = 0.0_f64;
        for (record, start) in self.records.iter_mut().flatten() {
            let (Some(time), Some(self_time)) =
                (length_of(record.time), length_of(record.self_time))
            else {
                continue;
            };
            let start_ms = match *start {
                Some(start) => offset_ms + gpu_ms(start),
                None => busy_until_ms.max(record.host.start_ms),
            };
            record.gpu = Some(Interval {
                start_ms,
                duration_ms: milliseconds(time),
            });
            busy_until_ms = start_ms + milliseconds(self_time);
        }
    }

    /// On the GPU, a scope lasts from the start of its first kernel to the end of its last.
    fn place_scopes_on_gpu(&mut self) {
        for (span_index, records_inside) in &self.scopes {
            let records = self.records[records_inside.clone()].iter().flatten();
            let intervals = records.filter_map(|(record, _)| record.gpu);
            self.spans[*span_index].gpu = intervals.reduce(Interval::extended_to);
        }
    }
}

fn renumber(nodes: &mut [TreeNode], numbers: &[Option<usize>]) {
    for node in nodes {
        node.kernel = node.kernel.and_then(|index| numbers[index]);
        renumber(&mut node.children, numbers);
    }
}
