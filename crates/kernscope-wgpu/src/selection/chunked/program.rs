//! Runs the sub-calls of a chunked dispatch one after another.

use std::sync::Arc;

use kernscope_platform::block_on;
use kernscope_profiler::Lap;
use kernscope_registry::{Backend, Buffer, DeferredCheck, Program};
use kernscope_tensor::Result;

use crate::execution::{CallBuffers, Executor};
use crate::shader::CallBuffer;

/// One chunk of one of the buffers of the whole call.
#[derive(Clone, Copy)]
pub(crate) struct ChunkId {
    pub(crate) buffer: CallBuffer,
    pub(crate) index: usize,
}

/// An ordinary program, and the chunks that it is given as its buffers.
pub(crate) struct ChunkStep {
    pub(crate) program: Arc<dyn Program>,
    pub(crate) inputs: Vec<ChunkId>,
    pub(crate) output: ChunkId,
}

pub(crate) struct ChunkedProgram {
    pub(crate) executor: Arc<Executor>,
    pub(crate) steps: Vec<ChunkStep>,
    /// The size of the scratch buffer for the dense copies of each operand.
    pub(crate) scratch: Vec<usize>,
}

impl ChunkedProgram {
    /// One check that fails with the first error of any of `checks`.
    fn join_checks(&self, mut checks: Vec<DeferredCheck>) -> Result<Option<DeferredCheck>> {
        if checks.len() <= 1 {
            return Ok(checks.pop());
        }
        // An empty read that is queued after the reports of all the checks tells when the GPU has written them.
        let end_of_work = self.executor.read(&self.executor.allocate(0)?, 0)?;
        Ok(Some(DeferredCheck::new(end_of_work, move |_| {
            for check in &checks {
                // At most, this waits for a callback that another thread is about to run.
                block_on(check.report().clone())?;
                check.outcome().transpose()?;
            }
            Ok(())
        })))
    }
}

impl Program for ChunkedProgram {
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
        let as_buffer =
            |chunk: &ChunkId| buffers.storage(chunk.buffer)?.chunk_as_buffer(chunk.index);
        let mut checks = Vec::new();
        for step in &self.steps {
            let step_inputs = step
                .inputs
                .iter()
                .map(as_buffer)
                .collect::<Result<Vec<_>>>()?;
            let step_outputs = [as_buffer(&step.output)?];
            let check = step
                .program
                .dispatch(&step_inputs, &step_outputs, laps.as_deref_mut())?;
            checks.extend(check);
        }
        self.join_checks(checks)
    }

    fn scratch_bytes(&self) -> usize {
        let of_steps = self.steps.iter().map(|step| step.program.scratch_bytes());
        self.scratch.iter().sum::<usize>() + of_steps.max().unwrap_or(0)
    }
}
