//! The left operand of a matmul as the result of a norm or of an elementwise op.

use kernscope_graph::Op;
use kernscope_registry::Call;
use kernscope_tensor::{Result, Scalar, bail};

use crate::codegen::{CallBuffer, Placement, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::kernels::call::{broadcast, elementwise_prologue, wrong_op};

/// The vec4s of the row that a thread may compute. More would not fit WebGPU's least workgroup memory.
const MAX_VEC4S_PER_THREAD: usize = 2;

/// Defines all that `row.wgsl` needs to give `left` as the result of `call`, whose slots start at `first_slot`.
pub(super) fn define(
    builder: &mut ShaderBuilder<'_>,
    call: &Call,
    left: &ShaderTensor,
    first_slot: usize,
) -> Result<()> {
    let result = &call.outputs()[0];
    let norm = match call.op().core() {
        Op::Map(_) => None,
        Op::Norm(norm) if norm.axis + 1 == result.shape.rank() => Some(norm),
        _ => return Err(wrong_op(call)),
    };
    // An elementwise op is all prologue, with no normalising and no epilogue after it.
    let (prologue, prologue_inputs) = match call.op() {
        Op::Map(expr) => (expr, call.inputs()),
        _ => elementwise_prologue(call)?,
    };
    let vec4s_per_thread = left.extent(2).div_ceil(4 * THREADS);
    if left.extent(0) * left.extent(1) != 1 || vec4s_per_thread > MAX_VEC4S_PER_THREAD {
        bail!(
            Unsupported,
            "it takes one row of up to {} elements",
            4 * THREADS * MAX_VEC4S_PER_THREAD
        );
    }
    for (at, input) in call.inputs().iter().enumerate() {
        let operand = ShaderTensor::new(
            CallBuffer::Input(first_slot + at),
            &broadcast(input, &result.shape)?,
            &[],
        );
        builder.load_vec4(&format!("row{at}"), &operand);
    }
    let dtypes: Vec<_> = call.inputs().iter().map(|input| input.dtype).collect();
    let (prologue_types, epilogue_types) = dtypes.split_at(prologue_inputs.len());
    let (_, normalised_type) = prologue.types(prologue_types)?;
    builder.computes_in_f32(normalised_type);
    builder.function(
        "row_prologue",
        prologue,
        prologue_types,
        Placement::Prologue,
    )?;
    builder.function(
        "row_epilogue",
        call.op().epilogue(),
        &[&[normalised_type], epilogue_types].concat(),
        Placement::Epilogue,
    )?;
    builder.inverse_deviation(norm.map_or(Scalar::Float(0.0), |norm| norm.epsilon));
    builder.value_type(result.dtype);
    builder.include(wgsl!("row"));
    builder.constant("VEC4S_PER_THREAD", vec4s_per_thread);
    builder.flag("NORMALISES", norm.is_some());
    builder.flag("CENTERED", norm.is_some_and(|norm| norm.centered));
    builder.variable("PROLOGUE_INPUTS", prologue_types.len());
    builder.variable("INPUTS", dtypes.len());
    builder.variable("ROW_TYPE", result.dtype.to_string());
    Ok(())
}
