//! The dispatches of a batch, and the timestamps around those that are timed.

use std::sync::Arc;
use std::time::Duration;

use kernscope_profiler::{NoTime, PassStamps, Stamp, Time, Timestamps, Timing};
use kernscope_tensor::Result;

use super::bind_groups::BoundBuffers;
use super::launch::Launch;
use crate::device::{Capabilities, DeviceContext, Technique};

/// Chromium clears the low 16 bits of each timestamp's nanoseconds.
const BROWSER_STEP: Duration = Duration::from_nanos(1 << 16);

pub(super) struct Passes {
    context: DeviceContext,
    queued: Vec<QueuedDispatch>,
    /// The number of queued dispatches, with their repeats.
    dispatches: usize,
    /// Absent if the device has no timestamps.
    timestamps: Option<Timestamps>,
    has_stamps_inside_passes: bool,
}

struct QueuedDispatch {
    launch: Arc<Launch>,
    pipeline: wgpu::ComputePipeline,
    buffers: BoundBuffers,
    stamps: DispatchStamps,
}

/// The timestamps that are written around one dispatch.
enum DispatchStamps {
    None,
    /// A dispatch that follows a timed one has no start of its own. It starts at that one's end, so that the times
    /// add up to the batch's.
    InPass {
        start: Option<Stamp>,
        end: Stamp,
    },
    /// Apple's GPUs and browsers take timestamps only at the ends of a pass.
    OwnPass(PassStamps),
}

impl Passes {
    pub(super) fn new(context: &DeviceContext, capabilities: &Capabilities) -> Self {
        let features = context.device.features();
        let has_stamps_inside_passes =
            features.contains(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES);
        let mut timestamps = Timestamps::new(&context.device, &context.queue);
        if !has_stamps_inside_passes && !cfg!(target_family = "wasm") {
            // Apple's GPUs are of this kind, and need it. Doing the same on all of the kind lets any of them test it.
            // A browser orders the resolve itself.
            timestamps = timestamps.map(Timestamps::resolve_after_completion);
        }
        if !capabilities.switches.allows(Technique::FineTimestamps) {
            timestamps = timestamps.map(|timestamps| timestamps.rounded_to(BROWSER_STEP));
        }
        Self {
            context: context.clone(),
            queued: Vec::new(),
            dispatches: 0,
            timestamps,
            has_stamps_inside_passes,
        }
    }

    /// The number of queued dispatches.
    pub(super) fn len(&self) -> usize {
        self.dispatches
    }

    /// Queues a dispatch. If it is timed, this returns the time that it will take.
    pub(super) fn push(
        &mut self,
        launch: Arc<Launch>,
        buffers: BoundBuffers,
        is_timed: bool,
    ) -> Result<Option<Timing>> {
        let mut dispatch = QueuedDispatch {
            pipeline: launch.pipeline.compilation.wait()?.clone(),
            launch,
            buffers,
            stamps: DispatchStamps::None,
        };
        let mut timing = None;
        if is_timed {
            let (stamps, measured) = self.reserve_stamps()?;
            dispatch.stamps = stamps;
            timing = Some(measured);
        }
        self.dispatches += dispatch.launch.dispatches;
        self.queued.push(dispatch);
        Ok(timing)
    }

    fn reserve_stamps(&mut self) -> Result<(DispatchStamps, Timing)> {
        let Some(timestamps) = &mut self.timestamps else {
            let timing = Time::Unavailable(NoTime::NoTimestamps).into();
            return Ok((DispatchStamps::None, timing));
        };
        // A query set that could not be made would spoil the batch that resolves it.
        self.context.commit(|| {
            if self.has_stamps_inside_passes {
                reserve_in_pass(timestamps, self.queued.last())
            } else {
                let stamps = timestamps.reserve_for_pass();
                let timing = stamps.timing();
                (DispatchStamps::OwnPass(stamps), timing)
            }
        })
    }

    /// Adds the queued dispatches to the encoder, in as few passes as their timestamps allow.
    pub(super) fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) {
        let can_share_pass =
            |a: &QueuedDispatch, b: &QueuedDispatch| !a.has_own_pass() && !b.has_own_pass();
        for dispatches in self.queued.chunk_by(can_share_pass) {
            let mut pass = encoder.begin_compute_pass(&dispatches[0].pass_descriptor());
            for dispatch in dispatches {
                dispatch.encode(&mut pass);
            }
        }
        self.queued.clear();
        self.dispatches = 0;
        if let Some(timestamps) = &mut self.timestamps {
            timestamps.resolve(encoder);
        }
    }
}

fn reserve_in_pass(
    timestamps: &mut Timestamps,
    previous: Option<&QueuedDispatch>,
) -> (DispatchStamps, Timing) {
    if let Some(previous) = previous
        && let DispatchStamps::InPass {
            end: previous_end, ..
        } = &previous.stamps
    {
        let end = timestamps.reserve();
        let timing = previous_end.until(&end);
        return (DispatchStamps::InPass { start: None, end }, timing);
    }
    let start = timestamps.reserve();
    let end = timestamps.reserve();
    let timing = start.until(&end);
    (
        DispatchStamps::InPass {
            start: Some(start),
            end,
        },
        timing,
    )
}

impl QueuedDispatch {
    fn has_own_pass(&self) -> bool {
        matches!(self.stamps, DispatchStamps::OwnPass(_))
    }

    /// For the pass that starts with this dispatch.
    fn pass_descriptor(&self) -> wgpu::ComputePassDescriptor<'_> {
        match &self.stamps {
            DispatchStamps::OwnPass(stamps) => wgpu::ComputePassDescriptor {
                label: Some(&self.launch.label),
                timestamp_writes: Some(stamps.for_compute()),
            },
            _ => wgpu::ComputePassDescriptor {
                label: Some("kernscope kernels"),
                timestamp_writes: None,
            },
        }
    }

    fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        if let DispatchStamps::InPass {
            start: Some(start), ..
        } = &self.stamps
        {
            start.write(pass);
        }
        // The caller of an invalid dispatch gets its error as a deferred one.
        if self.buffers.validity.is_confirmed() {
            let launch = &self.launch;
            pass.set_pipeline(&self.pipeline);
            pass.set_bind_group(0, &self.buffers.bind_group, &[]);
            if !launch.immediates.is_empty() {
                pass.set_immediates(0, &launch.immediates);
            }
            let [x, y, z] = launch.workgroups;
            for _ in 0..launch.dispatches {
                pass.dispatch_workgroups(x, y, z);
            }
        }
        if let DispatchStamps::InPass { end, .. } = &self.stamps {
            end.write(pass);
        }
    }
}
