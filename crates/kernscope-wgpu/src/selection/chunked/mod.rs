//! Chunked dispatch: runs a call on tensors that are past the limit for a binding, as many smaller calls.
//!
//! Such a tensor lies in several [chunks](crate::memory::Storage). The call is cut until each operand of a
//! sub-call lies in one chunk, or is small enough to be copied to one. The ordinary kernels do the rest.

mod assembly;
mod cutting;
mod part;
mod program;
mod seams;

use std::sync::Arc;

use assembly::Assembly;
use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Choice, Input, Kernel, Registry};
use kernscope_tensor::Result;
use part::Part;
use program::ChunkedProgram;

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

    /// The outer error is that the call cannot be cut small enough. It ends the run, since the reference on the host
    /// might take hours over so much data. The inner one is why the kernels decline a sub-call.
    pub(crate) fn program(&self, call: &Call) -> Result<Result<ChunkedProgram>> {
        let executor = &self.built_ins.executor;
        let chunk_bytes = executor.capabilities.chunk_bytes;
        memory::check_size(call.outputs()[0].bytes(), chunk_bytes)?;
        self.built_ins.probes.before_planning(call);
        let inputs = call
            .inputs()
            .iter()
            .enumerate()
            .map(|(at, view)| Part::new(CallBuffer::Input(at), view.clone()));
        let inputs = Vec::from_iter(inputs);
        let output = Part::new(CallBuffer::Output(0), Input::dense(&call.outputs()[0]));

        let mut assembly = Assembly::new(executor, &self.kernels);
        let assembled = match *call.op() {
            Op::Map(ref expr) => assembly.map(expr, &inputs, &output),
            Op::Bitcast(_) => assembly.map(&Expr::IDENTITY, &inputs, &output),
            Op::Concat { axis } => assembly.concat(axis, &inputs, &output),
            Op::Gather { axis } => assembly.gather(axis, [inputs, vec![output]].concat()),
            _ => {
                let whole = [inputs, vec![output]].concat();
                let pieces = cutting::to_copyable(whole, &seams::of(call)?, chunk_bytes)?;
                pieces
                    .into_iter()
                    .try_for_each(|piece| assembly.call(call.op(), piece))
            }
        };
        Ok(assembled.map(|()| assembly.program))
    }
}

impl Kernel for ChunkedKernel {
    fn name(&self) -> &str {
        NAME
    }

    fn handles(&self, _: &Op) -> bool {
        false
    }

    fn concerns(&self, call: &Call) -> bool {
        let capabilities = &self.built_ins.executor.capabilities;
        let spans = call
            .inputs()
            .iter()
            .map(|input| input.layout.span().saturating_mul(input.dtype.size()));
        // Statistics are left to the host, so that observing a run never makes it fail.
        spans
            .chain([call.outputs()[0].bytes()])
            .any(|bytes| bytes > capabilities.chunk_bytes)
            && *call.op() != Op::TensorStatistics
            && self.kernels.handles(call.op())
            && !capabilities.switches.is_off(NAME)
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        into_choice(self.program(call)?)
    }
}
