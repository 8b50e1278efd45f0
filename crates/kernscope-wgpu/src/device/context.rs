//! A wgpu device whose failures all become errors.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use kernscope_platform::interruption::{self, Interrupted};
use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, ErrorKind, Result};
use parking_lot::Mutex;

use super::error_scopes::{self, Validity};
use super::health::Health;
use super::waiting;

/// A device and its queue. Every wgpu call that can fail goes through one of three methods:
///
/// - [`attempt`](Self::attempt), for making an object. Its failure concerns only the users of that object.
/// - [`attempt_and_wait`](Self::attempt_and_wait), for rare calls whose caller needs the answer now.
/// - [`commit`](Self::commit), for work on the queue. Its failure loses work, and so fails the device.
#[derive(Clone)]
pub(crate) struct DeviceContext {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    /// How long a wait may last.
    timeout: Option<Duration>,
    /// A software driver blocks a submission until the work before it is done, and needs the cores that a wait
    /// would spin on.
    pub(crate) is_software: bool,
    health: Arc<Health>,
    /// Oldest first.
    unconfirmed: Arc<Mutex<VecDeque<Unconfirmed>>>,
    /// Whether error scopes settle late, as in a browser.
    #[cfg(test)]
    pub(crate) delays_scopes: bool,
}

/// Work on the queue that is not yet known to have succeeded, or a callback that has to follow such work.
enum Unconfirmed {
    Work {
        validity: Validity,
        target: Validity,
    },
    Waiting(Box<dyn FnOnce() + Send>),
}

