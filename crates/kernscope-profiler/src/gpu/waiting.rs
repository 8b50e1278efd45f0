//! Polling the device. This reaches below wgpu's portable API, so a port to the browser replaces this file.

use wgpu::Device;
use wgpu::wgt::{PollStatus, PollType};

/// Returns `None` if the device failed or timed out. `wgpu::Device::poll` would panic on a failure.
pub(super) fn poll(device: &Device, poll_type: PollType<u64>) -> Option<PollStatus> {
    device.as_core()?.poll(poll_type).ok()
}
