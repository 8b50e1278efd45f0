//! Prepares a program for each sub-call, and joins them into one.

use std::sync::Arc;

use kernscope_graph::ops::ExpertMatMul;
use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Choice, Input, Program, Registry};
use kernscope_tensor::{Result, Shape, bail};

use super::program::{ChunkId, ChunkStep, ChunkedProgram};
use super::region::Region;
use super::splitting::{Splitter, SubCall};
use super::strategy;
use crate::codegen::{LaunchPlan, ShaderTensor};
use crate::execution::{Executor, GpuProgram};
use crate::kernels::{indexing, map};
use crate::shader::CallBuffer;

pub(super) struct ChunkedBuilder<'a> {
    executor: &'a Arc<Executor>,
    /// Selects the kernel of each sub-call.
    kernels: &'a Registry,
    chunk_bytes: usize,
    steps: Vec<ChunkStep>,
    scratch: Vec<usize>,
}

impl<'a> ChunkedBuilder<'a> {
    pub(super) fn new(executor: &'a Arc<Executor>, kernels: &'a Registry) -> Self {
        Self {
            executor,
            kernels,
            chunk_bytes: executor.capabilities.chunk_bytes,
            steps: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> ChunkedProgram {
        ChunkedProgram {
            executor: self.executor.clone(),
            steps: self.steps,
            scratch: self.scratch,
        }
    }

    /// Adds an elementwise op. Its kernel reads and writes any views, so it needs no copies.
    pub(super) fn elementwise(&mut self, expr: &Expr, whole: &SubCall) -> Result<()> {
        let shape = whole.output().shape();
        let mut operands = Vec::new();
        for region in &whole.operands {
            operands.push(region.with_layout(region.view.layout.broadcast(shape)?));
        }
        // With one axis, no row lies across the end of a chunk.
        let whole = SubCall {
            operands: flattened(&operands)?.unwrap_or(operands),
        };

        let axes = strategy::elementwise_axes(whole.operands.len(), whole.output().shape().rank());
        let splitter = Splitter {
            axes: &axes,
            chunk_bytes: self.chunk_bytes,
        };
        for sub_call in splitter.until_in_chunks(&whole)? {
            let inputs = self.views_in_chunks(sub_call.inputs())?;
            let output = sub_call.output().view_in_chunk(self.chunk_bytes)?;
            let plan = map::map_into_view(
                &self.executor.capabilities,
                expr,
                &inputs,
                &output,
                ShaderTensor::with_neighbours,
            )?;
            self.add_plan(plan, &sub_call)?;
        }
        Ok(())
    }

    pub(super) fn concat(&mut self, axis: usize, whole: &SubCall) -> Result<()> {
        let mut start = 0;
        for input in whole.inputs() {
            let size = input.shape()[axis];
            if size > 0 {
                self.copy(input, &whole.output().slice(axis, start, size)?)?;
            }
            start += size;
        }
        Ok(())
    }

    pub(super) fn gather(&mut self, axis: usize, whole: &SubCall) -> Result<()> {
        let table_shape = whole.operands[0].shape();
        let indices_shape = whole.operands[1].shape();
        let axes = strategy::gather_axes(axis, table_shape.rank(), indices_shape.rank());
        let splitter = Splitter {
            axes: &axes,
            chunk_bytes: self.chunk_bytes,
        };
        for sub_call in splitter.until_in_chunks(whole)? {
            let views = self.views_in_chunks(&sub_call.operands)?;
            let first_entry = sub_call.operands[0].origin[axis];
            let plan = indexing::gather_into_view(
                &self.executor.capabilities,
                [&views[0], &views[1], &views[2]],
                axis,
                Some([first_entry, table_shape[axis]]),
            )?;
            self.add_plan(plan, &sub_call)?;
        }
        Ok(())
    }

    /// Gives each sub-call as many experts as lie in one chunk. Only one that lies across two is copied.
    pub(super) fn experts(&mut self, op: &ExpertMatMul, whole: &SubCall) -> Result<()> {
        let per_expert = 1..op.choices_input();
        let experts = whole.operands[1].shape()[0];
        let mut first = 0;
        while first < experts {
            let mut count = experts - first;
            for region in &whole.operands[per_expert.clone()] {
                let rest = region.slice(0, first, experts - first)?;
                if !rest.is_in_one_chunk(self.chunk_bytes) {
                    count = count.min(rest.entries_in_first_chunk(0, self.chunk_bytes)?.max(1));
                }
            }
            let mut inputs = whole.inputs().to_vec();
            for region in &mut inputs[per_expert.clone()] {
                *region = region.slice(0, first, count)?;
            }
            let part = ExpertMatMul {
                first_expert: op.first_expert + first,
                ..op.clone()
            };
            self.select(&part.into(), &inputs, whole.output())?;
            first += count;
        }
        Ok(())
    }

    /// A kernel writes a dense output from the start of a buffer, so the result of a sub-call goes through a copy.
    pub(super) fn sub_call(&mut self, op: &Op, sub_call: &SubCall) -> Result<()> {
        let result = self.scratch_for(sub_call.inputs().len(), sub_call.output());
        self.select(op, sub_call.inputs(), &result)?;
        self.copy(&result, sub_call.output())
    }

    /// Adds a step for whichever kernel the registry selects. Each input that lies in several chunks is copied first.
    fn select(&mut self, op: &Op, given: &[Region], output: &Region) -> Result<()> {
        let mut inputs = Vec::new();
        for (index, input) in given.iter().enumerate() {
            if input.is_in_one_chunk(self.chunk_bytes) {
                inputs.push(input.clone());
            } else {
                let dense_input = self.scratch_for(index, input);
                self.copy(input, &dense_input)?;
                inputs.push(dense_input);
            }
        }
        let call = Call::new(op.clone(), self.views_in_chunks(&inputs)?)?;
        match self.kernels.select(&call)? {
            Choice::Accepted(program) => self.add_step(program, &SubCall::new(&inputs, output)),
            Choice::Declined(reason) => bail!(Unsupported, "{reason}"),
        }
        Ok(())
    }

    fn copy(&mut self, from: &Region, to: &Region) -> Result<()> {
        let operands = vec![from.clone(), to.clone()];
        self.elementwise(&Expr::IDENTITY, &SubCall { operands })
    }

    /// Room for a dense copy of the operand at `index`. Sub-calls run one after another, so they all use the same
    /// scratch buffer for it.
    fn scratch_for(&mut self, index: usize, operand: &Region) -> Region {
        let ty = operand.view.ty();
        if self.scratch.len() <= index {
            self.scratch.resize(index + 1, 0);
        }
        self.scratch[index] = self.scratch[index].max(ty.bytes());
        Region::new(CallBuffer::Scratch(index), Input::dense(&ty))
    }

    fn views_in_chunks(&self, regions: &[Region]) -> Result<Vec<Input>> {
        regions
            .iter()
            .map(|region| region.view_in_chunk(self.chunk_bytes))
            .collect()
    }

    fn add_plan(&mut self, plan: LaunchPlan, sub_call: &SubCall) -> Result<()> {
        let program = GpuProgram::new(self.executor, plan)?;
        self.add_step(Arc::new(program), sub_call);
        Ok(())
    }

    fn add_step(&mut self, program: Arc<dyn Program>, sub_call: &SubCall) {
        let chunk_of = |region: &Region| ChunkId {
            buffer: region.buffer,
            index: region.first_chunk(self.chunk_bytes),
        };
        let inputs = sub_call.inputs().iter().map(chunk_of).collect();
        let output = chunk_of(sub_call.output());
        self.steps.push(ChunkStep {
            program,
            inputs,
            output,
        });
    }
}

/// The regions as views with one axis, if all of their layouts allow that.
fn flattened(regions: &[Region]) -> Result<Option<Vec<Region>>> {
    let mut flat_regions = Vec::new();
    for region in regions {
        let flat_shape = Shape::from([region.shape().elements()]);
        let Some(layout) = region.view.layout.reshape(&flat_shape)? else {
            return Ok(None);
        };
        flat_regions.push(region.with_layout(layout));
    }
    Ok(Some(flat_regions))
}
