//! Evenly spaced values.

use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::Capabilities;

pub(crate) fn range(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let output = &call.outputs()[0];
    let start = ShaderTensor::new(CallBuffer::Input(0), &call.inputs()[0], &[]);
    let delta = ShaderTensor::new(CallBuffer::Input(1), &call.inputs()[1], &[]);
    let y = ShaderTensor::new(CallBuffer::Output(0), &Input::dense(output), &[]);

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("range"));
    builder.load("start", &start);
    builder.load("delta", &delta);
    builder.store_vec4("y", &y);
    builder.alias("Element", shader_type(output.dtype));
    let vec4s = output.shape.elements().div_ceil(4);
    Ok(builder.dispatch_threads(vec4s)?.into())
}
