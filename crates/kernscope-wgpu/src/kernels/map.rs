//! Elementwise expressions, and copies between views.

use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{
    CallBuffer, LaunchPlan, Placement, Shader, ShaderBuilder, ShaderTensor, THREADS, WgslFile, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{broadcast, wrong_op};

/// Memory only runs at full speed if each thread has asked for about this much at once.
const BYTES_PER_THREAD: usize = 32;
/// From this many vec4s for each compute unit, there are more threads than can run at once, so each takes several.
const LARGE_VEC4S_PER_UNIT: usize = 4096;

const SHADER: WgslFile = wgsl!("map");

pub(crate) fn map(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::Map(expr), [output]) = (call.op(), call.outputs()) else {
        return Err(wrong_op(call));
    };
    let inputs = call
        .inputs()
        .iter()
        .map(|input| broadcast(input, &output.shape))
        .collect::<Result<Vec<_>>>()?;
    map_into_view(capabilities, expr, &inputs, &Input::dense(output), |y| y)
}

/// Computes any view of the output from inputs of its shape. `adjust` may change how that view is stored.
pub(crate) fn map_into_view(
    capabilities: &Capabilities,
    expr: &Expr,
    inputs: &[Input],
    output: &Input,
    adjust: fn(ShaderTensor) -> ShaderTensor,
) -> Result<LaunchPlan> {
    if *expr == Expr::IDENTITY {
        let target = adjust(ShaderTensor::bits(CallBuffer::Output(0), output));
        let input = ShaderTensor::bits(CallBuffer::Input(0), &inputs[0]);
        return Ok(copy(capabilities, &input, &target)?.into());
    }
    let mut tensors = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        tensors.push(ShaderTensor::new(CallBuffer::Input(index), input, &[]));
    }
    let y = adjust(ShaderTensor::new(CallBuffer::Output(0), output, &[]));
    let mut builder = ShaderBuilder::new(capabilities, SHADER);
    builder.load_computed("x", expr, &tensors, Placement::Map)?;
    Ok(dispatch_elementwise(builder, capabilities, &y)?.into())
}

/// Copies one view to another. Both must have a single coordinate.
pub(crate) fn copy(
    capabilities: &Capabilities,
    from: &ShaderTensor,
    to: &ShaderTensor,
) -> Result<Shader> {
    let mut builder = ShaderBuilder::new(capabilities, SHADER);
    builder.label("copy");
    builder.load_vec4("x", from);
    dispatch_elementwise(builder, capabilities, to)
}

/// Ends a `map` shader whose `load_x` is defined.
fn dispatch_elementwise(
    mut builder: ShaderBuilder<'_>,
    capabilities: &Capabilities,
    y: &ShaderTensor,
) -> Result<Shader> {
    let vec4s = y.extent(0).div_ceil(4);
    let is_large = vec4s >= capabilities.compute_units * LARGE_VEC4S_PER_UNIT;
    let per_thread = if is_large {
        (BYTES_PER_THREAD / y.vec4_bytes()).clamp(1, 4)
    } else {
        1
    };
    builder.store_vec4("y", y);
    builder.constant("VEC4S_PER_THREAD", per_thread);
    builder.size("vec4s", vec4s);
    builder.dispatch(vec4s.div_ceil(per_thread * THREADS))
}
