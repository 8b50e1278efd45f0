//! Stopping long work from outside, as Ctrl-C does.
//!
//! Work that may take long calls [`check`] between its steps. The request to stop belongs to the calling thread, so
//! no function in between has to pass it on, and other threads that use the same device are not disturbed.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A thread that is blocked wakes this often to ask whether it should stop.
pub const WAKE_INTERVAL: Duration = Duration::from_millis(50);

/// The work was asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the work was interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Whether one piece of work has been stopped. All the threads that share in the work see it.
#[derive(Clone, Default)]
pub(crate) struct StopFlag(Arc<AtomicBool>);

struct StopRequest {
    flag: StopFlag,
    /// Only the thread that began the work can ask the caller.
    should_stop: Option<Box<dyn Fn() -> bool>>,
}

impl StopRequest {
    fn is_stopped(&self) -> bool {
        let StopFlag(flag) = &self.flag;
        if !flag.load(Ordering::Relaxed)
            && self
                .should_stop
                .as_ref()
                .is_some_and(|should_stop| should_stop())
        {
            flag.store(true, Ordering::Relaxed);
        }
        flag.load(Ordering::Relaxed)
    }
}

thread_local! {
    static CURRENT: RefCell<Option<StopRequest>> = const { RefCell::new(None) };
}

/// Puts the thread's earlier request back when it is dropped.
pub(crate) struct EarlierRequest(Option<StopRequest>);

impl Drop for EarlierRequest {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// Runs `work`, whose calls into Kernscope fail from the moment that `should_stop` returns true.
///
/// `should_stop` is called on this thread, for each kernel and node and every 50 ms of a wait, so it must be
/// quick. It must not use Kernscope. The error has the kind `Interrupted`, and leaves devices and models usable.
/// What a GPU has already been given still runs.
pub fn interruptible<T>(should_stop: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    let request = StopRequest {
        flag: StopFlag::default(),
        should_stop: Some(Box::new(should_stop)),
    };
    let _earlier = EarlierRequest(CURRENT.replace(Some(request)));
    work()
}

/// Fails if this thread's work should stop. Once it has failed, it does so until that work ends.
pub fn check() -> Result<(), Interrupted> {
    CURRENT.with_borrow(|current| match current {
        Some(request) if request.is_stopped() => Err(Interrupted),
        _ => Ok(()),
    })
}

/// Whether this thread has a caller to ask, and so must wake up while it waits.
pub fn must_wake() -> bool {
    CURRENT.with_borrow(|current| {
        current
            .as_ref()
            .is_some_and(|request| request.should_stop.is_some())
    })
}

/// The flag of this thread's work, for other threads to [`follow`].
#[cfg(all(feature = "threads", not(target_family = "wasm")))]
pub(crate) fn flag() -> Option<StopFlag> {
    CURRENT.with_borrow(|current| Some(current.as_ref()?.flag.clone()))
}

/// Makes this thread stop when that work does, until the result is dropped.
#[cfg(all(feature = "threads", not(target_family = "wasm")))]
pub(crate) fn follow(flag: Option<StopFlag>) -> EarlierRequest {
    let request = flag.map(|flag| StopRequest {
        flag,
        should_stop: None,
    });
    EarlierRequest(CURRENT.replace(request))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_stop_lasts_until_its_work_ends() {
        let answers = Cell::new(0);
        let only_the_second_time = move || answers.replace(answers.get() + 1) == 1;
        let checks = interruptible(only_the_second_time, || [check(), check(), check()]);
        assert_eq!(checks, [Ok(()), Err(Interrupted), Err(Interrupted)]);
        assert_eq!(check(), Ok(()));
    }
}
