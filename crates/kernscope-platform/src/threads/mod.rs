//! Parallel work.
//!
//! [`map`] and the functions on chunks use a shared pool. While a thread of the pool waits, it runs other jobs,
//! which may be the user's. So a caller must hold no lock that such a job could want. [`join`], [`repeat`] and
//! [`share_briefly`] have threads of their own, and are safe under a lock.

#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
#[cfg_attr(target_family = "wasm", path = "../browser/threads.rs")]
mod system;

pub use system::*;

use crate::interruption::Interrupted;

/// Like [`try_for_each_chunk`], for work that cannot fail.
pub fn for_each_chunk<T: Send>(
    items: &mut [T],
    length: usize,
    work: impl Fn(usize, &mut [T]) + Send + Sync,
) -> Result<(), Interrupted> {
    try_for_each_chunk(items, length, |index, chunk| {
        work(index, chunk);
        Ok(())
    })
}
