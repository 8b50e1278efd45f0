//! A result that a device will deliver later.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use kernscope_tensor::{Result, error};
use parking_lot::Mutex;

/// A result that arrives later. It can be looked at without waiting, or awaited, by any number of clones.
#[derive(Clone)]
pub struct Pending<T>(Arc<Shared<T>>);

/// The duty to deliver a [`Pending`] result. Dropping it delivers an error, so nobody waits for ever.
pub struct Resolver<T>(Arc<Shared<T>>);

struct Shared<T> {
    result: OnceLock<Result<T>>,
    waiting: Mutex<Vec<Waker>>,
}

impl<T> Pending<T> {
    /// A result that has not arrived, and the means to deliver it.
    pub fn new() -> (Self, Resolver<T>) {
        let shared = Arc::new(Shared {
            result: OnceLock::new(),
            waiting: Mutex::default(),
        });
        (Self(shared.clone()), Resolver(shared))
    }

    /// A result that is already there.
    pub fn ready(result: Result<T>) -> Self {
        Self(Arc::new(Shared {
            result: result.into(),
            waiting: Mutex::default(),
        }))
    }

    /// The result, if it has arrived.
    pub fn get(&self) -> Option<&Result<T>> {
        self.0.result.get()
    }

    /// Whether both are clones of one result.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: Clone> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: std::pin::Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        // Looking under the lock means that a result set after this look finds the waker.
        let mut waiting = self.0.waiting.lock();
        if let Some(result) = self.get() {
            return Poll::Ready(result.clone());
        }
        if !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
            waiting.push(context.waker().clone());
        }
        Poll::Pending
    }
}

impl<T> Resolver<T> {
    /// Delivers the result. Only the first delivery counts.
    pub fn resolve(&self, result: Result<T>) {
        self.0.result.get_or_init(|| result);
        let waiting = std::mem::take(&mut *self.0.waiting.lock());
        waiting.into_iter().for_each(Waker::wake);
    }
}

impl<T> Drop for Resolver<T> {
    fn drop(&mut self) {
        if self.0.result.get().is_none() {
            self.resolve(Err(error!(
                Device,
                "the device stopped before it delivered the result"
            )));
        }
    }
}
