//! How long a run may go on, which is what stops a loop that never ends.

use kernscope_tensor::{Result, bail};

const MAX_VISITS: usize = 1_000_000;
const MAX_WAITS: usize = 10_000;

/// Refuses a run that goes through this many nodes and iterations, if that is too many.
pub fn check_visits(visits: usize) -> Result<()> {
    if visits > MAX_VISITS {
        bail!(
            Unsupported,
            "a run may go through at most {MAX_VISITS} nodes and iterations"
        );
    }
    Ok(())
}

/// Refuses a run that waits for the device this many times, if that is too many.
pub fn check_waits(waits: usize) -> Result<()> {
    if waits >= MAX_WAITS {
        bail!(
            Unsupported,
            "a run may wait for at most {MAX_WAITS} values that decide shapes or branches"
        );
    }
    Ok(())
}
