//! What kernels of every family read from a call.

use kernscope_registry::{Call, Input};
use kernscope_tensor::{Error, Result, Shape, error};

use crate::codegen::{CallBuffer, Epilogue, Placement, ShaderTensor};

/// The error of a kernel that was given an op which its row does not name.
pub(super) fn wrong_op(call: &Call) -> Error {
    error!(Unsupported, "it does not compute {}", call.op().name())
}

/// The input as a view of a larger shape.
pub(crate) fn broadcast(input: &Input, shape: &Shape) -> Result<Input> {
    Ok(Input::new(input.dtype, input.layout.broadcast(shape)?))
}

/// The call's epilogue. `index` turns any view of the output's shape into an operand.
pub(super) fn epilogue(
    call: &Call,
    index: impl Fn(CallBuffer, &Input) -> Result<ShaderTensor>,
) -> Result<Epilogue<'_>> {
    let op = call.op();
    let output = &call.outputs()[0];
    let expr = op.epilogue().ok_or_else(|| wrong_op(call))?;
    let own = op.split_inputs(call.inputs()).0.len();
    let others = call.inputs().iter().enumerate().skip(own);
    let others =
        others.map(|(at, input)| index(CallBuffer::Input(at), &broadcast(input, &output.shape)?));
    let others = others.collect::<Result<Vec<_>>>()?;
    let output = index(CallBuffer::Output(0), &Input::dense(output))?;
    Ok(Epilogue {
        expr,
        dtype: call.inputs()[0].dtype,
        others,
        output,
        placement: Placement::Epilogue,
    })
}
