//! Chunked dispatch: runs a call on tensors that are past the limit for a binding, as many smaller calls.
//!
//! Such a tensor lies in several [chunks](crate::memory::GpuStorage). The call is split until each operand of a
//! sub-call lies in one chunk, or is small enough to be copied to one. The ordinary kernels do the rest.

mod builder;
mod program;
mod region;
mod splitting;
mod strategy;

use std::sync::Arc;

use builder::ChunkedBuilder;
use kernscope_graph::Op;
use kernscope_registry::{Call, Choice, Input, Kernel, Registry};
use kernscope_tensor::{Result, error};
pub(super) use program::{ChunkId, ChunkStep, ChunkedProgram};
use region::Region;
use splitting::{Splitter, SubCall};
use strategy::Chunking;

use super::built_in::{BuiltIns, into_choice};
use crate::memory;
use crate::shader::CallBuffer;

pub(super) const NAME: &str = "chunked";

/// Ranks above the other built-in kernels, and sees only the calls that all of them would decline.
pub(crate) struct ChunkedKernel {
    built_ins: Arc<BuiltIns>,
    /// The other built-in kernels, which take the sub-calls.
    kernels: Registry,
}

impl ChunkedKernel {
    pub(crate) fn new(built_ins: &Arc<BuiltIns>) -> Self {
        let mut kernels = Registry::default();
        built_ins.add_to(&mut kernels);
        Self {
            built_ins: built_ins.clone(),
            kernels,
        }
    }

    /// The outer error is that the call cannot be split small enough. It ends the run, since the reference on the
    /// host might take hours over so much data. The inner one is why the kernels decline a sub-call.
    pub(crate) fn program(&self, call: &Call) -> Result<Result<ChunkedProgram>> {
        let executor = &self.built_ins.executor;
        let chunk_bytes = executor.capabilities.chunk_bytes;
        memory::check_size(call.outputs()[0].bytes(), chunk_bytes)?;
        self.built_ins.probes.before_planning(call);

        let whole = whole_call(call);
        let mut builder = ChunkedBuilder::new(executor, &self.kernels);
        let built = match Chunking::of(call, chunk_bytes) {
            Chunking::Elementwise(expr) => builder.elementwise(&expr, &whole),
            Chunking::Concat { axis } => builder.concat(axis, &whole),
            Chunking::Gather { axis } => builder.gather(axis, &whole),
            Chunking::Experts(op) => builder.experts(&op, &whole),
            Chunking::Split(axes) => {
                let splitter = Splitter {
                    axes: &axes,
                    chunk_bytes,
                };
                let sub_calls = splitter.until_copyable(&whole)?;
                sub_calls
                    .iter()
                    .try_for_each(|sub_call| builder.sub_call(call.op(), sub_call))
            }
            Chunking::Never => Err(error!(
                Unsupported,
                "{} does not run in chunks",
                call.op().name()
            )),
        };
        Ok(built.map(|()| builder.finish()))
    }
}

fn whole_call(call: &Call) -> SubCall {
    let mut inputs = Vec::new();
    for (index, view) in call.inputs().iter().enumerate() {
        inputs.push(Region::new(CallBuffer::Input(index), view.clone()));
    }
    let output = Region::new(CallBuffer::Output(0), Input::dense(&call.outputs()[0]));
    SubCall::new(&inputs, &output)
}

/// Whether any operand reaches past its first chunk.
fn has_large_operand(call: &Call, chunk_bytes: usize) -> bool {
    let end = |input: &Input| input.layout.span().saturating_mul(input.dtype.size());
    call.outputs()[0].bytes() > chunk_bytes
        || call.inputs().iter().any(|input| end(input) > chunk_bytes)
}

impl Kernel for ChunkedKernel {
    fn name(&self) -> &str {
        NAME
    }

    /// It makes no op available that the other kernels lack.
    fn handles(&self, _: &Op) -> bool {
        false
    }

    fn concerns(&self, call: &Call) -> bool {
        let capabilities = &self.built_ins.executor.capabilities;
        has_large_operand(call, capabilities.chunk_bytes)
            && !capabilities.switches.is_off(NAME)
            && self.kernels.handles(call.op())
            && !matches!(
                Chunking::of(call, capabilities.chunk_bytes),
                Chunking::Never
            )
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        into_choice(self.program(call)?)
    }
}
