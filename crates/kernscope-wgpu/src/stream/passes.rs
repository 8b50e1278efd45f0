//! The dispatches of a batch, and the timestamps around those that are timed.

use std::sync::Arc;

use kernscope_profiler::{PassStamps, Stamp, Time, Timestamps, Timing};
use kernscope_tensor::{ErrorKind, Result};

use super::launch::Launch;
use crate::device::Context;

pub(super) struct Passes {
    context: Context,
    queued: Vec<Queued>,
    timestamps: Option<Timestamps>,
    stamps_inside_passes: bool,
}

struct Queued {
    launch: Arc<Launch>,
    bind_group: wgpu::BindGroup,
    stamps: Stamps,
}

enum Stamps {
    None,
    /// A dispatch that follows a timed one starts at that one's end, so the times add up to the batch's.
    InPass {
        start: Option<Stamp>,
        end: Stamp,
    },
    /// Apple's GPUs and browsers take timestamps only at the ends of a pass.
    OwnPass(PassStamps),
}

impl Passes {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            queued: Vec::new(),
            timestamps: Timestamps::new(&context.device, &context.queue),
            stamps_inside_passes: context
                .device
                .features()
                .contains(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.queued.len()
    }

    pub(super) fn push(
        &mut self,
        launch: Arc<Launch>,
        bind_group: wgpu::BindGroup,
        timed: bool,
    ) -> Result<Option<Timing>> {
        let (stamps, timing) = if timed {
            self.reserve().map(|(s, t)| (s, Some(t)))?
        } else {
            (Stamps::None, None)
        };
        self.queued.push(Queued {
            launch,
            bind_group,
            stamps,
        });
        Ok(timing)
    }

    fn reserve(&mut self) -> Result<(Stamps, Timing)> {
        let Some(timestamps) = &mut self.timestamps else {
            return Ok((
                Stamps::None,
                Time::Unavailable(kernscope_profiler::NoTime::NoTimestamps).into(),
            ));
        };
        let reserved = self.context.guard(ErrorKind::Device, || {
            if !self.stamps_inside_passes {
                let stamps = timestamps.reserve_for_pass();
                return (Stamps::OwnPass(stamps.clone()), stamps.timing());
            }
            let (from, start) = match self.queued.last() {
                Some(Queued {
                    stamps: Stamps::InPass { end, .. },
                    ..
                }) => (end.clone(), None),
                _ => {
                    let start = timestamps.reserve();
                    (start.clone(), Some(start))
                }
            };
            let end = timestamps.reserve();
            (
                Stamps::InPass {
                    start,
                    end: end.clone(),
                },
                from.until(&end),
            )
        });
        // A query set that could not be made would spoil the batch that resolves it.
        reserved.map_err(|cause| self.context.fail(cause))
    }

    pub(super) fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) {
        let own_pass = |queued: &Queued| matches!(queued.stamps, Stamps::OwnPass(_));
        for together in self.queued.chunk_by(|a, b| !own_pass(a) && !own_pass(b)) {
            let (label, timestamp_writes) = match &together[0].stamps {
                Stamps::OwnPass(stamps) => (&*together[0].launch.label, Some(stamps.for_compute())),
                _ => ("kernscope kernels", None),
            };
            let descriptor = wgpu::ComputePassDescriptor {
                label: Some(label),
                timestamp_writes,
            };
            let mut pass = encoder.begin_compute_pass(&descriptor);
            together.iter().for_each(|queued| queued.encode(&mut pass));
        }
        self.queued.clear();
        if let Some(timestamps) = &mut self.timestamps {
            timestamps.resolve(encoder);
        }
    }
}

impl Queued {
    fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        let Launch {
            pipeline,
            immediates,
            workgroups: [x, y, z],
            ..
        } = &*self.launch;
        if let Stamps::InPass {
            start: Some(start), ..
        } = &self.stamps
        {
            start.write(pass);
        }
        pass.set_pipeline(&pipeline.compiled);
        pass.set_bind_group(0, &self.bind_group, &[]);
        if !immediates.is_empty() {
            pass.set_immediates(0, immediates);
        }
        pass.dispatch_workgroups(*x, *y, *z);
        if let Stamps::InPass { end, .. } = &self.stamps {
            end.write(pass);
        }
    }
}
