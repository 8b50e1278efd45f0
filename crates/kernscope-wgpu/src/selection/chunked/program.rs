//! Runs the sub-calls of a chunked dispatch one after another.

use std::sync::Arc;

use kernscope_profiler::Lap;
use kernscope_registry::{Backend, Buffer, Check, Program};
use kernscope_tensor::{Result, bail};

use crate::codegen::ErrorDecoder;
use crate::execution::{CallBuffers, Executor};
use crate::shader::CallBuffer;

/// The scratch buffer in which sub-calls report a deferred error.
pub(super) const REPORT: usize = 0;

/// One chunk of one of the buffers of the whole call.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) buffer: CallBuffer,
    pub(super) index: usize,
}

/// An ordinary program, and the chunks that it is given as its buffers.
pub(super) struct ChunkStep {
    pub(super) program: Arc<dyn Program>,
    pub(super) inputs: Vec<Chunk>,
    pub(super) outputs: Vec<Chunk>,
}

pub(crate) struct ChunkedProgram {
    pub(super) executor: Arc<Executor>,
    pub(super) steps: Vec<ChunkStep>,
    /// The sizes of the scratch buffers that the steps share: the [`REPORT`], and then one for a copy of each operand.
    pub(crate) scratch: Vec<usize>,
    pub(super) deferred_error: Option<ErrorDecoder>,
}

impl Program for ChunkedProgram {
    fn dispatch(
        &self,
        inputs: &[Buffer],
        outputs: &[Buffer],
        mut laps: Option<&mut Vec<Lap>>,
    ) -> Result<Option<Check>> {
        let scratch = self.executor.allocate_each(&self.scratch)?;
        let buffers = CallBuffers {
            inputs,
            outputs,
            scratch: &scratch,
        };
        let mut checks = Vec::new();
        for step in &self.steps {
            let inputs = as_buffers(&step.inputs, &buffers)?;
            let outputs = as_buffers(&step.outputs, &buffers)?;
            checks.extend(
                step.program
                    .dispatch(&inputs, &outputs, laps.as_deref_mut())?,
            );
        }
        if let Some(decode) = self.deferred_error.clone() {
            let report = self.executor.read(&scratch[REPORT], self.scratch[REPORT])?;
            checks.push(Check::new(report, move |words| decode(words)));
        }
        // A program returns one check, and dropping another would hide its error.
        if checks.len() > 1 {
            bail!(
                Unsupported,
                "the chunks of this op do not share their report of errors"
            );
        }
        Ok(checks.pop())
    }

    fn scratch_bytes(&self) -> usize {
        let steps = self.steps.iter().map(|step| step.program.scratch_bytes());
        self.scratch.iter().sum::<usize>() + steps.max().unwrap_or(0)
    }
}

fn as_buffers(chunks: &[Chunk], buffers: &CallBuffers<'_>) -> Result<Vec<Buffer>> {
    chunks
        .iter()
        .map(|chunk| buffers.storage(chunk.buffer)?.chunk_as_buffer(chunk.index))
        .collect()
}
