//! Records one thread's kernels, from a start to a finish.

use std::marker::PhantomData;

use crate::clock::Instant;
use crate::deferred::DeferredTasks;
use crate::events::EventLog;
use crate::replay::ProfileBuilder;
use crate::{Profile, Usage};

/// Collects the kernels of the thread that started it. Dropping it discards them.
#[must_use]
pub struct Recording<'a> {
    device: &'a str,
    log: &'a EventLog,
    deferred: &'a DeferredTasks,
    first_event: usize,
    start: Instant,
    usage_at_start: Usage,
    /// Keeps it from being sent to another thread.
    not_send: PhantomData<*const ()>,
}

impl<'a> Recording<'a> {
    pub(crate) fn start(device: &'a str, log: &'a EventLog, deferred: &'a DeferredTasks) -> Self {
        Self {
            device,
            log,
            deferred,
            first_event: log.start_recording(),
            start: Instant::now(),
            usage_at_start: log.usage(),
            not_send: PhantomData,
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
        for event in self.log.take_events(self.first_event) {
            builder.replay(event);
        }
        let profile = builder.finish(self.device, wall, usage_at_end);
        self.deferred.run_ready();
        profile
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.log.end_recording();
    }
}
