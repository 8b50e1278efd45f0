//! The left operand of a product as the result of a norm or of an elementwise op.

use kernscope_graph::{Expr, Op};
use kernscope_registry::Call;
use kernscope_tensor::{Result, Scalar, bail};

use crate::codegen::{CallBuffer, Placement, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::kernels::call::{broadcast, wrong_op};

/// The quads of the row that a thread may compute. More would not fit WebGPU's least workgroup memory.
const MAX_SHARES: usize = 2;

/// Defines all that `row.wgsl` needs to give `left` as the result of `call`, whose slots start at `first_slot`.
pub(super) fn define(
    source: &mut ShaderBuilder<'_>,
    call: &Call,
    left: &ShaderTensor,
    first_slot: usize,
) -> Result<()> {
    let result = &call.outputs()[0];
    let (before, after, centered, epsilon) = match *call.op() {
        Op::Map(ref expr) => (expr, &Expr::IDENTITY, false, None),
        Op::Norm {
            axis,
            centered,
            epsilon,
            ref prologue,
            ref epilogue,
        } if axis + 1 == result.shape.rank() => (prologue, epilogue, centered, Some(epsilon)),
        _ => return Err(wrong_op(call)),
    };
    let shares = left.extent(2).div_ceil(4 * THREADS);
    if left.extent(0) * left.extent(1) != 1 || shares > MAX_SHARES {
        bail!(
            Unsupported,
            "it takes one row of up to {} terms",
            4 * THREADS * MAX_SHARES
        );
    }
    for (at, input) in call.inputs().iter().enumerate() {
        let operand = ShaderTensor::new(
            CallBuffer::Input(first_slot + at),
            &broadcast(input, &result.shape)?,
            &[],
        );
        source.load_quads(&format!("row{at}"), &operand);
    }
    let dtypes: Vec<_> = call.inputs().iter().map(|input| input.dtype).collect();
    let (own, others) = call.op().split_inputs(&dtypes);
    let between = before.types(own)?.1;
    source.computes_in_f32(between);
    source.function("before", before, own, Placement::Prologue)?;
    source.function(
        "after",
        after,
        &[&[between], others].concat(),
        Placement::Epilogue,
    )?;
    source.inverse_deviation(epsilon.unwrap_or(Scalar::Float(0.0)));
    source.value_type(result.dtype);
    source.include(wgsl!("row"));
    source.constant("SHARES", shares);
    source.flag("NORMALISES", epsilon.is_some());
    source.flag("CENTERED", centered);
    source.variable("OWN", own.len());
    source.variable("INPUTS", dtypes.len());
    source.variable("ROW_TYPE", result.dtype.to_string());
    Ok(())
}
