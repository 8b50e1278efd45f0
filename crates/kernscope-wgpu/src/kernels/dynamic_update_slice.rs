//! Replaces a stretch of one axis, which is how a key-value cache takes new tokens.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::map::copy;

pub(crate) fn dynamic_update_slice(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::DynamicUpdateSlice(ops::DynamicUpdateSlice { axis }), [x, update, starts]) =
        (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let y = Input::dense(&call.outputs()[0]);
    let whole = copy(
        capabilities,
        &ShaderTensor::bits(CallBuffer::Input(0), x),
        &ShaderTensor::bits(CallBuffer::Output(0), &y),
    )?;
    let mut plan = LaunchPlan {
        starts_with_copy: true,
        ..whole.into()
    };
    if update.shape().elements() == 0 {
        return Ok(plan);
    }

    let by_entry = |buffer, view| ShaderTensor::new(buffer, &as_bits(view), &[axis, axis + 1]);
    let update = by_entry(CallBuffer::Input(1), update);
    let [blocks, entries, inner] = update.extents();
    let vec4s = inner.div_ceil(4);
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("dynamic_update_slice"));
    builder.load_vec4("update", &update);
    builder.load(
        "starts",
        &ShaderTensor::new(CallBuffer::Input(2), starts, &[]),
    );
    builder.store_vec4("y", &by_entry(CallBuffer::Output(0), &y).with_neighbours());
    builder.size("entries", entries);
    builder.size("vec4s", vec4s);
    builder.size("last_start", x.shape()[axis] - entries);
    plan.shaders
        .push(builder.dispatch_threads(blocks * entries * vec4s)?);
    Ok(plan)
}
