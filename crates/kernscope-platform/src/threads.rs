//! Parallel work.
//!
//! [`map`] and the functions on chunks use a shared pool. While a thread of the pool waits, it runs other jobs,
//! which may be the user's. So a caller must hold no lock that such a job could want. [`join`] and [`repeat`] start
//! threads of their own, and are safe under a lock.

use std::num::NonZeroUsize;
use std::{io, thread};

use rayon::prelude::*;

/// The number of threads that can run at once.
pub fn processors() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Applies `work` to each item in parallel, and returns the results in order.
pub fn map<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
    items.into_par_iter().map(work).collect()
}

/// Calls `work` in parallel with the index and the contents of each chunk of `length` items.
pub fn for_each_chunk<T: Send>(
    items: &mut [T],
    length: usize,
    work: impl Fn(usize, &mut [T]) + Send + Sync,
) {
    let chunks = items.par_chunks_mut(length).enumerate();
    chunks.for_each(|(index, chunk)| work(index, chunk));
}

/// Like [`for_each_chunk`], but stops at an error and returns it.
pub fn try_for_each_chunk<T: Send, E: Send>(
    items: &mut [T],
    length: usize,
    work: impl Fn(usize, &mut [T]) -> Result<(), E> + Send + Sync,
) -> Result<(), E> {
    let chunks = items.par_chunks_mut(length).enumerate();
    chunks.try_for_each(|(index, chunk)| work(index, chunk))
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

/// Starts a thread that nobody waits for.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn(work).map(drop)
}
