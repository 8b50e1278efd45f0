//! Parallel work in a browser, where the calling thread does it all: JSPI excludes WebAssembly's threads.

use crate::interruption::{self, Interrupted};

/// Does nothing, since there is no pool.
pub fn abandon_thread_pool() {}

/// The number of threads that can run at once.
pub fn processors() -> usize {
    1
}

/// Applies `work` to each item, and returns the results in order.
pub fn map<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
    items.into_iter().map(work).collect()
}

/// Calls `work` with the index and the contents of each chunk of `length` items, and stops at an error.
pub fn try_for_each_chunk<T: Send, E: Send + From<Interrupted>>(
    items: &mut [T],
    length: usize,
    work: impl Fn(usize, &mut [T]) -> Result<(), E> + Send + Sync,
) -> Result<(), E> {
    for (index, chunk) in items.chunks_mut(length).enumerate() {
        interruption::check()?;
        work(index, chunk)?;
    }
    Ok(())
}

/// Runs `work`. The head start only does early what the caller would do anyway, so it is left out.
pub fn join<R>(_head_start: impl FnOnce() + Send, work: impl FnOnce() -> R) -> R {
    work()
}

/// Runs `worker` once. Workers take their tasks from one queue, so it does them all.
pub fn repeat(_count: usize, worker: impl Fn() + Sync) {
    worker();
}

/// The same as [`repeat`].
pub fn share_briefly(count: usize, worker: impl Fn() + Sync) {
    repeat(count, worker);
}
