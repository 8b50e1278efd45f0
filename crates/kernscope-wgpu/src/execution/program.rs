//! A launch plan that is compiled and ready to run.

use std::sync::Arc;

use kernscope_profiler::Lap;
use kernscope_registry::{Backend, Buffer, DeferredCheck, Program};
use kernscope_tensor::{Result, error};
use smallvec::SmallVec;

use super::executor::Executor;
use crate::codegen::{ErrorDecoder, LaunchPlan, Shader};
use crate::device::Validity;
use crate::memory::{GpuStorage, Lease};
use crate::shader::CallBuffer;
use crate::stream::Launch;

/// The repeats of a lone shader are queued this many at a time, so that the GPU starts on them while the host goes on.
const MAX_REPEATS: usize = 32;

/// A list of launches, and the sizes of the scratch buffers that they share.
pub(crate) struct GpuProgram {
    executor: Arc<Executor>,
    launches: Vec<Arc<Launch>>,
    scratch: Vec<usize>,
    deferred_error: Option<ErrorDecoder>,
    starts_with_copy: bool,
}

impl GpuProgram {
    /// Compiles the plan's shaders, or finds them compiled.
    pub(crate) fn new(executor: &Arc<Executor>, plan: LaunchPlan) -> Result<Self> {
        let repeated_count = plan.repetition.map_or(0, |repetition| repetition.shaders);
        let (once, repeated) = plan.shaders.split_at(plan.shaders.len() - repeated_count);
        let mut launches = Vec::new();
        for shader in once {
            launches.push(launch(executor, shader, 1)?);
        }
        if let Some(repetition) = plan.repetition {
            launches.extend(repeated_launches(executor, repeated, repetition.times)?);
        }
        Ok(Self {
            executor: executor.clone(),
            launches,
            scratch: plan.scratch,
            deferred_error: plan.deferred_error,
            starts_with_copy: plan.starts_with_copy,
        })
    }

    /// Adds a launch that runs after the others.
    pub(crate) fn push(&mut self, launch: Arc<Launch>) {
        self.launches.push(launch);
    }

    /// The check for the errors that are not known when a dispatch returns, if there can be any: a fault that
    /// the kernel finds in its data, or a buffer or bind group that wgpu has yet to accept.
    fn deferred_check(
        &self,
        scratch: &[Buffer],
        validity: Validity,
    ) -> Result<Option<DeferredCheck>> {
        if let Some(decode) = self.deferred_error.clone() {
            let report = self.executor.read(&scratch[0], self.scratch[0])?;
            return Ok(Some(DeferredCheck::new(report, move |words| {
                validity.check()?;
                decode(words)
            })));
        }
        if validity.is_confirmed() {
            return Ok(None);
        }
        let receipt = self.executor.stream.lock().receipt()?;
        Ok(Some(DeferredCheck::new(receipt, move |_| validity.check())))
    }
}

/// The launch that dispatches a shader so many times in a row.
fn launch(executor: &Executor, shader: &Shader, dispatches: usize) -> Result<Arc<Launch>> {
    Launch::new(
        &executor.context,
        &shader.label,
        executor.pipeline(shader)?,
        shader.bindings.clone(),
        bytemuck::cast_slice(&shader.parameters),
        shader.workgroups,
        dispatches,
    )
}

/// The launches that run the shaders in turn, so many times. Repeats share a launch, and so its bind group.
fn repeated_launches(
    executor: &Executor,
    shaders: &[Shader],
    times: usize,
) -> Result<Vec<Arc<Launch>>> {
    if let [only] = shaders {
        let mut launches = vec![launch(executor, only, MAX_REPEATS)?; times / MAX_REPEATS];
        if !times.is_multiple_of(MAX_REPEATS) {
            launches.push(launch(executor, only, times % MAX_REPEATS)?);
        }
        return Ok(launches);
    }
    let mut turn = Vec::new();
    for shader in shaders {
        turn.push(launch(executor, shader, 1)?);
    }
    Ok(vec![turn; times].concat())
}

impl Program for GpuProgram {
    fn dispatch(
        &self,
        inputs: &[Buffer],
        outputs: &[Buffer],
        mut laps: Option<&mut Vec<Lap>>,
    ) -> Result<Option<DeferredCheck>> {
        let scratch = self.executor.allocate_each(&self.scratch)?;
        let buffers = CallBuffers {
            inputs,
            outputs,
            scratch: &scratch,
        };
        let is_in_place = self.starts_with_copy && inputs[0].is_same(&outputs[0]);
        let launches = if is_in_place {
            &self.launches[1..]
        } else {
            &self.launches[..]
        };
        let mut validity = Validity::default();
        for launch in launches {
            let mut leases = SmallVec::<[&Lease; 8]>::new();
            for binding in &launch.bindings {
                leases.push(buffers.storage(binding.buffer)?.first_chunk());
            }
            let dispatched =
                self.executor
                    .stream
                    .lock()
                    .dispatch(launch, &leases, laps.is_some())?;
            validity.include(&dispatched.validity);
            if let Some(laps) = &mut laps
                && let Some(timing) = dispatched.timing
            {
                let lap = Lap::new(launch.label.clone(), timing);
                laps.push(lap.with_shader(launch.pipeline.wgsl.clone()));
            }
        }
        self.deferred_check(&scratch, validity)
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch.iter().sum()
    }
}

/// The buffers of one dispatch of a program.
pub(crate) struct CallBuffers<'a> {
    pub(crate) inputs: &'a [Buffer],
    pub(crate) outputs: &'a [Buffer],
    pub(crate) scratch: &'a [Buffer],
}

impl<'a> CallBuffers<'a> {
    pub(crate) fn storage(&self, wanted: CallBuffer) -> Result<&'a GpuStorage> {
        let buffer = match wanted {
            CallBuffer::Input(index) => self.inputs.get(index),
            CallBuffer::Output(index) => self.outputs.get(index),
            CallBuffer::Scratch(index) => self.scratch.get(index),
        };
        buffer
            .ok_or_else(|| error!(Invalid, "there is no buffer for {wanted:?}"))?
            .storage()
    }
}
