//! Catches the errors of wgpu calls, without waiting for them.
//!
//! Popping an error scope gives a future. Natively it is ready at once. In a browser it is a promise, which settles
//! only after the program has yielded. So an error is returned if it is known, and is otherwise left in a
//! [`Validity`] to be looked at later.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll, Waker};

use kernscope_platform::block_on;
use kernscope_tensor::{Error, ErrorKind, Result, error};
use parking_lot::Mutex;
use wgpu::ErrorFilter;

/// The first error of some calls.
pub(super) type ScopeFuture = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// Makes wgpu calls on this thread, inside error scopes. What wgpu refuses becomes an error of the given kind.
pub(super) fn capture<T>(
    device: &wgpu::Device,
    kind: ErrorKind,
    calls: impl FnOnce() -> T,
) -> (T, ScopeFuture) {
    let validation = device.push_error_scope(ErrorFilter::Validation);
    let internal = device.push_error_scope(ErrorFilter::Internal);
    let out_of_memory = device.push_error_scope(ErrorFilter::OutOfMemory);
    let value = calls();
    let out_of_memory = out_of_memory.pop();
    let internal = internal.pop();
    let validation = validation.pop();
    let first_error = async move {
        if out_of_memory.await.is_some() {
            return Err(error!(OutOfMemory, "the device is out of memory"));
        }
        match internal.await.or(validation.await) {
            Some(error) => Err(Error::new(kind, explanation(&error))),
            None => Ok(()),
        }
    };
    (value, Box::pin(first_error))
}

/// Whether wgpu accepted some calls. It holds only the scopes that had not settled when they were popped, so
/// natively it is empty and costs nothing.
#[derive(Clone, Default)]
pub(crate) struct Validity {
    scopes: Vec<Arc<LateScope>>,
}

impl Validity {
    /// Fails if the scope already has an error.
    pub(super) fn of(mut future: ScopeFuture) -> Result<Self> {
        if let Some(result) = poll_once(&mut future) {
            return result.map(|()| Self::default());
        }
        let scope = LateScope {
            future: Mutex::new(future),
            result: OnceLock::new(),
        };
        Ok(Self {
            scopes: vec![Arc::new(scope)],
        })
    }

    /// Makes this depend on the calls of `other` too. Of several errors, the one that was included first counts.
    pub(crate) fn include(&mut self, other: &Self) {
        let doubtful = other
            .scopes
            .iter()
            .filter(|scope| scope.peek() != Some(&Ok(())));
        self.scopes.extend(doubtful.cloned());
    }

    /// Whether the answer is there, so that [`Validity::wait`] would not block.
    pub(crate) fn is_known(&self) -> bool {
        self.scopes.iter().all(|scope| scope.peek().is_some())
    }

    /// Whether the calls are known to have succeeded.
    pub(crate) fn is_confirmed(&self) -> bool {
        self.is_known() && self.check().is_ok()
    }

    /// Fails if one of the calls is known to have failed. It does not block.
    pub(crate) fn check(&self) -> Result<()> {
        self.scopes
            .iter()
            .filter_map(|scope| scope.peek())
            .try_for_each(Clone::clone)
    }

    /// Blocks until all scopes have settled.
    pub(crate) fn wait(&self) -> Result<()> {
        for scope in &self.scopes {
            scope.wait();
        }
        self.check()
    }
}

struct LateScope {
    future: Mutex<ScopeFuture>,
    /// Set under the future's lock, so that a finished future is not polled again.
    result: OnceLock<Result<()>>,
}

impl LateScope {
    fn peek(&self) -> Option<&Result<()>> {
        if let Some(mut future) = self.future.try_lock()
            && self.result.get().is_none()
            && let Some(result) = poll_once(&mut future)
        {
            return Some(self.result.get_or_init(|| result));
        }
        self.result.get()
    }

    fn wait(&self) {
        let mut future = self.future.lock();
        self.result.get_or_init(|| block_on(&mut *future));
    }
}

fn poll_once(future: &mut ScopeFuture) -> Option<Result<()>> {
    match future
        .as_mut()
        .poll(&mut task::Context::from_waker(Waker::noop()))
    {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

/// wgpu's message on one line, without the heading that every error has.
fn explanation(error: &wgpu::Error) -> String {
    let text = error.to_string();
    let causes = match text.split_once("Caused by:") {
        Some((_heading, causes)) => causes,
        None => &text,
    };
    let lines = causes
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(": ")
}

/// Imitates a browser: the scope settles for a caller who blocks on it, and not for one who looks now and then.
#[cfg(test)]
pub(super) fn delayed(mut future: ScopeFuture) -> ScopeFuture {
    let mut polls_left = 2000;
    Box::pin(std::future::poll_fn(move |context| {
        if polls_left == 0 {
            return future.as_mut().poll(context);
        }
        polls_left -= 1;
        context.waker().wake_by_ref();
        Poll::Pending
    }))
}
