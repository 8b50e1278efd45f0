//! Copies to and from staging memory. One thread moves a few gigabytes a second, which for a large tensor is
//! longer than the kernels take, so several share the work.

use std::thread;

use kernscope_tensor::{Bytes, Result, error};
use parking_lot::Mutex;
use wgpu::WriteOnly;

/// A thread is worth starting for this many bytes.
const BYTES_PER_THREAD: usize = 1 << 20;
const MAX_THREADS: usize = 4;
const PART: usize = 256 << 10;

/// Both have the same length.
pub(super) fn write(mut target: WriteOnly<'_, [u8]>, source: &[u8]) {
    let parts = source
        .chunks(PART)
        .filter_map(|part| Some((target.split_off(..part.len())?, part)));
    share(source.len(), parts, |(mut target, part)| {
        target.copy_from_slice(part)
    });
}

#[allow(unsafe_code)]
pub(super) fn read(source: &[u8]) -> Result<Bytes> {
    let mut target = reserve(source.len())?;
    let parts = target.spare_capacity_mut()[..source.len()].chunks_mut(PART);
    share(
        source.len(),
        parts.zip(source.chunks(PART)),
        |(target, part)| {
            target.write_copy_of_slice(part);
        },
    );
    // SAFETY: the parts cover that length, and `share` returns only when each has been written.
    unsafe { target.set_len(source.len()) };
    Ok(target.into())
}

/// An empty vector with room for `size` bytes.
pub(super) fn reserve(size: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reserved = bytes.try_reserve_exact(size);
    reserved.map(|()| bytes).map_err(|_| {
        error!(
            OutOfMemory,
            "the host has no room for a result of {size} bytes"
        )
    })
}

/// These are threads of its own, and not rayon's: the caller holds a lock, which any job that a waiting rayon
/// thread took on might need.
fn share<T>(bytes: usize, parts: impl Iterator<Item = T> + Send, copy: impl Fn(T) + Sync) {
    let parts = Mutex::new(parts);
    let work = || std::iter::from_fn(|| parts.lock().next()).for_each(&copy);
    thread::scope(|scope| {
        for _ in 1..(bytes / BYTES_PER_THREAD).min(MAX_THREADS) {
            // If a thread cannot start, the others do its share.
            drop(thread::Builder::new().spawn_scoped(scope, work));
        }
        work();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_whatever_the_number_of_threads() {
        for length in [0, 5, PART + 1, 5 * BYTES_PER_THREAD + 3] {
            let source: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            let mut target = vec![255; length];
            write(WriteOnly::from_mut(&mut target), &source);
            assert!(
                target == source && read(&source).unwrap() == source,
                "{length} bytes"
            );
        }
    }
}
