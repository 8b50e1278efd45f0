//! Parallel work on the threads of the operating system.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{io, thread};

use rayon::prelude::*;

use crate::interruption::{self, Interrupted};

/// Brief work is mostly copying, and this many threads use up the bandwidth that one processor has to memory.
const MAX_STANDBY_THREADS: usize = 8;

static IS_POOL_ABANDONED: AtomicBool = AtomicBool::new(false);

/// Has each thread do its own parallel work from now on.
///
/// The child of a `fork` must call this if its parent has used Kernscope, since the pool's threads are not copied.
pub fn abandon_thread_pool() {
    IS_POOL_ABANDONED.store(true, Ordering::Relaxed);
}

/// Whether this many items are for the pool to share out.
fn suits_pool(items: usize) -> bool {
    items > 1 && !IS_POOL_ABANDONED.load(Ordering::Relaxed)
}

/// Runs a job that uses the pool. A thread whose work can be interrupted keeps asking whether to stop meanwhile.
fn run_in_pool<R: Send>(job: impl FnOnce() -> R + Send) -> R {
    if !interruption::must_wake() || rayon::current_thread_index().is_some() {
        return job();
    }
    let (sender, receiver) = mpsc::channel();
    let received = rayon::in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(job())));
        loop {
            match receiver.recv_timeout(interruption::WAKE_INTERVAL) {
                // The job sees the flag that this sets.
                Err(RecvTimeoutError::Timeout) => _ = interruption::check(),
                received => return received,
            }
        }
    });
    received.unwrap_or_else(|_| unreachable!("the scope passes on the job's panic"))
}

/// The number of threads that can run at once.
pub fn processors() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Applies `work` to each item in parallel, and returns the results in order.
pub fn map<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
    if !suits_pool(items.len()) {
        return items.into_iter().map(work).collect();
    }
    let flag = interruption::flag();
    let follow = || interruption::follow(flag.clone());
    run_in_pool(|| {
        items
            .into_par_iter()
            .map_init(follow, |_, item| work(item))
            .collect()
    })
}

/// Calls `work` in parallel with the index and the contents of each chunk of `length` items, and stops at an error.
pub fn try_for_each_chunk<T: Send, E: Send + From<Interrupted>>(
    items: &mut [T],
    length: usize,
    work: impl Fn(usize, &mut [T]) -> Result<(), E> + Send + Sync,
) -> Result<(), E> {
    let unless_stopped = |(index, chunk): (usize, &mut [T])| {
        interruption::check()?;
        work(index, chunk)
    };
    if !suits_pool(items.len().div_ceil(length)) {
        return items
            .chunks_mut(length)
            .enumerate()
            .try_for_each(unless_stopped);
    }
    let flag = interruption::flag();
    let follow = || interruption::follow(flag.clone());
    let chunks = items.par_chunks_mut(length).enumerate();
    run_in_pool(|| chunks.try_for_each_init(follow, |_, chunk| unless_stopped(chunk)))
}

/// Runs `work` on this thread and `head_start` on another, and waits for both.
///
/// If no thread can start, `head_start` does not run. So it may only do early what the caller would do anyway.
pub fn join<R>(head_start: impl FnOnce() + Send, work: impl FnOnce() -> R) -> R {
    thread::scope(|scope| {
        drop(thread::Builder::new().spawn_scoped(scope, head_start));
        work()
    })
}

/// Runs `worker` on up to `count` threads at once, of which this is one, and waits for all.
///
/// Fewer may start, so the workers must take their tasks from one queue.
pub fn repeat(count: usize, worker: impl Fn() + Sync) {
    thread::scope(|scope| {
        for _ in 1..count {
            drop(thread::Builder::new().spawn_scoped(scope, &worker));
        }
        worker();
    });
}

/// Like [`repeat`], for work that takes little longer than starting a thread would. It wakes threads that are kept for
/// that, so `worker` must take no lock that another caller could hold for long.
pub fn share_briefly(count: usize, worker: impl Fn() + Sync) {
    static STANDBY: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(processors().min(MAX_STANDBY_THREADS))
            .thread_name(|index| format!("kernscope standby {index}"))
            .build()
            .ok()
    });
    // A thread of a pool would run that pool's jobs while it waits.
    let can_wait = rayon::current_thread_index().is_none();
    if suits_pool(count)
        && can_wait
        && let Some(standby) = STANDBY.as_ref()
    {
        standby.in_place_scope(|scope| {
            for _ in 1..count.min(standby.current_num_threads()) {
                scope.spawn(|_| worker());
            }
            worker();
        });
    } else {
        worker();
    }
}

/// Starts a thread that nobody waits for.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn(work).map(drop)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::threads::for_each_chunk;

    #[test]
    fn the_pool_stops_when_the_waiting_caller_is_told_to() {
        let has_begun = Arc::new(AtomicBool::new(false));
        let should_stop = {
            let has_begun = has_begun.clone();
            move || has_begun.load(Ordering::Relaxed)
        };
        let endless = |_, _: &mut [u8]| -> Result<(), Interrupted> {
            has_begun.store(true, Ordering::Relaxed);
            loop {
                for_each_chunk(&mut [0; 2], 1, |_, _| thread::yield_now())?;
            }
        };
        let result = interruption::interruptible(should_stop, || {
            try_for_each_chunk(&mut [0; 8], 1, endless)
        });
        assert_eq!(result, Err(Interrupted));
        assert_eq!(for_each_chunk(&mut [0; 8], 1, |_, _| {}), Ok(()));
    }
}
