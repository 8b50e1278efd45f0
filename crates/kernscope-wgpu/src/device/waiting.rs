//! Waiting for the GPU, and asking whether it is still there. Both reach below wgpu's portable API, so a browser
//! has `browser_waiting.rs` in place of this file.

use std::time::Duration;

use kernscope_profiler::clock::Instant;
use wgpu::wgc::device::WaitIdleError;
use wgpu::wgt::PollType;

/// Waking a thread takes a noticeable part of a wait that is shorter than this.
const MAX_SPIN: Duration = Duration::from_millis(2);

/// Polls without sleeping until all submitted work is done, if that is soon. A failure is left for [`until_idle`]
/// to report.
pub(super) fn spin(device: &wgpu::Device, timeout: Option<Duration>) {
    let Some(core_device) = device.as_core() else {
        return;
    };
    let limit = timeout.unwrap_or(MAX_SPIN).min(MAX_SPIN);
    let start = Instant::now();
    while start.elapsed() < limit {
        match core_device.poll(PollType::Poll) {
            Ok(status) if !status.is_queue_empty() => std::hint::spin_loop(),
            _ => return,
        }
    }
}

/// Blocks until all submitted work is done, and runs its callbacks. The error says why the device is unusable.
/// The caller has already `waited` for a part of the timeout.
pub(super) fn until_idle(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    timeout: Option<Duration>,
    waited: Duration,
) -> Result<(), String> {
    // The `poll` of wgpu's own `Device` panics when the driver reports a loss.
    let core_device = device.as_core().ok_or("it cannot be waited for")?;
    let polled = core_device.poll(PollType::Wait {
        submission_index: None,
        timeout: timeout.map(|timeout| timeout.saturating_sub(waited)),
    });
    let Err(cause) = polled else {
        return Ok(());
    };
    if let WaitIdleError::Timeout = cause
        && let Some(timeout) = timeout
    {
        // Dropping the last handle to a queue waits for its work, with no limit.
        std::mem::forget(queue.clone());
        return Err(format!("its work did not finish within {timeout:?}"));
    }
    Err(cause.to_string())
}

/// Blocks until all submitted work is done or the time is up, and returns whether it is still running. A failure
/// is left for [`until_idle`] to report.
pub(super) fn is_busy_after(device: &wgpu::Device, time: Duration) -> bool {
    let Some(core_device) = device.as_core() else {
        return false;
    };
    let polled = core_device.poll(PollType::Wait {
        submission_index: None,
        timeout: Some(time),
    });
    matches!(polled, Err(WaitIdleError::Timeout))
}

/// wgpu ignores calls on a lost device, and tells only the callback for loss, which may be the caller's.
pub(super) fn is_lost(device: &wgpu::Device) -> bool {
    device
        .as_core()
        .is_some_and(|core_device| !core_device.is_valid())
}
