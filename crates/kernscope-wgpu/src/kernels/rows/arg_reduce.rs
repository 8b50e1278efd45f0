//! The position of the greatest or the least element along one axis.

use kernscope_graph::{Function, Op, ops};
use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::thread_groups::ThreadGroups;
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

/// If the rows are too few to fill the device, one that is longer than this is shared among thread groups.
const MAX_WHOLE_LENGTH: usize = 8192;
/// The length of its parts.
const PART_LENGTH: usize = 2048;
/// The vec4s for each thread of a part.
const PART_VEC4S: usize = 2;
/// A position is stored as an `i64`.
const POSITION_BYTES: usize = 8;

pub(crate) fn arg_reduce(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::ArgReduce(ops::ArgReduce { axis, greatest }), [input]) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let x = ShaderTensor::rows(CallBuffer::Input(0), input, &[axis])?;
    let [rows, length] = x.extents();
    let beats = if greatest {
        Function::Greater
    } else {
        Function::Less
    };
    let start_stage = |y, parts: usize, part_length: usize| -> Result<_> {
        let mut builder = ShaderBuilder::new(capabilities, wgsl!("arg_reduce"));
        builder.load("x", &x);
        builder.bind_writable("y", y, "vec2u", rows * parts * POSITION_BYTES);
        builder.element_alias("Element", input.dtype);
        builder.binary("beats", beats, input.dtype)?;
        builder.binary("differs", Function::NotEqual, input.dtype)?;
        builder.size("whole_rows", rows);
        builder.size("part_length", part_length);
        let groups = ThreadGroups {
            rows: rows * parts,
            length: part_length,
            passes: 4,
            combiners: &["best"],
            // A shuffle cannot move a struct.
            shuffle_width: 1,
        };
        Ok((builder, groups))
    };

    if length <= MAX_WHOLE_LENGTH || rows > capabilities.compute_units {
        let (mut builder, groups) = start_stage(CallBuffer::Output(0), 1, length)?;
        builder.variable("AMONG_WINNERS", false);
        return Ok(groups.dispatch(builder, &x)?.into());
    }

    let parts = length.div_ceil(PART_LENGTH);
    let winners_bytes = rows * parts * POSITION_BYTES;
    let mut plan = LaunchPlan::default();
    let winners = plan.add_scratch(winners_bytes);

    let (mut builder, groups) = start_stage(winners, parts, PART_LENGTH)?;
    builder.variable("AMONG_WINNERS", false);
    let group_size = groups.size_for(PART_VEC4S, &x);
    plan.shaders
        .push(groups.dispatch_groups_of(group_size, builder, &x)?);

    let (mut builder, groups) = start_stage(CallBuffer::Output(0), 1, parts)?;
    builder.variable("AMONG_WINNERS", true);
    builder.bind_readable("winners", winners, "vec2u", winners_bytes);
    let group_size = groups.size_for(1, &x);
    plan.shaders
        .push(groups.dispatch_groups_of(group_size, builder, &x)?);
    Ok(plan)
}
