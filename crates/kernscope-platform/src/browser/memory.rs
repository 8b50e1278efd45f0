//! The host's free memory, which a browser does not tell. An allocation that it cannot grant fails.

/// The most bytes that this process could still fill, if the system tells.
pub fn free_bytes() -> Option<u64> {
    None
}
