//! The mean of 64-bit integers, whose sum fits no type.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

use super::thread_groups::ThreadGroups;
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

pub(crate) fn wide_mean(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::Reduce(ops::Reduce { axes, .. }), [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    if !input.dtype.is_integer() || input.dtype.size() != 8 {
        bail!(Unsupported, "it takes 64-bit integers");
    }
    let rank = input.shape().rank();
    let rows = Input::new(input.dtype, input.layout.move_to_end(axes)?);
    let words = ShaderTensor::new(
        CallBuffer::Input(0),
        &as_bits(&rows),
        &[rank - axes.len(), rank],
    );

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("wide_mean"));
    builder.load("x", &words);
    let bytes = call.outputs()[0].bytes();
    builder.bind_writable("y", CallBuffer::Output(0), "vec2u", bytes);
    builder.flag("SIGNED", input.dtype.is_signed());
    let groups = ThreadGroups {
        rows: words.extent(0),
        length: words.extent(1),
        passes: 4,
        combiners: &["sum"],
        shuffle_width: capabilities.shuffle_width(),
    };
    Ok(groups.dispatch(builder, &words)?.into())
}
