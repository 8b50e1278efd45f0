//! The observer that every kernel passes through.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::{panic::Location, sync::Arc};

use parking_lot::{Mutex, RwLock};

use crate::recording::{Event, Frame, Opening, Recording, Run, Thread};
use crate::{
    Activity, BufferId, DeviceTimer, Kernel, Lap, LogEntry, Logger, NoTime, ProgramTime, Time,
    Timer, Timing, Usage, spans,
};

/// Something that waits for the device. It returns whether it is done, and is called again if not.
type Deferred = Box<dyn FnMut(Progress) -> bool + Send>;

/// What is known of the work behind something that was deferred.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// It may not have run yet.
    Unknown,
    /// It has run, so its results are at most moments away, on whichever thread polled the device.
    Finished,
    /// Its results will never come.
    Abandoned,
}

/// Deferred things, oldest first, each with the number of those that came before it.
#[derive(Default)]
struct Queue {
    waiting: VecDeque<(u64, Deferred)>,
    total: u64,
}

/// Observes the kernels of one device for recordings, a logger and `tracing` subscribers.
///
/// While there is none of these, a kernel costs a few atomic loads and is not asked for its time.
pub struct Profiler {
    pub(crate) device: String,
    pub(crate) usage: Box<dyn Fn() -> Usage + Send + Sync>,
    timer: RwLock<Arc<dyn Timer>>,
    logger: RwLock<Option<Arc<dyn Logger>>>,
    threads: Mutex<HashMap<ThreadId, Thread>>,
    /// The length of `threads`, readable without its lock.
    busy_threads: AtomicUsize,
    deferred: Mutex<Queue>,
    /// Held while deferred work runs, to keep it in order.
    settling: parking_lot::ReentrantMutex<()>,
}

impl Profiler {
    /// Makes the profiler for a device. `usage` gives the memory that is in use on it.
    pub fn new(device: &str, usage: impl Fn() -> Usage + Send + Sync + 'static) -> Self {
        Self {
            device: device.to_owned(),
            usage: Box::new(usage),
            timer: RwLock::new(Arc::new(DeviceTimer)),
            logger: RwLock::default(),
            threads: Mutex::default(),
            busy_threads: AtomicUsize::new(0),
            deferred: Mutex::default(),
            settling: parking_lot::ReentrantMutex::default(),
        }
    }

    /// Replaces the timer.
    pub fn set_timer(&self, timer: Arc<dyn Timer>) {
        *self.timer.write() = timer;
    }

    /// Starts or stops logging the kernels of all threads.
    pub fn set_logger(&self, logger: Option<Arc<dyn Logger>>) {
        *self.logger.write() = logger;
    }

