//! Softmax along one axis.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result};

use super::thread_groups::ThreadGroups;
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

pub(crate) fn softmax(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Softmax(ops::Softmax { axis }) = call.op() else {
        return Err(wrong_op(call));
    };
    let output = Input::dense(&call.outputs()[0]);
    let x = ShaderTensor::rows(CallBuffer::Input(0), &call.inputs()[0], &[axis])?;
    let y = ShaderTensor::rows(CallBuffer::Output(0), &output, &[axis])?;

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("softmax"));
    builder.computes_in_f32(x.dtype);
    builder.load_vec4("x", &x);
    builder.store_vec4("y", &y);
    // What is subnormal in `f32` is zero in `f16` anyway.
    let keeps_subnormals = x.dtype != DType::F16;
    builder.variable("KEEPS_SUBNORMALS", keeps_subnormals);
    if keeps_subnormals {
        builder.use_subnormal_functions();
    }
    let groups = ThreadGroups {
        rows: x.extent(0),
        length: x.extent(1),
        passes: 3,
        combiners: &["max", "add_f32"],
        shuffle_width: capabilities.shuffle_width(),
    };
    Ok(groups.dispatch_with_cache(builder, &x)?.into())
}
