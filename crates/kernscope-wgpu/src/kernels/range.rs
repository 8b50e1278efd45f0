//! Evenly spaced values.

use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::Capabilities;

pub(crate) fn range(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let mut source = ShaderBuilder::new(capabilities, wgsl!("range"));
    let output = &call.outputs()[0];
    source.load(
        "start",
        &ShaderTensor::new(CallBuffer::Input(0), &call.inputs()[0], &[]),
    );
    source.load(
        "delta",
        &ShaderTensor::new(CallBuffer::Input(1), &call.inputs()[1], &[]),
    );
    source.store_quads(
        "y",
        &ShaderTensor::new(CallBuffer::Output(0), &Input::dense(output), &[]),
    );
    source.alias("Element", shader_type(output.dtype));
    Ok(source
        .dispatch_threads(output.shape.elements().div_ceil(4))?
        .into())
}
