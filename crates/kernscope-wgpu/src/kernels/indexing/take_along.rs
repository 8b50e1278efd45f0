//! Reads each row at positions of its own.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

pub(crate) fn take_along(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::TakeAlong(ops::TakeAlong { axis }), [x, positions]) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let groups = [axis, axis + 1, x.shape().rank()];
    let words = |buffer, view: &Input| ShaderTensor::new(buffer, &as_bits(view), &groups);
    let y = words(CallBuffer::Output(0), &Input::dense(&call.outputs()[0]));
    let [outer, places, inner, element_words] = y.extents();

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("take_along"));
    builder.load("x", &words(CallBuffer::Input(0), x));
    builder.load("positions", &words(CallBuffer::Input(1), positions));
    builder.store("y", &y);
    builder.constant("WORDS", element_words);
    builder.size("length", x.shape()[axis]);
    builder.size("places", places);
    builder.size("inner", inner);
    Ok(builder.dispatch_threads(outer * places * inner)?.into())
}
