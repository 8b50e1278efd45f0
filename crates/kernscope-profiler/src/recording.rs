//! The per-thread log of events.

use std::{marker::PhantomData, panic::Location, sync::Arc};

use crate::clock::Instant;
use crate::replay::Replay;
use crate::{Activity, BufferId, Kernel, Lap, Profile, Profiler, Timing, Usage};

/// One run of a kernel, before its times are known.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) caller: &'static Location<'static>,
    pub(crate) timing: Timing,
    pub(crate) laps: Vec<Lap>,
    pub(crate) before: Usage,
}

/// What a frame holds.
#[derive(Clone)]
pub(crate) enum Opening {
    Kernel,
    Scope(String),
    Activity(Activity),
}

#[derive(Clone)]
pub(crate) enum Event {
    Open(Opening, Instant),
    /// The innermost frame ends. Only a kernel that did not panic has a run.
    Close(Option<Run>, Instant, Usage),
    /// Buffers that are read, and buffers that are written, with the bytes written to each.
    Touch(Vec<BufferId>, Vec<(BufferId, u64)>),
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

    pub(crate) fn log(&mut self, event: Event) {
        if self.recordings > 0 {
            self.events.push(event);
        }
    }
}

/// An open kernel, scope or activity. Dropping it closes it, so a panic leaves the thread's state balanced.
pub(crate) struct Frame<'a> {
    profiler: &'a Profiler,
    is_kernel: bool,
    run: Option<Run>,
}

impl<'a> Frame<'a> {
    pub(crate) fn open(profiler: &'a Profiler, opening: Opening) -> Self {
        let is_kernel = matches!(opening, Opening::Kernel);
        profiler.with_thread(|thread| {
            thread.open_frames += 1;
            thread.nested_laps.extend(is_kernel.then(Vec::new));
            thread.log(Event::Open(opening, Instant::now()));
        });
        Self {
            profiler,
            is_kernel,
            run: None,
        }
    }

    /// Adds the laps of nested kernels to this kernel's, and reports them all to the enclosing kernel.
    pub(crate) fn exchange_laps(&self, laps: &mut Vec<Lap>) {
        self.profiler.with_thread(|thread| {
            if let [enclosing @ .., nested] = &mut thread.nested_laps[..] {
                laps.splice(0..0, nested.drain(..));
                enclosing
                    .last_mut()
                    .into_iter()
                    .for_each(|outer| outer.extend_from_slice(laps));
            }
        });
    }

    pub(crate) fn close(mut self, run: Run) {
        self.run = Some(run);
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        let close = Event::Close(self.run.take(), Instant::now(), (self.profiler.usage)());
        self.profiler.with_thread(|thread| {
            thread.open_frames -= 1;
            thread.nested_laps.pop_if(|_| self.is_kernel);
            thread.log(close);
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
        let wall = self.start.elapsed();
        let usage = (self.profiler.usage)();
        let events = self.profiler.with_thread(|thread| match thread.recordings {
            1 => thread.events.split_off(self.first_event),
            _ => thread.events[self.first_event..].to_vec(),
        });
        let mut replay = Replay::new(self.start, self.usage, finished);
        events.into_iter().for_each(|event| replay.apply(event));
        let profile = replay.finish(&self.profiler.device, wall, usage);
        self.profiler.settle();
        profile
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.profiler.with_thread(|thread| thread.recordings -= 1);
    }
}
