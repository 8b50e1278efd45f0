//! The observer that every kernel passes through.

use std::{panic::Location, sync::Arc};

use parking_lot::RwLock;

use crate::coarse::CoarseClock;
use crate::deferred::{DeferredTasks, WorkStatus};
use crate::events::{EventLog, FrameKind, LaunchedKernel, ThreadEvent};
use crate::{
    Activity, BufferId, DeviceTimer, Kernel, Lap, LogEntry, Logger, NoTime, OpenScope, ProgramTime,
    Recording, Time, Timer, Timing, Usage, script_line, tracing_spans,
};

/// Observes the kernels of one device for recordings, a logger and `tracing` subscribers.
///
/// While there is none of these, a kernel costs a few atomic loads and is not asked for its time.
pub struct Profiler {
    device: String,
    timer: RwLock<Arc<dyn Timer>>,
    logger: RwLock<Option<Arc<dyn Logger>>>,
    events: Arc<EventLog>,
    deferred: Arc<DeferredTasks>,
}

impl Profiler {
    /// Makes the profiler for a device. `usage` gives the memory that is in use on it.
    pub fn new(device: &str, usage: impl Fn() -> Usage + Send + Sync + 'static) -> Self {
        Self {
            device: device.to_owned(),
            timer: RwLock::new(Arc::new(DeviceTimer)),
            logger: RwLock::default(),
            events: Arc::new(EventLog::new(usage)),
            deferred: Arc::default(),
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
    pub fn record(&self) -> Recording {
        Recording::start(&self.device, &self.events, &self.deferred)
    }

    /// Groups the kernels that `work` runs under a name, in profiles and for `tracing`.
    pub fn scope<R>(&self, name: &str, work: impl FnOnce() -> R) -> R {
        let _span = tracing_spans::scope(name).entered();
        let _scope = self.enter_scope(name);
        work()
    }

    /// Groups the kernels that this thread runs under a name in profiles, until the result is dropped.
    pub fn enter_scope(&self, name: &str) -> OpenScope {
        OpenScope::open(&self.events, name)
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
        let span = tracing_spans::kernel(kernel);
        let logger = self.logger.read().clone();
        if span.is_disabled() && logger.is_none() && !self.events.is_observing_thread() {
            return launch(None);
        }

        let usage_before = self.events.usage();
        let frame = self.events.open_frame(FrameKind::Kernel);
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

        let launched = LaunchedKernel {
            kernel: kernel.clone(),
            caller,
            script_line: script_line(),
            timing,
            laps,
            usage_before,
        };
        if !span.is_disabled() || logger.is_some() {
            let launched = launched.clone();
            self.deferred
                .push(move |status| report_time(&launched, status, &span, logger.as_deref()));
        }
        frame.close(launched);
        result.unwrap_or_else(|| unreachable!("`launch_once` was called"))
    }

    /// Runs `work`, and accounts for its time as an activity of the host's.
    pub fn activity<R>(&self, activity: Activity, work: impl FnOnce() -> R) -> R {
        let is_observed = self.events.is_observing_thread();
        let _frame = is_observed.then(|| self.events.open_frame(FrameKind::Activity(activity)));
        work()
    }

    /// Tells which buffers the latest kernel, or a download after it, reads, and how many bytes it writes to
    /// which. That lets a profile list what was live at its peak. Unless one is recording, neither list is read.
    pub fn touch(
        &self,
        reads: impl IntoIterator<Item = BufferId>,
        writes: impl IntoIterator<Item = (BufferId, u64)>,
    ) {
        if self.events.is_observing_thread() {
            self.events.push(ThreadEvent::Touch {
                reads: reads.into_iter().collect(),
                writes: writes.into_iter().collect(),
            });
        }
    }

    /// Queues something to do once a result arrives from the device, after the log lines that precede it.
    ///
    /// `attempt` returns whether it is done, and is called again if not. It is told whether the device is
    /// known to have run the work, and then it should block for the result.
    pub fn defer(&self, mut attempt: impl FnMut(bool) -> bool + Send + 'static) {
        self.deferred
            .push(move |status| attempt(status == WorkStatus::Finished));
    }

    /// Logs, and closes the spans of, the kernels whose times have arrived. It never waits for the device.
    pub fn settle(&self) {
        self.deferred.run_ready();
    }

    /// Calls `wait`, which blocks until the device has run all that is queued. If it succeeds, every kernel
    /// from before this call is then settled, even one whose time another thread is still delivering.
    pub fn settle_after<E>(&self, wait: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let added_before_wait = self.deferred.total_added();
        let waited = wait();
        self.deferred.run(|number| {
            if waited.is_ok() && number < added_before_wait {
                WorkStatus::Finished
            } else {
                WorkStatus::Unknown
            }
        });
        waited
    }

    /// Settles everything that is left, when the device will deliver nothing more.
    pub fn abandon(&self) {
        self.deferred.run(|_| WorkStatus::Abandoned);
    }
}

/// Gives a kernel's time to its span and to the logger. Returns false if the time has not yet arrived.
fn report_time(
    launched: &LaunchedKernel,
    status: WorkStatus,
    span: &tracing::Span,
    logger: Option<&dyn Logger>,
) -> bool {
    let resolve = |timing: &Timing| match timing.resolve(status == WorkStatus::Finished) {
        None if status == WorkStatus::Abandoned => Some(Time::Unavailable(NoTime::NeverFinished)),
        time => time,
    };
    let Some(time) = resolve(&launched.timing) else {
        return false;
    };
    let mut programs = Vec::new();
    for lap in &launched.laps {
        let Some(lap_time) = resolve(&lap.timing) else {
            return false;
        };
        programs.push(ProgramTime::of(lap, lap_time));
    }

    let doubt = launched.timing.clock_step().map(|step| {
        let programs = programs.len().max(1);
        CoarseClock { step, programs }.doubt()
    });
    tracing_spans::record_time(span, time, doubt);
    if let Some(logger) = logger {
        for output in &launched.kernel.outputs {
            logger.kernel(&LogEntry {
                kernel: &launched.kernel,
                output,
                time,
                doubt,
                programs: &programs,
                caller: launched.caller,
            });
        }
    }
    true
}
