//! Evenly spaced values.

use kernscope_graph::{Arg, Expr, Function};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result};

use crate::codegen::{
    CallBuffer, LaunchPlan, Placement, ShaderBuilder, ShaderTensor, shader_type, wgsl,
};
use crate::device::Capabilities;

pub(crate) fn range(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let output = &call.outputs()[0];
    let start = ShaderTensor::new(CallBuffer::Input(0), &call.inputs()[0], &[]);
    let delta = ShaderTensor::new(CallBuffer::Input(1), &call.inputs()[1], &[]);
    let y = ShaderTensor::new(CallBuffer::Output(0), &Input::dense(output), &[]);

    // A position may not fit a narrow type, so only the result is narrowed.
    let wide = shader_type(output.dtype);
    let element_at = Expr::unary(Function::Cast(wide))
        .then(Function::Mul, Arg::Input(2))
        .then(Function::Add, Arg::Input(1));

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("range"));
    builder.load("start", &start);
    builder.load("delta", &delta);
    builder.store_vec4("y", &y);
    builder.element_alias("Element", output.dtype);
    let types = [DType::U32, wide, wide];
    builder.function("element_at", &element_at, &types, Placement::Isolated)?;
    let vec4s = output.shape.elements().div_ceil(4);
    Ok(builder.dispatch_threads(vec4s)?.into())
}
