//! Replaces a stretch of one axis, which is how a key-value cache takes new tokens.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::map::copy;

pub(crate) fn dynamic_update_slice(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::DynamicUpdateSlice { axis }, [x, update, starts]) = (call.op(), call.inputs()) else {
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
    let [blocks, entries, quads] = [
        update.extent(0),
        update.extent(1),
        update.extent(2).div_ceil(4),
    ];
    let mut source = ShaderBuilder::new(capabilities, wgsl!("dynamic_update_slice"));
    source.load_quads("update", &update);
    source.load(
        "starts",
        &ShaderTensor::new(CallBuffer::Input(2), starts, &[]),
    );
    source.store_quads("y", &by_entry(CallBuffer::Output(0), &y).with_neighbours());
    source.size("entries", entries);
    source.size("quads", quads);
    source.size("last_start", x.shape()[axis] - entries);
    plan.shaders
        .push(source.dispatch_threads(blocks * entries * quads)?);
    Ok(plan)
}
