//! Records one thread's kernels, from a start to a finish, and groups them in scopes.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use crate::clock::Instant;
use crate::deferred::DeferredTasks;
use crate::events::EventLog;
use crate::replay::ProfileBuilder;
use crate::{Profile, Usage};

/// Collects the kernels of the thread that started it. Dropping it discards them.
#[must_use]
pub struct Recording {
    device: String,
    log: Arc<EventLog>,
    deferred: Arc<DeferredTasks>,
    thread: ThreadId,
    first_event: usize,
    start: Instant,
    usage_at_start: Usage,
}

impl Recording {
    pub(crate) fn start(device: &str, log: &Arc<EventLog>, deferred: &Arc<DeferredTasks>) -> Self {
        let thread = thread::current().id();
        Self {
            device: device.to_owned(),
            log: log.clone(),
            deferred: deferred.clone(),
            thread,
            first_event: log.start_recording(thread),
            start: Instant::now(),
            usage_at_start: log.usage(),
        }
    }

    /// Ends the recording and resolves all its times at once.
    ///
    /// `wait` submits what is queued, blocks until the device has run it, and returns whether it has.
    pub fn finish(self, wait: impl FnOnce() -> bool) -> Profile {
        let has_run = wait();
        let wall = self.start.elapsed();
        let usage_at_end = self.log.usage();
        let mut builder = ProfileBuilder::new(self.start, self.usage_at_start, has_run);
        for event in self.log.take_events(self.thread, self.first_event) {
            builder.replay(event);
        }
        let profile = builder.finish(&self.device, wall, usage_at_end);
        self.deferred.run_ready();
        profile
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.log.end_recording(self.thread);
    }
}

/// Groups the kernels of the thread that opened it under a name, until it is dropped.
#[must_use]
pub struct OpenScope {
    /// The log that it is in. It is in none if nothing observed the thread.
    log: Option<Arc<EventLog>>,
    thread: ThreadId,
}

impl OpenScope {
    pub(crate) fn open(log: &Arc<EventLog>, name: &str) -> Self {
        let thread = thread::current().id();
        if !log.is_observing_thread() {
            return Self { log: None, thread };
        }
        log.open_scope(thread, name);
        Self {
            log: Some(log.clone()),
            thread,
        }
    }
}

impl Drop for OpenScope {
    fn drop(&mut self) {
        if let Some(log) = &self.log {
            log.close_scope(self.thread);
        }
    }
}
