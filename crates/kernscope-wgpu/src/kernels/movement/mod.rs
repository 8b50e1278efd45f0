//! Kernels that move elements. Only resampling may also look at them.

mod resample;

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Layout, Result, Shape, bail};
pub(crate) use resample::resample;

use crate::codegen::{CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::map::copy;

/// Fills a buffer with two alternating words.
pub(crate) fn fill(
    capabilities: &Capabilities,
    buffer: CallBuffer,
    bytes: usize,
    [even, odd]: [u32; 2],
) -> Result<Shader> {
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("fill"));
    builder.bind_writable("y", buffer, "vec4u", bytes);
    builder.word("even", even);
    builder.word("odd", odd);
    builder.dispatch_threads(bytes.div_ceil(16))
}

/// A copy whose source is dense along another axis than the last.
pub(crate) fn transpose(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    /// The rows and the columns of a workgroup's tile.
    const TILE: usize = 64;
    let x = as_bits(&call.inputs()[0]);
    // Axes that can be merged are, so that only the true swaps are left.
    let runs = x.layout.coalesced(0..x.shape().rank());
    let shape: Shape = runs.iter().map(|run| run.size).collect();
    let is_long = |axis: &usize| shape[*axis].min(shape[axis + 1..].iter().product()) >= TILE / 4;
    let axis = runs.iter().position(|run| run.stride == 1).filter(is_long);
    let (Some(axis), Some(merged)) = (axis, x.layout.reshape(&shape)?) else {
        bail!(Unsupported, "it takes a copy that swaps two long axes");
    };
    let from = ShaderTensor::new(
        CallBuffer::Input(0),
        &Input::new(x.dtype, merged.move_to_end(&[axis])?),
        &[axis, shape.rank() - 1],
    );
    let to = ShaderTensor::new(
        CallBuffer::Output(0),
        &Input::new(x.dtype, Layout::contiguous(&shape)),
        &[axis, axis + 1],
    );
    let [batches, rows, columns] = to.extents();
    if to.vec4_bytes() < 16 && !columns.is_multiple_of(4) {
        bail!(Unsupported, "rows of {columns} narrow elements share words");
    }
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("transpose"));
    builder.load_vec4("x", &from);
    builder.store_vec4("y", &to);
    builder.constant("TILE", TILE);
    builder.size("batches", batches);
    builder.size("rows", rows);
    builder.size("columns", columns);
    let tiles = batches * rows.div_ceil(TILE) * columns.div_ceil(TILE);
    Ok(builder.dispatch(tiles)?.into())
}

/// A concatenation of a few inputs, in one dispatch.
pub(crate) fn concat_few(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    const MAX_PARTS: usize = 4;
    let &Op::Concat(ops::Concat { axis }) = call.op() else {
        return Err(wrong_op(call));
    };
    let mut parts = Vec::new();
    for (index, input) in call.inputs().iter().enumerate() {
        if input.shape()[axis] > 0 {
            parts.push(ShaderTensor::new(
                CallBuffer::Input(index),
                &as_bits(input),
                &[axis],
            ));
        }
    }
    if parts.len() > MAX_PARTS {
        bail!(Unsupported, "it takes up to {MAX_PARTS} inputs");
    }
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("concat"));
    let mut length = 0;
    let whole_vec4s = parts.iter().all(|part| part.extent(1).is_multiple_of(4));
    for (index, part) in parts.iter().enumerate() {
        let name = format!("x{index}");
        if whole_vec4s {
            builder.load_vec4(&name, part);
        } else {
            builder.load(&name, part);
        }
        builder.size(format_args!("start{index}"), length);
        length += part.extent(1);
    }
    let y = ShaderTensor::bits(CallBuffer::Output(0), &Input::dense(&call.outputs()[0]));
    builder.store_vec4("y", &y);
    builder.variable("PARTS", parts.len());
    builder.variable("WHOLE_VEC4S", whole_vec4s);
    builder.size("length", length);
    builder.size("elements", y.extent(0));
    Ok(builder.dispatch_threads(y.extent(0).div_ceil(4))?.into())
}

/// A concatenation with a dispatch for each input, so that there may be more inputs than the device has bindings.
pub(crate) fn concat(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Concat(ops::Concat { axis }) = call.op() else {
        return Err(wrong_op(call));
    };
    let whole = Layout::contiguous(&call.outputs()[0].shape);
    let mut start = 0;
    let mut plan = LaunchPlan::default();
    for (index, input) in call.inputs().iter().enumerate() {
        if input.shape()[axis] == 0 {
            continue;
        }
        let part = Input::new(
            input.dtype,
            whole.slice(axis, start, input.shape()[axis], 1)?,
        );
        let target = ShaderTensor::bits(CallBuffer::Output(0), &part).with_neighbours();
        let x = ShaderTensor::bits(CallBuffer::Input(index), input);
        plan.shaders.push(copy(capabilities, &x, &target)?);
        start += input.shape()[axis];
    }
    Ok(plan)
}

pub(crate) fn bitcast(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let target = ShaderTensor::bits(CallBuffer::Output(0), &Input::dense(&call.outputs()[0]));
    let x = ShaderTensor::bits(CallBuffer::Input(0), &call.inputs()[0]);
    Ok(copy(capabilities, &x, &target)?.into())
}
