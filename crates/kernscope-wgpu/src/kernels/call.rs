//! What kernels of every family read from a call.

use kernscope_graph::{Expr, Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Error, Result, Shape, error};

use crate::codegen::{BoundEpilogue, CallBuffer, Placement, ShaderTensor};

/// The error of a kernel that was given an op which its row does not name.
pub(super) fn wrong_op(call: &Call) -> Error {
    error!(Unsupported, "it does not compute {}", call.op().name())
}

/// The elementwise prologue that gives the core's first input, and its inputs. With none, it is the identity.
pub(super) fn elementwise_prologue(call: &Call) -> Result<(&Expr, &[Input])> {
    static IDENTITY: Expr = Expr::IDENTITY;
    match call.op().prologue() {
        None => Ok((&IDENTITY, &call.inputs()[..1])),
        Some(ops::Prologue {
            op: Op::Map(expr),
            inputs,
        }) => Ok((expr, &call.inputs()[..*inputs])),
        Some(_) => Err(wrong_op(call)),
    }
}

/// The input as a view of a larger shape.
pub(crate) fn broadcast(input: &Input, shape: &Shape) -> Result<Input> {
    Ok(Input::new(input.dtype, input.layout.broadcast(shape)?))
}

/// The call's epilogue with its tensors. `index` gives any view of the output's shape the kernel's coordinates.
pub(super) fn bind_epilogue(
    call: &Call,
    index: impl Fn(CallBuffer, &Input) -> Result<ShaderTensor>,
) -> Result<BoundEpilogue<'_>> {
    let op = call.op();
    let output = &call.outputs()[0];
    let expr = op.epilogue();
    let first_other = call.inputs().len() - op.group_inputs(call.inputs()).epilogue.len();
    let mut others = Vec::new();
    for (number, input) in call.inputs().iter().enumerate().skip(first_other) {
        others.push(index(
            CallBuffer::Input(number),
            &broadcast(input, &output.shape)?,
        )?);
    }
    let output = index(CallBuffer::Output(0), &Input::dense(output))?;
    Ok(BoundEpilogue {
        expr,
        dtype: call.inputs()[0].dtype,
        others,
        output,
        placement: Placement::Epilogue,
    })
}
