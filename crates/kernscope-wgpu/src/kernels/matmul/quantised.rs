//! Quantised weights, for both the tiled matmuls and the matrix-vector kernel.

use kernscope_graph::{Op, ops};
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result};

use crate::codegen::{CallBuffer, ShaderBuilder, ShaderTensor, wgsl};
use crate::kernels::call::wrong_op;

/// Includes `quantised.wgsl`, and defines `load_scales` and all that the file expects.
pub(crate) fn define(builder: &mut ShaderBuilder<'_>, call: &Call) -> Result<()> {
    let &Op::QuantisedMatMul(ops::QuantisedMatMul {
        bits, zero_points, ..
    }) = call.op().core()
    else {
        return Err(wrong_op(call));
    };
    let by_column = |at: usize| ShaderTensor::new(CallBuffer::Input(at), &call.inputs()[at], &[1]);
    builder.include(wgsl!("quantised"));
    builder.computes_in_f32(call.inputs()[0].dtype);
    builder.constant("BITS", bits);
    builder.constant("BLOCK", call.inputs()[1].shape()[2] * 8 / bits);
    builder.load("scales", &by_column(2));
    if zero_points {
        builder.load("zero_points", &by_column(3));
        let is_packed = call.inputs()[3].dtype == DType::U8;
        builder.variable("ZERO_POINTS", if is_packed { "packed" } else { "plain" });
    } else {
        builder.variable("ZERO_POINTS", "none");
    }
    Ok(())
}
