//! Elementwise expressions.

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
/// The quads for each compute unit from which there are more threads than can run at once.
const LARGE_SHARE: usize = 4096;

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
    onto(capabilities, expr, &inputs, &Input::dense(output), |y| y)
}

/// Computes any view of the output from inputs of its shape. `adjust` has the last word on how it is stored.
pub(crate) fn onto(
    capabilities: &Capabilities,
    expr: &Expr,
    inputs: &[Input],
    output: &Input,
    adjust: fn(ShaderTensor) -> ShaderTensor,
) -> Result<LaunchPlan> {
    if *expr == Expr::IDENTITY {
        let target = adjust(ShaderTensor::bits(CallBuffer::Output(0), output));
        return Ok(copy(
            capabilities,
            &ShaderTensor::bits(CallBuffer::Input(0), &inputs[0]),
            &target,
        )?
        .into());
    }
    let operands = inputs
        .iter()
        .enumerate()
        .map(|(index, input)| ShaderTensor::new(CallBuffer::Input(index), input, &[]));
    let mut source = ShaderBuilder::new(capabilities, SHADER);
    source.load_computed("x", expr, &operands.collect::<Vec<_>>(), Placement::Map)?;
    Ok(stream(
        source,
        capabilities,
        &adjust(ShaderTensor::new(CallBuffer::Output(0), output, &[])),
    )?
    .into())
}

/// Both operands have one coordinate.
pub(crate) fn copy(
    capabilities: &Capabilities,
    from: &ShaderTensor,
    to: &ShaderTensor,
) -> Result<Shader> {
    let mut source = ShaderBuilder::new(capabilities, SHADER);
    source.label("copy");
    source.load_quads("x", from);
    stream(source, capabilities, to)
}

/// Ends a `map` shader whose `load_x` is defined.
fn stream(
    mut source: ShaderBuilder<'_>,
    capabilities: &Capabilities,
    y: &ShaderTensor,
) -> Result<Shader> {
    let quads = y.extent(0).div_ceil(4);
    let is_large = quads >= capabilities.compute_units * LARGE_SHARE;
    let per_thread = if is_large {
        (BYTES_PER_THREAD / y.quad_bytes()).clamp(1, 4)
    } else {
        1
    };
    source.store_quads("y", y);
    source.constant("QUADS", per_thread);
    source.size("quads", quads);
    source.dispatch(quads.div_ceil(per_thread * THREADS))
}
