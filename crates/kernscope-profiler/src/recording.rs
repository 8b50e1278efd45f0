//! The per-thread log of events, and how a stretch of it becomes a profile.

use std::time::{Duration, Instant};
use std::{marker::PhantomData, panic::Location, sync::Arc};

use crate::{
    Kernel, Lap, NoTime, Profile, Profiler, ProgramTime, Record, Time, Timing, Transfer, TreeNode, Usage,
};

/// One run of a kernel, before its times are known.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) caller: &'static Location<'static>,
    pub(crate) timing: Timing,
    pub(crate) laps: Vec<Lap>,
    pub(crate) before: Usage,
    pub(crate) after: Usage,
}

#[derive(Clone)]
enum Event {
    /// A scope with this name starts, or else a kernel.
    Open(Option<String>),
    /// The innermost scope or kernel ends. A kernel that panicked has no run.
    Close(Option<Run>),
    Transfer(Transfer, Duration, Usage),
}

/// What is open on one thread. Nested recordings read overlapping stretches of the same events.
#[derive(Default)]
pub(crate) struct Thread {
    recordings: usize,
    events: Vec<Event>,
    open_frames: usize,
    /// For each open kernel, the laps of the kernels that have run inside it.
    nested_laps: Vec<Vec<Lap>>,
}

impl Thread {
    pub(crate) fn is_idle(&self) -> bool {
        self.recordings == 0 && self.open_frames == 0
    }

    pub(crate) fn count_transfer(&mut self, direction: Transfer, waited: Duration, usage: Usage) {
        self.log(Event::Transfer(direction, waited, usage));
    }

    fn log(&mut self, event: Event) {
        if self.recordings > 0 {
            self.events.push(event);
        }
    }
}

/// An open scope or kernel. Dropping it closes it, so a panic leaves the thread's state balanced.
pub(crate) struct Frame<'a> {
    profiler: &'a Profiler,
    is_kernel: bool,
    run: Option<Run>,
}

impl<'a> Frame<'a> {
    pub(crate) fn open(profiler: &'a Profiler, scope: Option<&str>) -> Self {
        profiler.with_thread(|thread| {
            thread.open_frames += 1;
            thread.nested_laps.extend(scope.is_none().then(Vec::new));
            thread.log(Event::Open(scope.map(str::to_owned)));
        });
        Self { profiler, is_kernel: scope.is_none(), run: None }
    }

    /// Adds the laps of nested kernels to this kernel's, and reports them all to the enclosing kernel.
    pub(crate) fn exchange_laps(&self, laps: &mut Vec<Lap>) {
        self.profiler.with_thread(|thread| {
            if let [enclosing @ .., nested] = &mut thread.nested_laps[..] {
                laps.splice(0..0, nested.drain(..));
                enclosing.last_mut().into_iter().for_each(|outer| outer.extend_from_slice(laps));
            }
        });
    }

    pub(crate) fn close(mut self, run: Run) {
        self.run = Some(run);
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        self.profiler.with_thread(|thread| {
            thread.open_frames -= 1;
            thread.nested_laps.pop_if(|_| self.is_kernel);
            thread.log(Event::Close(self.run.take()));
        });
    }
}

/// Collects the kernels of the thread that started it. Dropping it discards them.
#[must_use]
pub struct Recording<'a> {
    profiler: &'a Profiler,
    first_event: usize,
    start: Instant,
    usage: Usage,
    on_one_thread: PhantomData<*const ()>,
}

impl<'a> Recording<'a> {
    pub(crate) fn start(profiler: &'a Profiler) -> Self {
        let first_event = profiler.with_thread(|thread| {
            thread.recordings += 1;
            thread.events.len()
        });
        Self {
            profiler,
            first_event,
            start: Instant::now(),
            usage: (profiler.usage)(),
            on_one_thread: PhantomData,
        }
    }