impl DeviceContext {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue, timeout: Option<Duration>) -> Self {
        Self {
            is_software: device.adapter_info().device_type == wgpu::DeviceType::Cpu,
            device,
            queue,
            timeout,
            health: Arc::default(),
            unconfirmed: Arc::default(),
            #[cfg(test)]
            delays_scopes: false,
        }
    }

    /// Takes over the device's two handlers, which is only right if the device is nobody else's.
    pub(crate) fn claim_handlers(&self) {
        let health = self.health.clone();
        self.device
            .set_device_lost_callback(move |reason, message| {
                health.fail(format_args!("it was lost ({reason:?}) {message}"));
            });
        let health = self.health.clone();
        self.device.on_uncaptured_error(Arc::new(move |error| {
            health.fail(error);
        }));
    }

    /// Fails if the device has become unusable.
    pub(crate) fn check(&self) -> Result<()> {
        if waiting::is_lost(&self.device) {
            return Err(self.health.fail("it was lost or destroyed"));
        }
        self.health.check()
    }

    /// Makes wgpu calls without blocking. What wgpu refuses becomes an error of the given kind: at once if that is
    /// known, and otherwise in the [`Validity`].
    pub(crate) fn attempt<T>(
        &self,
        kind: ErrorKind,
        calls: impl FnOnce() -> T,
    ) -> Result<(T, Validity)> {
        let (value, scope) = error_scopes::capture(&self.device, kind, calls);
        #[cfg(test)]
        let scope = if self.delays_scopes {
            error_scopes::delayed(scope)
        } else {
            scope
        };
        self.check()?;
        Ok((value, Validity::of(scope)?))
    }

    /// Makes wgpu calls, and blocks until it is known that wgpu accepted them.
    pub(crate) fn attempt_and_wait<T>(
        &self,
        kind: ErrorKind,
        calls: impl FnOnce() -> T,
    ) -> Result<T> {
        let (value, validity) = self.attempt(kind, calls)?;
        validity.wait()?;
        Ok(value)
    }

    /// Makes wgpu calls whose failure fails the device, without blocking.
    pub(crate) fn commit<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        self.commit_to(&Validity::default(), calls)
    }

    /// Like [`commit`](Self::commit), for calls that only fill one buffer. If that `target` turns out to be
    /// invalid, no work is lost, since every use of it fails.
    pub(crate) fn commit_to<T>(&self, target: &Validity, calls: impl FnOnce() -> T) -> Result<T> {
        let (value, validity) = self
            .attempt(ErrorKind::Device, calls)
            .map_err(|cause| self.health.fail(cause))?;
        if !validity.is_confirmed() {
            let target = target.clone();
            self.unconfirmed
                .lock()
                .push_back(Unconfirmed::Work { validity, target });
            self.confirm(false)?;
        }
        Ok(value)
    }

    /// Calls back once all that was committed so far has succeeded. That is now, or else at the latest in the next
    /// [`wait`](Self::wait).
    pub(crate) fn after_success(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        self.unconfirmed
            .lock()
            .push_back(Unconfirmed::Waiting(Box::new(callback)));
        self.confirm(false)
    }

    /// Blocks until everything that was submitted is done, and runs its callbacks.
    pub(crate) fn wait(&self) -> Result<()> {
        self.finish_waiting(Duration::ZERO)
    }

    /// The rest of a wait that has used up this much of its timeout.
    fn finish_waiting(&self, waited: Duration) -> Result<()> {
        self.check()?;
        waiting::until_idle(&self.device, &self.queue, self.timeout, waited)
            .map_err(|cause| self.health.fail(cause))?;
        // The error scopes have settled meanwhile, so in a browser a wait is one round trip.
        self.confirm(true)?;
        self.check()
    }

    /// Like [`wait`](Self::wait), for a wait that the user may [interrupt](interruption). The work goes on.
    pub(crate) fn wait_unless_interrupted(&self) -> Result<()> {
        self.check()?;
        if !self.is_software {
            waiting::spin(&self.device, self.timeout);
        }
        let waited = self.watch_until_idle()?;
        self.finish_waiting(waited)
    }

    /// Blocks for as long as submitting would, but so that the user can interrupt it.
    pub(crate) fn wait_to_submit(&self) -> Result<(), Interrupted> {
        if self.is_software {
            self.watch_until_idle()?;
        }
        Ok(())
    }

    /// Waits in short steps if the user may interrupt, and otherwise leaves the waiting to the caller. Returns the
    /// timeout if the work has outlasted that, and otherwise zero.
    fn watch_until_idle(&self) -> Result<Duration, Interrupted> {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let step = interruption::WAKE_INTERVAL.min(timeout);
        if !interruption::must_wake() || !waiting::is_busy_after(&self.device, step) {
            return Ok(Duration::ZERO);
        }
        // Other threads may keep the device busy, and their later work does not count against this wait's timeout.
        let (done, resolver) = Pending::new();
        self.queue
            .on_submitted_work_done(move || resolver.resolve(Ok(())));
        let mut waited = step;
        while waiting::is_busy_after(&self.device, step) {
            interruption::check()?;
            waited += step;
            if waited >= timeout && done.get().is_none() {
                return Ok(timeout);
            }
        }
        Ok(Duration::ZERO)
    }

    /// A result to deliver later, which becomes the device's failure if that comes first.
    pub(crate) fn open_read(&self) -> Result<(Pending<Bytes>, Arc<Resolver<Bytes>>)> {
        self.health.open_read()
    }

    /// Goes through the unconfirmed work in order. Unless it `may_block`, it stops where the answer is not there.
    pub(crate) fn confirm(&self, may_block: bool) -> Result<()> {
        let mut unconfirmed = self.unconfirmed.lock();
        while let Some(oldest) = unconfirmed.pop_front() {
            self.health.check()?;
            match oldest {
                Unconfirmed::Work { validity, target } => {
                    let is_known = validity.is_known() && target.is_known();
                    if !is_known && !may_block {
                        unconfirmed.push_front(Unconfirmed::Work { validity, target });
                        break;
                    }
                    if target.wait().is_ok() {
                        validity.wait().map_err(|cause| self.health.fail(cause))?;
                    }
                }
                Unconfirmed::Waiting(callback) => callback(),
            }
        }
        Ok(())
    }
}
