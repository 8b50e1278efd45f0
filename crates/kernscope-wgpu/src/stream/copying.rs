//! Copies to and from staging memory. One thread moves a few gigabytes a second, which for a large tensor is
//! longer than the kernels take, so several share the work.

use std::ops::Range;

use kernscope_platform::threads;
use kernscope_tensor::{Bytes, Result, bail};
use parking_lot::Mutex;
use wgpu::WriteOnly;

/// A thread is worth waking for this many bytes.
const BYTES_PER_THREAD: usize = 384 << 10;
/// Threads take the work in parts of this size.
const PART_BYTES: usize = 128 << 10;

/// Copies `source` to a `target` of the same length.
pub(super) fn write(mut target: WriteOnly<'_, [u8]>, source: &[u8]) {
    let parts = source.chunks(PART_BYTES).filter_map(|from| {
        let to = target.split_off(..from.len())?;
        Some((to, from))
    });
    in_parallel(source.len(), parts, |(mut to, from)| {
        to.copy_from_slice(from)
    });
}

/// Copies a range of a mapping to new memory.
#[cfg(not(target_family = "wasm"))]
pub(super) fn read_mapped(mapping: &wgpu::BufferView, range: Range<usize>) -> Result<Bytes> {
    read(&mapping[range])
}

/// Copies a range of a mapping to new memory. Taking it as a slice would first copy it into WebAssembly's memory.
#[cfg(target_family = "wasm")]
#[allow(unsafe_code)]
pub(super) fn read_mapped(mapping: &wgpu::BufferView, range: Range<usize>) -> Result<Bytes> {
    let mut target = reserve(range.len())?;
    let source = mapping
        .as_uint8array()
        .subarray(range.start as u32, range.end as u32);
    source.copy_to_uninit(&mut target.spare_capacity_mut()[..range.len()]);
    // SAFETY: the copy has written that length.
    unsafe { target.set_len(range.len()) };
    Ok(target.into())
}

/// Copies `source` to new memory, which is not zeroed first.
#[cfg(not(target_family = "wasm"))]
#[allow(unsafe_code)]
fn read(source: &[u8]) -> Result<Bytes> {
    let mut target = reserve(source.len())?;
    let uninitialised = &mut target.spare_capacity_mut()[..source.len()];
    let parts = uninitialised
        .chunks_mut(PART_BYTES)
        .zip(source.chunks(PART_BYTES));
    in_parallel(source.len(), parts, |(to, from)| {
        to.write_copy_of_slice(from);
    });
    // SAFETY: the parts cover that length, and `in_parallel` returns only when each has been written.
    unsafe { target.set_len(source.len()) };
    Ok(target.into())
}

/// An empty vector with room for `size` bytes.
pub(super) fn reserve(size: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if bytes.try_reserve_exact(size).is_err() {
        bail!(
            OutOfMemory,
            "the host has no room for a result of {size} bytes"
        );
    }
    Ok(bytes)
}

/// Calls `copy` on each part. The caller holds a lock, so this must not use the shared pool of threads.
fn in_parallel<T>(
    total_bytes: usize,
    parts: impl Iterator<Item = T> + Send,
    copy: impl Fn(T) + Sync,
) {
    let parts = Mutex::new(parts);
    let next_part = || parts.lock().next();
    threads::share_briefly(total_bytes / BYTES_PER_THREAD, || {
        while let Some(part) = next_part() {
            copy(part);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_whatever_the_number_of_threads() {
        for length in [0, 5, PART_BYTES + 1, 5 * BYTES_PER_THREAD + 3] {
            let source: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            let mut target = vec![255; length];
            write(WriteOnly::from_mut(&mut target), &source);
            assert!(target == source, "writing {length} bytes");
            assert!(read(&source).unwrap() == source, "reading {length} bytes");
        }
    }
}
