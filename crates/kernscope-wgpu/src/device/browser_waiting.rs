//! Waiting for the GPU in a browser, which cannot be polled. It has a watchdog of its own in place of timeouts, and
//! tells of a loss only through the device's callback.

use std::time::Duration;

use kernscope_platform::block_on;
use kernscope_registry::Pending;

pub(super) fn spin(_: &wgpu::Device, _: Option<Duration>) {}

/// Suspends until all submitted work is done. WebGPU settles the mappings that were asked for earlier first.
pub(super) fn until_idle(
    _: &wgpu::Device,
    queue: &wgpu::Queue,
    _: Option<Duration>,
) -> Result<(), String> {
    let (done, resolver) = Pending::new();
    queue.on_submitted_work_done(move || resolver.resolve(Ok(())));
    block_on(done).map_err(|error| error.to_string())
}

/// A wait leaves the event loop free, so it need not be cut into steps.
pub(super) fn is_busy_after(_: &wgpu::Device, _: Duration) -> bool {
    false
}

pub(super) fn is_lost(_: &wgpu::Device) -> bool {
    false
}