    /// Starts to record the kernels that this thread runs. Recordings nest.
    pub fn record(&self) -> Recording<'_> {
        Recording::start(self)
    }

    /// Groups the kernels that `work` runs under a name, in profiles and for `tracing`.
    pub fn scope<R>(&self, name: &str, work: impl FnOnce() -> R) -> R {
        let _span = spans::scope(name).entered();
        let _frame = self
            .is_watching_thread()
            .then(|| Frame::open(self, Opening::Scope(name.to_owned())));
        work()
    }

    /// Runs `launch` as one kernel. If it is given a list, it adds a lap for each program that it launches.
    ///
    /// Kernels that `launch` runs through this method are nested in this one.
    pub fn kernel<R>(
        &self,
        kernel: &Arc<Kernel>,
        caller: &'static Location<'static>,
        launch: impl FnOnce(Option<&mut Vec<Lap>>) -> R,
    ) -> R {
        let span = spans::kernel(kernel);
        let logger = self.logger.read().clone();
        if span.is_disabled() && logger.is_none() && !self.is_watching_thread() {
            return launch(None);
        }

        let before = (self.usage)();
        let frame = Frame::open(self, Opening::Kernel);
        let mut launch = Some(launch);
        let mut result = None;
        let mut laps = Vec::new();
        let mut launch_once = || {
            if let Some(launch) = launch.take() {
                result = Some(span.in_scope(|| launch(Some(&mut laps))));
                frame.exchange_laps(&mut laps);
            }
            laps.clone()
        };
        let timer = self.timer.read().clone();
        let timing = timer.time(&mut launch_once);
        // A timer that did not call back must not keep the kernel from running.
        launch_once();

        if !span.is_disabled() || logger.is_some() {
            self.defer_report(
                kernel.clone(),
                caller,
                (timing.clone(), laps.clone()),
                span,
                logger,
            );
        }
        frame.close(Run {
            kernel: kernel.clone(),
            caller,
            timing,
            laps,
            before,
        });
        result.unwrap_or_else(|| unreachable!("`launch_once` was called"))
    }

    /// Runs `work`, and accounts for its time as an activity of the host's.
    pub fn activity<R>(&self, activity: Activity, work: impl FnOnce() -> R) -> R {
        let _frame = self
            .is_watching_thread()
            .then(|| Frame::open(self, Opening::Activity(activity)));
        work()
    }

    /// Tells which buffers the latest kernel, or a download after it, reads, and how many bytes it writes to
    /// which. That lets a profile list what was live at its peak. Unless one is recording, neither list is read.
    pub fn touch(
        &self,
        reads: impl IntoIterator<Item = BufferId>,
        writes: impl IntoIterator<Item = (BufferId, u64)>,
    ) {
        if self.is_watching_thread() {
            let touch = Event::Touch(reads.into_iter().collect(), writes.into_iter().collect());
            self.with_thread(|thread| thread.log(touch));
        }
    }

    /// Queues something to do once a result arrives from the device, after the log lines that precede it.
    ///
    /// `attempt` returns whether it is done, and is called again if not. It is told whether the device is
    /// known to have run the work, and then it should block for the result.
    pub fn defer(&self, mut attempt: impl FnMut(bool) -> bool + Send + 'static) {
        self.enqueue(Box::new(move |progress| {
            attempt(progress == Progress::Finished)
        }));
    }

    /// Logs, and closes the spans of, the kernels whose times have arrived. It never waits for the device.
    pub fn settle(&self) {
        self.run_deferred(|_| Progress::Unknown);
    }

    /// Calls `wait`, which blocks until the device has run all that is queued. If it succeeds, every kernel
    /// from before this call is then settled, even one whose time another thread is still delivering.
    pub fn settle_after<E>(&self, wait: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let queued = self.deferred.lock().total;
        let waited = wait();
        let finished = if waited.is_ok() { queued } else { 0 };
        self.run_deferred(|number| {
            if number < finished {
                Progress::Finished
            } else {
                Progress::Unknown
            }
        });
        waited
    }

    /// Settles everything that is left, when the device will deliver nothing more.
    pub fn abandon(&self) {
        self.run_deferred(|_| Progress::Abandoned);
    }

    fn enqueue(&self, attempt: Deferred) {
        {
            let Queue { waiting, total } = &mut *self.deferred.lock();
            waiting.push_back((*total, attempt));
            *total += 1;
        }
        self.settle();
    }

    fn run_deferred(&self, progress: impl Fn(u64) -> Progress) {
        let _in_order = self.settling.lock();
        // The queue is not locked while an entry runs, since a logger may use the device.
        while let Some((number, mut attempt)) = { self.deferred.lock().waiting.pop_front() } {
            let progress = progress(number);
            if !attempt(progress) && progress != Progress::Abandoned {
                return self.deferred.lock().waiting.push_front((number, attempt));
            }
        }
    }

    fn defer_report(
        &self,
        kernel: Arc<Kernel>,
        caller: &'static Location<'static>,
        (timing, laps): (Timing, Vec<Lap>),
        span: tracing::Span,
        logger: Option<Arc<dyn Logger>>,
    ) {
        self.enqueue(Box::new(move |progress| {
            let given_up = (progress == Progress::Abandoned)
                .then_some(Time::Unavailable(NoTime::NeverFinished));
            let known =
                |timing: &Timing| timing.resolve(progress == Progress::Finished).or(given_up);
            let program = |lap: &Lap| Some(ProgramTime::of(lap, known(&lap.timing)?));
            let Some(time) = known(&timing) else {
                return false;
            };
            let Some(programs) = laps.iter().map(program).collect::<Option<Vec<_>>>() else {
                return false;
            };
            spans::record_time(&span, time);
            if let Some(logger) = &logger {
                for output in &kernel.outputs {
                    logger.kernel(&LogEntry {
                        kernel: &kernel,
                        output,
                        time,
                        programs: &programs,
                        caller,
                    });
                }
            }
            true
        }));
    }

    fn is_watching_thread(&self) -> bool {
        self.busy_threads.load(Ordering::Relaxed) > 0
            && self.threads.lock().contains_key(&thread::current().id())
    }

    /// Gives access to this thread's state, which exists only while something is open on the thread.
    pub(crate) fn with_thread<R>(&self, access: impl FnOnce(&mut Thread) -> R) -> R {
        let id = thread::current().id();
        let mut threads = self.threads.lock();
        let thread = threads.entry(id).or_default();
        let result = access(thread);
        if thread.is_idle() {
            threads.remove(&id);
        }
        self.busy_threads.store(threads.len(), Ordering::Relaxed);
        result
    }
}
