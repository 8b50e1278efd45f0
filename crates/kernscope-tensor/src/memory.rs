//! Allocations whose size a file or a model decides, which must fail with an error.

use std::cell::Cell;

use kernscope_platform::memory::free_bytes;

use crate::{Result, bail, error};

/// However large the host is, filling more than this would take minutes.
const MAX_BYTES: u64 = 64 << 30;
/// The system is asked what is free each time that a thread has taken this much, which is also what is left spare.
const BYTES_BETWEEN_CHECKS: u64 = 64 << 20;

thread_local! {
    static BYTES_SINCE_CHECK: Cell<u64> = const { Cell::new(0) };
}

/// An empty vector with room for `length` values, or an error where `Vec::with_capacity` would abort.
///
/// Some systems grant any request, and kill the process once it uses too much. So a request must also fit
/// in the memory that is free, and be at most 64 GiB.
pub fn room_for<T>(length: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let bytes = length.saturating_mul(size_of::<T>()) as u64;
    if bytes > MAX_BYTES {
        bail!(
            OutOfMemory,
            "{bytes} bytes are past the limit of 64 GiB for a tensor on the host"
        );
    }
    let taken = BYTES_SINCE_CHECK.take() + bytes;
    if taken < BYTES_BETWEEN_CHECKS {
        BYTES_SINCE_CHECK.set(taken);
    } else if let Some(free) = free_bytes().filter(|&free| free < bytes + BYTES_BETWEEN_CHECKS) {
        bail!(
            OutOfMemory,
            "no host memory for {bytes} bytes: {free} are free"
        );
    }
    values
        .try_reserve_exact(length)
        .map_err(|_| error!(OutOfMemory, "no host memory for {bytes} bytes"))?;
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn more_than_is_free_is_refused_though_the_system_would_grant_it() {
        let free = free_bytes().unwrap();
        let error = room_for::<u8>((free + free / 8) as usize).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(
            ["are free", "64 GiB"]
                .iter()
                .any(|cause| error.to_string().contains(cause)),
            "{error}"
        );
        assert!(
            room_for::<u8>(BYTES_BETWEEN_CHECKS as usize)
                .unwrap()
                .capacity()
                >= BYTES_BETWEEN_CHECKS as usize
        );
    }
}
