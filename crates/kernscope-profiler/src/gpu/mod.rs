//! Timing by wgpu's timestamp queries.

mod readback;
mod step;
mod timestamps;
mod waiting;

use std::collections::VecDeque;
use std::time::Duration;

pub use timestamps::{PassStamps, Stamp, Timestamps};

use crate::{NoTime, ProgramTime, Time, Timing};

/// Times the passes of any wgpu program. It shares the caller's device, and never waits for the caller's work.
///
/// It submits nothing, except on Metal: see [`GpuTimer::resolve_after_completion`].
///
/// The device needs [`wgpu::Features::TIMESTAMP_QUERY`]. Without it, every pass is still reported, with
/// [`NoTime::NoTimestamps`].
///
/// ```no_run
/// # fn frame(device: &wgpu::Device, queue: &wgpu::Queue) {
/// let mut timer = kernscope_profiler::GpuTimer::new(device, queue);
///
/// let mut encoder = device.create_command_encoder(&Default::default());
/// let pass = timer.begin_compute_pass(&mut encoder, "blur");
/// // Dispatch here.
/// drop(pass);
/// timer.resolve(&mut encoder);
/// queue.submit([encoder.finish()]);
///
/// // Any later submit or poll brings the results in, usually a frame or two on.
/// for pass in timer.finished() {
///     println!("{}: {}", pass.name, pass.time);
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct GpuTimer {
    timestamps: Option<Timestamps>,
    passes: VecDeque<(String, Timing)>,
}

impl GpuTimer {
    /// Makes a timer for passes that are submitted to `queue`.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self {
            timestamps: Timestamps::new(device, queue),
            passes: VecDeque::new(),
        }
    }

    /// Reads the times back in a small submission of the timer's own, which the first poll or submit after the
    /// passes have completed makes. Metal needs this and always gets it. The timer is used in the same way.
    #[must_use]
    pub fn resolve_after_completion(mut self) -> Self {
        self.timestamps = self.timestamps.map(Timestamps::resolve_after_completion);
        self
    }

    /// Begins a labelled compute pass and times it.
    pub fn begin_compute_pass<'a>(
        &mut self,
        encoder: &'a mut wgpu::CommandEncoder,
        label: &str,
    ) -> wgpu::ComputePass<'a> {
        let stamps = self.pass(label);
        let timestamp_writes = stamps.as_ref().map(PassStamps::for_compute);
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: Some(label),
            timestamp_writes,
        })
    }

    /// Times a pass that the caller begins, such as a render pass. Put the stamps in its descriptor.
    pub fn pass(&mut self, label: &str) -> Option<PassStamps> {
        let stamps = self.timestamps.as_mut().map(Timestamps::reserve_for_pass);
        let timing = match &stamps {
            Some(stamps) => stamps.timing(),
            None => Time::Unavailable(NoTime::NoTimestamps).into(),
        };
        self.passes.push_back((label.to_owned(), timing));
        stamps
    }

    /// Arranges for the times of the passes so far to be read back. Submit `encoder` after those passes,
    /// and before any that are timed later.
    pub fn resolve(&mut self, encoder: &mut wgpu::CommandEncoder) {
        if let Some(timestamps) = &mut self.timestamps {
            timestamps.resolve(encoder);
        }
    }

    /// The step of the timestamps that have arrived, if it is so long that a pass's time may be off by that much.
    /// In a browser it is. The mean of many frames is still true.
    pub fn clock_step(&self) -> Option<Duration> {
        self.timestamps.as_ref()?.clock_step()
    }

    /// Takes the passes whose times have arrived, in order.
    pub fn finished(&mut self) -> Vec<ProgramTime> {
        let mut finished = Vec::new();
        while let Some((label, timing)) = self.passes.front()
            && let Some(time) = timing.get()
        {
            finished.push(ProgramTime {
                name: label.as_str().into(),
                time,
                shader: None,
            });
            self.passes.pop_front();
        }
        finished
    }
}
