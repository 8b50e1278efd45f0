//! The position of the greatest or the least element along one axis.

use kernscope_graph::{Function, Op, ops};
use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::thread_groups::ThreadGroups;
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

pub(crate) fn arg_reduce(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::ArgReduce(ops::ArgReduce { axis, greatest }), [input]) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let x = ShaderTensor::rows(CallBuffer::Input(0), input, &[axis])?;
    let beats = if greatest {
        Function::Greater
    } else {
        Function::Less
    };

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("arg_reduce"));
    builder.load("x", &x);
    builder.bind_writable(
        "y",
        CallBuffer::Output(0),
        "vec2u",
        call.outputs()[0].bytes(),
    );
    builder.element_alias("Element", input.dtype);
    builder.binary("beats", beats, input.dtype)?;
    builder.binary("differs", Function::NotEqual, input.dtype)?;
    let groups = ThreadGroups {
        rows: x.extent(0),
        length: x.extent(1),
        passes: 4,
        combiners: &["best"],
        // A shuffle cannot move a struct.
        shuffle_width: 1,
    };
    Ok(groups.dispatch(builder, &x)?.into())
}
