//! Surrounds a user's shader with the launches that give it dense inputs and zeroed outputs.

use std::sync::Arc;

use kernscope_graph::{Arg, Op};
use kernscope_registry::{Call, Choice, Input, Kernel};
use kernscope_tensor::{HostTensor, Result, TensorType, bail};

use super::dispatch::{self, Grid};
use super::{Dispatch, KernelCall, WgslKernel, bindings, settings};
use crate::codegen::{LaunchPlan, ShaderTensor};
use crate::execution::{Executor, GpuProgram};
use crate::kernels::call::broadcast;
use crate::kernels::map::copy;
use crate::kernels::movement::fill;
use crate::shader::{CallBuffer, Pipeline};
use crate::stream::Launch;

pub(super) struct Compiled {
    pub(super) executor: Arc<Executor>,
    pub(super) kernel: WgslKernel,
    pub(super) pipeline: Arc<Pipeline>,
}

impl Kernel for Compiled {
    fn name(&self) -> &str {
        &self.kernel.label
    }

    fn handles(&self, op: &Op) -> bool {
        self.kernel.handles(op)
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        self.program(call)
            .map_err(|error| error.at(format_args!("the shader '{}'", self.name().escape_debug())))
    }
}

impl Compiled {
    fn program(&self, call: &Call) -> Result<Choice> {
        let capabilities = &self.executor.capabilities;
        let interface = &self.pipeline.interface;
        let mut plan = LaunchPlan::default();
        let (slots, inputs): (Vec<_>, Vec<_>) =
            self.arguments(call, &mut plan)?.into_iter().unzip();
        let Dispatch { grid, uniform } = self.ask(call, &inputs)?;
        let (counts, per_workgroup) = match grid {
            Grid::Threads(counts) => (counts, interface.workgroup_size),
            Grid::Workgroups(counts) => (counts, [1; 3]),
            Grid::Declined(reason) => return Ok(Choice::Declined(reason)),
        };
        let limits = &capabilities.limits;
        let workgroups = dispatch::workgroups(
            counts,
            per_workgroup,
            limits.max_compute_workgroups_per_dimension,
        )?;

        let outputs = (0..).map(CallBuffer::Output).zip(call.outputs());
        let tensors: Vec<_> = slots
            .into_iter()
            .zip(&inputs)
            .chain(outputs.clone())
            .collect();
        let bindings = bindings::bind(
            interface,
            &tensors,
            uniform.len(),
            capabilities.chunk_bytes as u64,
        )?;
        for (slot, ty) in outputs.filter(|_| self.kernel.zero_outputs) {
            plan.shaders
                .push(fill(capabilities, slot, ty.bytes(), [0, 0])?);
        }
        let mut program = GpuProgram::new(&self.executor, plan)?;
        program.push(Launch::new(
            &self.executor.context,
            self.name(),
            self.pipeline.clone(),
            bindings,
            &uniform,
            workgroups,
        )?);
        Ok(Choice::Accepted(Arc::new(program)))
    }

    fn ask(&self, call: &Call, inputs: &[TensorType]) -> Result<Dispatch> {
        let outputs = call.outputs();
        match &self.kernel.rule {
            Some(rule) => rule(&KernelCall {
                attributes: &settings::of(call.op()),
                inputs,
                outputs,
            }),
            None => Ok(Dispatch::threads([outputs[0].shape.elements(), 1, 1])),
        }
    }

    /// Where the shader finds each of its inputs. The launch plan gets the launches that put them there.
    fn arguments(
        &self,
        call: &Call,
        plan: &mut LaunchPlan,
    ) -> Result<Vec<(CallBuffer, TensorType)>> {
        let Op::Map(expr) = call.op() else {
            let inputs = call.inputs().iter().enumerate();
            return inputs
                .map(|(index, view)| self.dense(index, view, plan))
                .collect();
        };
        let shape = &call.outputs()[0].shape;
        let argument = |arg: &Arg| match *arg {
            Arg::Input(index) => self.dense(index, &broadcast(&call.inputs()[index], shape)?, plan),
            Arg::Constant(value, dtype) => {
                let slot = CallBuffer::Scratch(plan.scratch.len());
                let ty = TensorType::new(dtype, shape);
                let count = 8 / dtype.size();
                let pattern =
                    HostTensor::from_scalars(TensorType::new(dtype, [count]), vec![value; count])?;
                let pattern = bytemuck::pod_read_unaligned(pattern.bytes());
                plan.shaders.push(fill(
                    &self.executor.capabilities,
                    slot,
                    ty.bytes(),
                    pattern,
                )?);
                plan.scratch.push(ty.bytes());
                Ok((slot, ty))
            }
            Arg::Term(_) => bail!(Invalid, "it cannot replace a fused expression"),
        };
        expr.terms()
            .iter()
            .flat_map(|term| &term.args)
            .map(argument)
            .collect()
    }

    fn dense(
        &self,
        index: usize,
        view: &Input,
        plan: &mut LaunchPlan,
    ) -> Result<(CallBuffer, TensorType)> {
        let input = CallBuffer::Input(index);
        let scratch = CallBuffer::Scratch(plan.scratch.len());
        let ty = view.ty();
        if view.layout.is_contiguous() {
            return Ok((input, ty));
        }
        let target = ShaderTensor::bits(scratch, &Input::dense(&ty));
        plan.shaders.push(copy(
            &self.executor.capabilities,
            &ShaderTensor::bits(input, view),
            &target,
        )?);
        plan.scratch.push(ty.bytes());
        Ok((scratch, ty))
    }
}
