//! Products with packed weights.

use kernscope_graph::Op;
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result};

use crate::codegen::{CallBuffer, ShaderBuilder, ShaderTensor, wgsl};
use crate::kernels::call::wrong_op;

/// Defines all that `quantised.wgsl` needs to give weights their values.
pub(crate) fn define(source: &mut ShaderBuilder<'_>, call: &Call) -> Result<()> {
    let &Op::QuantisedMatMul {
        bits, zero_points, ..
    } = call.op()
    else {
        return Err(wrong_op(call));
    };
    let by_column = |at: usize| ShaderTensor::new(CallBuffer::Input(at), &call.inputs()[at], &[1]);
    source.include(wgsl!("quantised"));
    source.computes_in_f32(call.inputs()[0].dtype);
    source.constant("BITS", bits);
    source.constant("BLOCK", call.inputs()[1].shape()[2] * 8 / bits);
    source.load("scales", &by_column(2));
    if zero_points {
        source.load("zero_points", &by_column(3));
        source.variable(
            "ZERO_POINTS",
            if call.inputs()[3].dtype == DType::U8 {
                "packed"
            } else {
                "plain"
            },
        );
    } else {
        source.variable("ZERO_POINTS", "none");
    }
    Ok(())
}
