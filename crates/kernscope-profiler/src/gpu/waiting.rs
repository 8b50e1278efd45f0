//! Polling the device, which reaches below wgpu's portable API.

use wgpu::Device;
use wgpu::wgt::{PollStatus, PollType};

/// Returns `None` if the device failed or timed out. `wgpu::Device::poll` would panic on a failure.
#[cfg(not(target_family = "wasm"))]
pub(super) fn poll(device: &Device, poll_type: PollType<u64>) -> Option<PollStatus> {
    device.as_core()?.poll(poll_type).ok()
}

/// A browser cannot be polled. Ticks that were resolved with their work have arrived once it reports that work done.
#[cfg(target_family = "wasm")]
pub(super) fn poll(_: &Device, _: PollType<u64>) -> Option<PollStatus> {
    None
}
