//! A user's kernel on one device. Its shader runs after launches that give it dense inputs and zeroed outputs.

use std::sync::Arc;

use kernscope_graph::{Arg, Op};
use kernscope_registry::{Call, Choice, Input, Kernel};
use kernscope_tensor::{HostTensor, Result, Scalar, TensorType, bail};

use super::bindings::{self, BoundTensor};
use super::dispatch::{self, Dispatch, Grid, KernelCall};
use super::kernel::WgslKernel;

use crate::codegen::{LaunchPlan, ShaderTensor};
use crate::execution::{Executor, GpuProgram};
use crate::gpu::Gpu;
use crate::kernels::call::broadcast;
use crate::kernels::map::copy;
use crate::kernels::movement::fill;
use crate::shader::{CallBuffer, Pipeline};
use crate::stream::Launch;

impl WgslKernel {
    /// Compiles the shader, and returns the kernel for the device's registry.
    pub fn compile(&self, gpu: &Arc<Gpu>) -> Result<Arc<dyn Kernel>> {
        self.check_target()?;
        let executor = gpu.executor.clone();
        let pipeline = executor
            .compiler
            .user_shader(&self.label, &self.shader, self.entry_point.as_deref())
            .map_err(|error| self.name_op_in(error))?;
        Ok(Arc::new(CompiledKernel {
            executor,
            kernel: self.clone(),
            pipeline,
        }))
    }
}

struct CompiledKernel {
    executor: Arc<Executor>,
    kernel: WgslKernel,
    pipeline: Arc<Pipeline>,
}

impl Kernel for CompiledKernel {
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

impl CompiledKernel {
    fn program(&self, call: &Call) -> Result<Choice> {
        let capabilities = &self.executor.capabilities;
        let interface = &self.pipeline.interface;
        // The launches that come before the user's.
        let mut setup = LaunchPlan::default();
        let mut tensors = self.shader_inputs(call, &mut setup)?;

        let Dispatch { grid, uniform } = self.ask_rule(call, &tensors)?;
        let max_side = capabilities.limits.max_compute_workgroups_per_dimension;
        let workgroups = match grid {
            Grid::Threads(counts) => {
                dispatch::workgroups(counts, interface.workgroup_size, max_side)?
            }
            Grid::Workgroups(counts) => dispatch::workgroups(counts, [1; 3], max_side)?,
            Grid::Declined(reason) => return Ok(Choice::Declined(reason)),
        };

        for (index, ty) in call.outputs().iter().enumerate() {
            tensors.push(BoundTensor {
                buffer: CallBuffer::Output(index),
                ty: ty.clone(),
            });
        }
        let bindings = bindings::bind(
            interface,
            &tensors,
            uniform.len(),
            capabilities.chunk_bytes as u64,
        )?;
        if self.kernel.zero_outputs {
            for (index, ty) in call.outputs().iter().enumerate() {
                let zeroing = fill(capabilities, CallBuffer::Output(index), ty.bytes(), [0, 0])?;
                setup.shaders.push(zeroing);
            }
        }

        let mut program = GpuProgram::new(&self.executor, setup)?;
        program.push(Launch::new(
            &self.executor.context,
            self.name(),
            self.pipeline.clone(),
            bindings,
            &uniform,
            workgroups,
            1,
        )?);
        Ok(Choice::Accepted(Arc::new(program)))
    }

    /// Asks the user's rule how to launch the shader.
    fn ask_rule(&self, call: &Call, inputs: &[BoundTensor]) -> Result<Dispatch> {
        let outputs = call.outputs();
        let Some(rule) = &self.kernel.rule else {
            return Ok(Dispatch::threads([outputs[0].shape.elements(), 1, 1]));
        };
        let input_types: Vec<_> = inputs.iter().map(|input| input.ty.clone()).collect();
        rule(&KernelCall {
            attributes: &call.op().attributes(),
            inputs: &input_types,
            outputs,
        })
    }

    /// Where the shader finds each of its inputs. The launches that put them there are added to `setup`.
    fn shader_inputs(&self, call: &Call, setup: &mut LaunchPlan) -> Result<Vec<BoundTensor>> {
        let mut inputs = Vec::new();
        let Op::Map(expr) = call.op() else {
            for (index, view) in call.inputs().iter().enumerate() {
                inputs.push(self.dense_input(index, view, setup)?);
            }
            return Ok(inputs);
        };
        // An elementwise function gets each of its arguments as a tensor of the result's shape.
        let shape = &call.outputs()[0].shape;
        for argument in expr.terms().iter().flat_map(|term| &term.args) {
            inputs.push(match *argument {
                Arg::Input(index) => {
                    let view = broadcast(&call.inputs()[index], shape)?;
                    self.dense_input(index, &view, setup)?
                }
                Arg::Constant(value, dtype) => {
                    self.constant_input(value, TensorType::new(dtype, shape), setup)?
                }
                Arg::Term(_) => bail!(Invalid, "it cannot replace a fused expression"),
            });
        }
        Ok(inputs)
    }

    /// An input of the call, or a dense copy of it if it is any other view.
    fn dense_input(
        &self,
        index: usize,
        view: &Input,
        setup: &mut LaunchPlan,
    ) -> Result<BoundTensor> {
        let input = CallBuffer::Input(index);
        let ty = view.ty();
        if view.layout.is_contiguous() {
            return Ok(BoundTensor { buffer: input, ty });
        }
        let buffer = setup.add_scratch(ty.bytes());
        let from = ShaderTensor::bits(input, view);
        let to = ShaderTensor::bits(buffer, &Input::dense(&ty));
        setup
            .shaders
            .push(copy(&self.executor.capabilities, &from, &to)?);
        Ok(BoundTensor { buffer, ty })
    }

    /// A tensor that is filled with one value.
    fn constant_input(
        &self,
        value: Scalar,
        ty: TensorType,
        setup: &mut LaunchPlan,
    ) -> Result<BoundTensor> {
        // The fill kernel repeats a pattern of eight bytes.
        let count = 8 / ty.dtype.size();
        let repeated =
            HostTensor::from_scalars(TensorType::new(ty.dtype, [count]), vec![value; count])?;
        let pattern = bytemuck::pod_read_unaligned(repeated.bytes());
        let buffer = setup.add_scratch(ty.bytes());
        setup.shaders.push(fill(
            &self.executor.capabilities,
            buffer,
            ty.bytes(),
            pattern,
        )?);
        Ok(BoundTensor { buffer, ty })
    }
}
