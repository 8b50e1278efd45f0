//! Writes updates to the entries that indices name.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, TensorType};

use super::indices::with_indices;
use crate::codegen::{
    CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::movement::fill;
use crate::kernels::sort::{RECORD_BYTES, sort};

/// The updates that one thread combines ahead of time, if they all go to one entry.
const SEGMENT_LENGTH: usize = 256;

/// A scatter without a reduction, which only moves bits.
pub(crate) fn overwrite(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        &Op::Scatter(ops::Scatter {
            axis,
            reduction: None,
        }),
        [x, indices, updates],
    ) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let rank = indices.shape().rank();
    let claim_bytes = 4 * x.shape()[axis];
    let mut claim = ShaderBuilder::new(capabilities, wgsl!("claim"));
    let mut plan = with_indices(capabilities, &mut claim, indices, x.shape()[axis])?;
    let claims = plan.add_scratch(claim_bytes);
    claim.bind_writable("claims", claims, "atomic<u32>", claim_bytes);
    plan.shaders
        .push(fill(capabilities, claims, claim_bytes, [0, 0])?);
    plan.shaders
        .push(claim.dispatch_threads(indices.shape().elements())?);

    let y = ShaderTensor::new(
        CallBuffer::Output(0),
        &as_bits(&Input::dense(&call.outputs()[0])),
        &[axis, axis + 1],
    );
    let vec4s = y.extent(2).div_ceil(4);
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("overwrite"));
    let x = ShaderTensor::new(CallBuffer::Input(0), &as_bits(x), &[axis, axis + 1]);
    builder.load_vec4("x", &x);
    let updates = ShaderTensor::new(
        CallBuffer::Input(2),
        &as_bits(updates),
        &[axis, axis + rank],
    );
    builder.load_vec4("updates", &updates);
    builder.bind_readable("claims", claims, "u32", claim_bytes);
    builder.store_vec4("y", &y);
    builder.size("entries", y.extent(1));
    builder.size("vec4s", vec4s);
    let threads = y.extent(0) * y.extent(1) * vec4s;
    plan.shaders.push(builder.dispatch_threads(threads)?);
    Ok(plan)
}

/// A scatter with a reduction. Atomics would add floats in a different order on each run, so the updates
/// are sorted by their entries instead.
pub(crate) fn accumulate(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        &Op::Scatter(ops::Scatter {
            axis,
            reduction: Some(reduction),
        }),
        [x, indices, updates],
    ) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let updates = ShaderTensor::new(
        CallBuffer::Input(2),
        updates,
        &[axis, axis + indices.shape().rank()],
    );
    let [outer, index_count, inner] = updates.extents();
    let (mut plan, records) = sort_indices(capabilities, call, axis)?;
    let segments = TensorType::new(
        shader_type(x.dtype),
        [outer, index_count / SEGMENT_LENGTH, inner],
    );
    let totals = ShaderTensor::new(
        plan.add_scratch(segments.bytes()),
        &Input::dense(&segments),
        &[1, 2],
    );
    let start_shader = |file| -> Result<_> {
        let mut builder = ShaderBuilder::new(capabilities, file);
        builder.bind_readable("records", records, "vec4u", index_count * RECORD_BYTES);
        builder.load("updates", &updates);
        builder.constant("SEGMENT_LENGTH", SEGMENT_LENGTH);
        builder.size("inner", inner);
        builder.reduction(reduction, x.dtype)?;
        Ok(builder)
    };

    if index_count >= SEGMENT_LENGTH {
        let mut builder = start_shader(wgsl!("segments"))?;
        builder.store("totals", &totals);
        builder.size("segments", index_count / SEGMENT_LENGTH);
        plan.shaders
            .push(builder.dispatch_threads(segments.shape.elements())?);
    }
    let mut builder = start_shader(wgsl!("accumulate"))?;
    let table = ShaderTensor::new(CallBuffer::Input(0), x, &[axis, axis + 1]);
    builder.load("x", &table);
    builder.load("totals", &totals);
    let output = Input::dense(&call.outputs()[0]);
    builder.store("y", &ShaderTensor::new(CallBuffer::Output(0), &output, &[]));
    builder.size("entries", x.shape()[axis]);
    builder.size("index_count", index_count);
    builder.longest_loop(2 * SEGMENT_LENGTH + index_count / SEGMENT_LENGTH);
    plan.shaders
        .push(builder.dispatch_threads(x.shape().elements())?);
    Ok(plan)
}

/// Starts a launch plan that sorts the indices by the entries that they name, and returns the buffer of their
/// records.
fn sort_indices(
    capabilities: &Capabilities,
    call: &Call,
    axis: usize,
) -> Result<(LaunchPlan, CallBuffer)> {
    let entries = call.inputs()[0].shape()[axis];
    let indices = &call.inputs()[1];
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("destinations"));
    let index_count = indices.shape().elements();
    let mut plan = with_indices(capabilities, &mut builder, indices, entries)?;
    let records = plan.add_scratch(index_count * RECORD_BYTES);
    builder.bind_writable("records", records, "vec4u", index_count * RECORD_BYTES);
    plan.shaders.push(builder.dispatch_threads(index_count)?);
    let sorted = sort(capabilities, &mut plan, records, index_count, index_count)?;
    Ok((plan, sorted))
}
