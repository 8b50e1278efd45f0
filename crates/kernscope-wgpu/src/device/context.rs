//! A wgpu device whose failures all become errors.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use kernscope_registry::{Pending, Resolver};
use kernscope_tensor::{Bytes, Error, ErrorKind, Result, error};
use parking_lot::Mutex;
use wgpu::ErrorFilter;
use wgpu::wgc::device::WaitIdleError;
use wgpu::wgt::PollType;

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    /// How long a wait may last.
    timeout: Option<Duration>,
    health: Arc<Health>,
}

#[derive(Default)]
struct Health {
    /// Once work is lost, no buffer can be trusted, so the first failure is the result of everything after.
    failure: OnceLock<Error>,
    /// The reads that have not arrived. wgpu may never call back for them after a failure.
    promises: Mutex<Vec<Weak<Resolver<Bytes>>>>,
}

impl Health {
    fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn fail(&self, cause: impl std::fmt::Display) -> Error {
        let failure = self
            .failure
            .get_or_init(|| error!(Device, "the device failed: {cause}"));
        let promises = std::mem::take(&mut *self.promises.lock());
        promises
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|promise| promise.resolve(Err(failure.clone())));
        failure.clone()
    }
}

impl Context {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue, timeout: Option<Duration>) -> Self {
        Self {
            device,
            queue,
            timeout,
            health: Arc::default(),
        }
    }

    /// Takes over the device's two handlers, which is only right if the device is nobody else's.
    pub(crate) fn claim_handlers(&self) {
        let on_loss = self.health.clone();
        let on_error = self.health.clone();
        self.device
            .set_device_lost_callback(move |reason, message| {
                on_loss.fail(format_args!("it was lost ({reason:?}) {message}"));
            });
        self.device
            .on_uncaptured_error(Arc::new(move |error| drop(on_error.fail(error))));
    }

    /// The failure that has made the device unusable, if there was one.
    pub(crate) fn check(&self) -> Result<()> {
        // wgpu ignores calls on a lost device, and tells only the callback, which may be the caller's.
        if self
            .device
            .as_core()
            .is_some_and(|device| !device.is_valid())
        {
            return Err(self.fail("it was lost or destroyed"));
        }
        self.health.check()
    }

    /// Makes the device unusable.
    pub(crate) fn fail(&self, cause: impl std::fmt::Display) -> Error {
        self.health.fail(cause)
    }

    /// Runs wgpu calls on this thread. What wgpu refuses becomes an error of the given kind.
    pub(crate) fn guard<T>(&self, kind: ErrorKind, calls: impl FnOnce() -> T) -> Result<T> {
        let refused = self.device.push_error_scope(ErrorFilter::Validation);
        let internal = self.device.push_error_scope(ErrorFilter::Internal);
        let exhausted = self.device.push_error_scope(ErrorFilter::OutOfMemory);
        let result = calls();
        let [exhausted, internal, refused] =
            [exhausted, internal, refused].map(|s| pollster::block_on(s.pop()));
        self.check()?;
        match (exhausted, internal.or(refused)) {
            (Some(_), _) => Err(error!(OutOfMemory, "the device is out of memory")),
            (None, Some(error)) => Err(Error::new(kind, explanation(&error))),
            (None, None) => Ok(result),
        }
    }

    /// Blocks until everything that was submitted is done, and runs its callbacks.
    pub(crate) fn wait(&self) -> Result<()> {
        self.check()?;
        let device = self
            .device
            .as_core()
            .ok_or_else(|| error!(Unsupported, "this device cannot be waited for"))?;
        // The `poll` of wgpu's own `Device` panics when the driver reports a loss.
        match (
            device.poll(PollType::Wait {
                submission_index: None,
                timeout: self.timeout,
            }),
            self.timeout,
        ) {
            (Ok(_), _) => self.check(),
            (Err(WaitIdleError::Timeout), Some(timeout)) => {
                // Dropping the last handle to a queue waits for its work, with no limit.
                std::mem::forget(self.queue.clone());
                Err(self.fail(format_args!("its work did not finish within {timeout:?}")))
            }
            (Err(cause), _) => Err(self.fail(cause)),
        }
    }

    /// A result that becomes the device's failure if that comes first.
    pub(crate) fn promise(&self) -> Result<(Pending<Bytes>, Arc<Resolver<Bytes>>)> {
        let (pending, resolver) = Pending::new();
        let mut promises = self.health.promises.lock();
        self.health.check()?;
        if promises.len() == promises.capacity() {
            promises.retain(|promise| promise.strong_count() > 0);
        }
        let resolver = Arc::new(resolver);
        promises.push(Arc::downgrade(&resolver));
        Ok((pending, resolver))
    }
}

/// wgpu's message on one line, without the heading that every error has.
fn explanation(error: &wgpu::Error) -> String {
    let text = error.to_string();
    let causes = text
        .split_once("Caused by:")
        .map_or(&*text, |(_, causes)| causes);
    causes
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}
