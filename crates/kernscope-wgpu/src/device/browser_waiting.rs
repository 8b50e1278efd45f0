//! Waiting for the GPU in a browser. It has a watchdog of its own in place of timeouts, and tells of a loss only through
//! the device's callback.
//!
//! A browser's GPU process looks for finished work on a timer, which takes milliseconds in Chromium and a tenth of a
//! second in Firefox. It also looks when it is given something to do, so a wait keeps sending it empty submissions.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use js_sys::futures::JsFuture;
use js_sys::{Function, Promise};
use kernscope_platform::block_on;
use kernscope_profiler::clock::Instant;
use kernscope_registry::Pending;
use wasm_bindgen::prelude::*;

/// For this long, each empty submission follows as soon as the one before is answered. The event loop stays free.
const MAX_SPIN: Duration = Duration::from_millis(30);
/// After that, they are this many milliseconds apart.
const PAUSE_MS: u32 = 4;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Function, milliseconds: u32);
}

/// [`until_idle`] does the spinning.
pub(super) fn spin(_: &wgpu::Device, _: Option<Duration>) {}

/// Suspends until all submitted work is done. WebGPU settles the mappings that were asked for earlier first.
pub(super) fn until_idle(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    _timeout: Option<Duration>,
    _waited: Duration,
) -> Result<(), String> {
    let (done, resolver) = Pending::new();
    queue.on_submitted_work_done(move || resolver.resolve(Ok(())));
    // A software adapter needs the cores that a wait would spin on.
    let is_software = device.adapter_info().device_type == wgpu::DeviceType::Cpu;
    let start = Instant::now();
    while done.get().is_none() {
        if start.elapsed() < MAX_SPIN && !is_software {
            let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
            queue.submit([]);
            block_on_either(&done, scope.pop());
        } else {
            queue.submit([]);
            let pause = Promise::new(&mut |resolve, _reject| set_timeout(&resolve, PAUSE_MS));
            block_on_either(&done, JsFuture::from(pause));
        }
    }
    Ok(())
}

fn block_on_either(done: &Pending<()>, other: impl Future) {
    let mut done = done.clone();
    let mut other = pin!(other);
    block_on(poll_fn(|context| {
        if Pin::new(&mut done).poll(context).is_ready() || other.as_mut().poll(context).is_ready() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }));
}

/// A wait leaves the event loop free, so it need not be cut into steps.
pub(super) fn is_busy_after(_: &wgpu::Device, _: Duration) -> bool {
    false
}

pub(super) fn is_lost(_: &wgpu::Device) -> bool {
    false
}
