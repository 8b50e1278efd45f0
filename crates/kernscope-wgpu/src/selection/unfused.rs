//! Runs a prologue and the op after it one by one, if no kernel takes them together.
//!
//! A plan fuses a prologue before any shader is compiled. Without this, a driver that rejects the one kernel for
//! the fused op would leave the host to compute it.

use std::sync::Arc;

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Choice, Input, Kernel, Program, Registry};
use kernscope_tensor::{Result, bail};

use super::built_in::{BuiltIns, into_choice};
use super::chunked::{ChunkId, ChunkStep, ChunkedProgram};
use crate::execution::Executor;
use crate::shader::CallBuffer;

/// Ranks below the other built-in kernels.
pub(super) struct UnfusedKernel {
    executor: Arc<Executor>,
    /// The other built-in kernels, which take the two parts.
    kernels: Registry,
}

impl UnfusedKernel {
    pub(super) fn new(built_ins: &Arc<BuiltIns>) -> Self {
        let mut kernels = Registry::default();
        built_ins.add_to(&mut kernels);
        Self {
            executor: built_ins.executor.clone(),
            kernels,
        }
    }

    fn program(&self, call: &Call) -> Result<ChunkedProgram> {
        let Some(ops::Prologue { op, inputs }) = call.op().prologue() else {
            bail!(Unsupported, "it takes an op with a prologue");
        };
        let (prologue_inputs, other_inputs) = call.inputs().split_at(*inputs);
        let prologue = Call::new(op.clone(), prologue_inputs.to_vec())?;
        let intermediate = &prologue.outputs()[0];
        let rest_inputs = [&[Input::dense(intermediate)], other_inputs].concat();
        let rest = Call::new(call.op().without_prologue(), rest_inputs)?;

        // No operand is past the limit for a binding, so each is its own first chunk.
        let whole = |buffer| ChunkId { buffer, index: 0 };
        let input = |index| whole(CallBuffer::Input(index));
        let scratch = whole(CallBuffer::Scratch(0));
        let mut rest_buffers = vec![scratch];
        rest_buffers.extend((*inputs..call.inputs().len()).map(input));
        let steps = vec![
            ChunkStep {
                program: self.select(&prologue)?,
                inputs: (0..*inputs).map(input).collect(),
                output: scratch,
            },
            ChunkStep {
                program: self.select(&rest)?,
                inputs: rest_buffers,
                output: whole(CallBuffer::Output(0)),
            },
        ];
        Ok(ChunkedProgram {
            executor: self.executor.clone(),
            steps,
            scratch: vec![intermediate.bytes()],
        })
    }

    fn select(&self, part: &Call) -> Result<Arc<dyn Program>> {
        match self.kernels.select(part)? {
            Choice::Accepted(program) => Ok(program),
            Choice::Declined(_) => bail!(Unsupported, "no kernel takes {} alone", part.op().name()),
        }
    }
}

impl Kernel for UnfusedKernel {
    fn name(&self) -> &str {
        "unfused"
    }

    /// It makes no op available that the other kernels lack.
    fn handles(&self, _: &Op) -> bool {
        false
    }

    fn concerns(&self, call: &Call) -> bool {
        call.op().prologue().is_some() && self.kernels.handles(call.op())
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        into_choice(self.program(call))
    }
}
