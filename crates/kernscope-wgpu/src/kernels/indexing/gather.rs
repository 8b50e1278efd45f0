//! Reads the entries that indices name.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use super::indices::with_indices;
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

pub(crate) fn gather(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::Gather(ops::Gather { axis }), [x, indices]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let y = Input::dense(&call.outputs()[0]);
    gather_into_view(capabilities, [x, indices, &y], axis, None)
}

/// A gather into any view of the output.
///
/// With `part = [first, entries]`, `x` is only a part of a table of `entries`, and starts at entry `first`. The
/// results for indices outside that part are left as they are.
pub(crate) fn gather_into_view(
    capabilities: &Capabilities,
    [x, indices, y]: [&Input; 3],
    axis: usize,
    part: Option<[usize; 2]>,
) -> Result<LaunchPlan> {
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("gather"));
    let part_entries = x.shape()[axis];
    let mut y = ShaderTensor::new(
        CallBuffer::Output(0),
        &as_bits(y),
        &[axis, axis + indices.shape().rank()],
    );
    let [first, entries] = part.unwrap_or([0, part_entries]);
    builder.variable("IS_PART", part.is_some());
    if part.is_some() {
        builder.label("gather_part");
        builder.size("first", first);
        builder.size("part_entries", part_entries);
        y = y.with_neighbours();
    }
    let vec4s = y.extent(2).div_ceil(4);
    let mut plan = with_indices(capabilities, &mut builder, indices, entries)?;
    let x = ShaderTensor::new(CallBuffer::Input(0), &as_bits(x), &[axis, axis + 1]);
    builder.load_vec4("x", &x);
    builder.store_vec4("y", &y);
    builder.size("index_count", y.extent(1));
    builder.size("vec4s", vec4s);
    let threads = y.extent(0) * y.extent(1) * vec4s;
    plan.shaders.push(builder.dispatch_threads(threads)?);
    Ok(plan)
}
