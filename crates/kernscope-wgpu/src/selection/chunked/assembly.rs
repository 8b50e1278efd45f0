//! Prepares a program for each sub-call, and joins them into one.

use std::sync::Arc;

use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Choice, Input, Program, Registry};
use kernscope_tensor::{Result, Shape, bail};

use super::cutting::{self, Piece};
use super::part::Part;
use super::program::{Chunk, ChunkStep, ChunkedProgram, REPORT};
use super::seams;
use crate::codegen::{LaunchPlan, ShaderTensor};
use crate::device::Capabilities;
use crate::execution::{Executor, GpuProgram};
use crate::kernels::{indexing, map};
use crate::shader::CallBuffer;

pub(super) struct Assembly<'a> {
    capabilities: &'a Capabilities,
    /// Selects the kernel of each sub-call.
    kernels: &'a Registry,
    pub(super) program: ChunkedProgram,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(executor: &'a Arc<Executor>, kernels: &'a Registry) -> Self {
        Self {
            capabilities: &executor.capabilities,
            kernels,
            program: ChunkedProgram {
                executor: executor.clone(),
                steps: Vec::new(),
                scratch: Vec::new(),
                deferred_error: None,
            },
        }
    }

    /// An elementwise op reads and writes any views, so it needs no copies.
    pub(super) fn map(&mut self, expr: &Expr, inputs: &[Part], output: &Part) -> Result<()> {
        let shape = output.view.shape();
        let spread = |part: &Part| Ok(part.seen_as(part.view.layout.broadcast(shape)?));
        let whole = inputs
            .iter()
            .chain([output])
            .map(spread)
            .collect::<Result<Piece>>()?;
        // With one axis, no row lies across the end of a chunk.
        let flat = Shape::from([shape.elements()]);
        let flatten = |part: &Part| Some(part.seen_as(part.view.layout.reshape(&flat).ok()??));
        let whole = whole
            .iter()
            .map(flatten)
            .collect::<Option<Piece>>()
            .unwrap_or(whole);

        let seams = seams::elementwise(whole.len(), whole[0].view.shape().rank());
        for piece in cutting::to_chunks(whole, &seams, self.capabilities.chunk_bytes)? {
            let views = self.views(&piece)?;
            let (inputs, output) = (&views[..inputs.len()], &views[inputs.len()]);
            self.append(
                map::onto(
                    self.capabilities,
                    expr,
                    inputs,
                    output,
                    ShaderTensor::with_neighbours,
                )?,
                &piece,
            )?;
        }
        Ok(())
    }

    pub(super) fn concat(&mut self, axis: usize, inputs: &[Part], output: &Part) -> Result<()> {
        let mut start = 0;
        for input in inputs.iter().filter(|input| input.view.shape()[axis] > 0) {
            let size = input.view.shape()[axis];
            self.copy(input, &output.slice(axis, start, size)?)?;
            start += size;
        }
        Ok(())
    }

    pub(super) fn gather(&mut self, axis: usize, whole: Piece) -> Result<()> {
        let table = whole[0].view.shape();
        let indices = whole[1].view.shape();
        let entries = table[axis];
        let seams = seams::gather(axis, table.rank(), indices.rank());
        for piece in cutting::to_chunks(whole, &seams, self.capabilities.chunk_bytes)? {
            let views = self.views(&piece)?;
            let held = [piece[0].corner[axis], entries];
            let plan = indexing::pick(
                self.capabilities,
                [0, 1, 2].map(|at| &views[at]),
                axis,
                Some(held),
            )?;
            self.append(plan, &piece)?;
        }
        Ok(())
    }

    /// Any other kernel writes a dense output from the start of a buffer, so that goes through a copy, as does each
    /// input that lies in several chunks.
    pub(super) fn call(&mut self, op: &Op, mut piece: Piece) -> Result<()> {
        let last = piece.len() - 1;
        for (at, input) in piece[..last].iter_mut().enumerate() {
            if !input.is_in_one_chunk(self.capabilities.chunk_bytes) {
                let copy = self.stand_in(at, input);
                self.copy(input, &copy)?;
                *input = copy;
            }
        }
        let result = self.stand_in(last, &piece[last]);
        let output = std::mem::replace(&mut piece[last], result);
        let call = Call::new(op.clone(), self.views(&piece[..last])?)?;
        match self.kernels.select(&call)? {
            Choice::Accepted(program) => self.add_step(program, &piece, None),
            Choice::Declined(reason) => bail!(Unsupported, "{reason}"),
        }
        self.copy(&piece[last], &output)
    }

    fn copy(&mut self, from: &Part, to: &Part) -> Result<()> {
        self.map(&Expr::IDENTITY, std::slice::from_ref(from), to)
    }

    /// Scratch memory for a dense copy of an operand.
    fn stand_in(&mut self, operand: usize, part: &Part) -> Part {
        let ty = part.view.ty();
        Part::new(self.scratch(1 + operand, ty.bytes()), Input::dense(&ty))
    }

    fn scratch(&mut self, index: usize, bytes: usize) -> CallBuffer {
        let sizes = &mut self.program.scratch;
        sizes.resize(sizes.len().max(index + 1), 0);
        sizes[index] = bytes.max(sizes[index]);
        CallBuffer::Scratch(index)
    }

    fn views(&self, parts: &[Part]) -> Result<Vec<Input>> {
        parts
            .iter()
            .map(|part| part.in_its_chunk(self.capabilities.chunk_bytes))
            .collect()
    }

    /// Compiles and adds a launch plan that was made for the piece's views.
    fn append(&mut self, mut plan: LaunchPlan, piece: &Piece) -> Result<()> {
        let report = self.share_report(&mut plan);
        let program = GpuProgram::new(&self.program.executor, plan)?;
        self.add_step(Arc::new(program), piece, report);
        Ok(())
    }

    /// Makes a plan that has a deferred error write it to a second output, which all sub-calls share.
    fn share_report(&mut self, plan: &mut LaunchPlan) -> Option<CallBuffer> {
        let decode = plan.deferred_error.take()?;
        if self.program.deferred_error.is_some() {
            // This shader clears the report, which would lose the errors of earlier sub-calls.
            plan.shaders.remove(0);
        }
        self.program.deferred_error.get_or_insert(decode);
        for binding in plan
            .shaders
            .iter_mut()
            .flat_map(|shader| &mut shader.bindings)
        {
            if binding.buffer == CallBuffer::Scratch(0) {
                binding.buffer = CallBuffer::Output(1);
            }
        }
        Some(self.scratch(REPORT, plan.scratch[0]))
    }

    fn add_step(&mut self, program: Arc<dyn Program>, piece: &Piece, report: Option<CallBuffer>) {
        let chunk_of = |part: &Part| Chunk {
            buffer: part.buffer,
            index: part.chunk(self.capabilities.chunk_bytes),
        };
        let mut inputs: Vec<_> = piece.iter().map(chunk_of).collect();
        let mut outputs = inputs.split_off(piece.len() - 1);
        outputs.extend(report.map(|buffer| Chunk { buffer, index: 0 }));
        self.program.steps.push(ChunkStep {
            program,
            inputs,
            outputs,
        });
    }
}