    /// Ends the recording and resolves all its times at once.
    ///
    /// `wait` submits what is queued, blocks until the device has run it, and returns whether it has.
    pub fn finish(self, wait: impl FnOnce() -> bool) -> Profile {
        let finished = wait();
        let (wall, usage) = (self.start.elapsed(), (self.profiler.usage)());
        let events = self.profiler.with_thread(|thread| match thread.recordings {
            1 => thread.events.split_off(self.first_event),
            _ => thread.events[self.first_event..].to_vec(),
        });
        let mut profile = Profile {
            device: self.profiler.device.clone(),
            wall,
            upload_wait: Duration::ZERO,
            download_wait: Duration::ZERO,
            new_bytes: usage.bytes as i64 - self.usage.bytes as i64,
            new_tensors: usage.tensors as i64 - self.usage.tensors as i64,
            peak_bytes: usage.bytes.max(self.usage.bytes),
            kernels: Vec::new(),
            tree: Vec::new(),
        };
        replay(events, finished, &mut profile);
        self.profiler.settle();
        profile
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.profiler.with_thread(|thread| thread.recordings -= 1);
    }
}

/// Fills in the records, the tree, the waits and the peak.
fn replay(events: Vec<Event>, finished: bool, profile: &mut Profile) {
    // Each open frame: its scope's name, where its record belongs, and the siblings before it.
    let mut open = Vec::new();
    let mut level: Vec<TreeNode> = Vec::new();
    let mut records: Vec<Option<Record>> = Vec::new();
    for event in events {
        match event {
            Event::Open(scope) => {
                let slot = records.len();
                records.extend(scope.is_none().then_some(None));
                open.push((scope, slot, std::mem::take(&mut level)));
            }
            Event::Close(run) => {
                let Some((scope, slot, siblings)) = open.pop() else { continue };
                let children = std::mem::replace(&mut level, siblings);
                let total = children.iter().map(|child| child.total).sum();
                match (scope, run) {
                    (Some(name), _) => {
                        let kernels = children.iter().filter(|child| child.kernel.is_some());
                        let self_time = kernels.map(|child| child.total).sum();
                        level.push(TreeNode { name, kernel: None, total, self_time, children });
                    }
                    (None, Some(run)) => {
                        profile.peak_bytes =
                            profile.peak_bytes.max(run.after.bytes + run.kernel.scratch_bytes);
                        let record = resolve(run, total, finished);
                        let (name, total, self_time) =
                            (record.kernel.name.clone(), record.time, record.self_time);
                        level.push(TreeNode { name, kernel: Some(slot), total, self_time, children });
                        records[slot] = Some(record);
                    }
                    (None, None) => level.extend(children),
                }
            }
            Event::Transfer(direction, waited, usage) => {
                profile.peak_bytes = profile.peak_bytes.max(usage.bytes);
                *match direction {
                    Transfer::Upload => &mut profile.upload_wait,
                    Transfer::Download => &mut profile.download_wait,
                } += waited;
            }
        }
    }
    profile.tree = level;
    renumber(&mut profile.tree, &mut 0);
    profile.kernels = records.into_iter().flatten().collect();
}

/// Numbers the kernels in the order in which they started, closing the gaps of those that panicked.
fn renumber(nodes: &mut [TreeNode], next: &mut usize) {
    for node in nodes {
        if let Some(index) = &mut node.kernel {
            *index = std::mem::replace(next, *next + 1);
        }
        renumber(&mut node.children, next);
    }
}

fn resolve(run: Run, nested: Time, finished: bool) -> Record {
    let known =
        |timing: &Timing| timing.resolve(finished).unwrap_or(Time::Unavailable(NoTime::NeverFinished));
    let time = known(&run.timing);
    Record {
        kernel: run.kernel,
        time,
        self_time: time.without(nested),
        programs: run
            .laps
            .into_iter()
            .map(|lap| ProgramTime { time: known(&lap.timing), name: lap.program })
            .collect(),
        bytes_added: run.after.bytes as i64 - run.before.bytes as i64,
        tensors_added: run.after.tensors as i64 - run.before.tensors as i64,
        totals: run.after,
        caller: run.caller,
    }
}
