//! Checks what a user's shader declares against the tensors of a call.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};
use naga::{Scalar, ScalarKind};

use crate::shader::{Access, Binding, CallBuffer, Interface, UsedBuffer};

/// A dense tensor that a user's shader may bind.
pub(super) struct BoundTensor {
    pub(super) buffer: CallBuffer,
    pub(super) ty: TensorType,
}

/// The bindings of a shader for a call. Each tensor has its position as its binding number.
pub(super) fn bind(
    interface: &Interface,
    tensors: &[BoundTensor],
    uniform_bytes: usize,
    max_size: u64,
) -> Result<Vec<Binding>> {
    ensure!(
        interface.immediate_size == 0,
        "it uses immediates; pass parameters in a uniform"
    );
    let mut bindings = Vec::new();
    for used in &interface.buffers {
        let number = used.number;
        let declaration = &used.declaration;
        if let Some(tensor) = tensors.get(number as usize) {
            let size = checked_size(used, tensor, max_size)?;
            bindings.push(Binding {
                number,
                buffer: tensor.buffer,
                size,
            });
        } else if number as usize == tensors.len() && used.access == Access::Uniform {
            let padded_bytes = uniform_bytes.next_multiple_of(16) as u64;
            ensure!(
                uniform_bytes > 0 && padded_bytes >= used.min_size,
                "the uniform {declaration} takes {} bytes, but the dispatch gives {uniform_bytes}",
                used.min_size
            );
        } else {
            bail!(
                Invalid,
                "{declaration} has binding {number}, but the call has {} tensors, and then only a uniform",
                tensors.len()
            );
        }
    }
    for (number, BoundTensor { buffer, ty }) in (0..).zip(tensors) {
        if matches!(buffer, CallBuffer::Output(_)) && ty.bytes() > 0 {
            ensure!(
                interface.uses(number),
                "it never uses binding {number}, which is the output {ty}"
            );
        }
    }
    Ok(bindings)
}

/// Checks a declaration against its tensor, and returns the bytes to bind.
fn checked_size(used: &UsedBuffer, tensor: &BoundTensor, max_size: u64) -> Result<u64> {
    let UsedBuffer {
        declaration,
        min_size,
        ..
    } = used;
    let ty = &tensor.ty;
    let (role, access, address_space) = match tensor.buffer {
        CallBuffer::Output(_) => ("output", Access::Write, "var<storage, read_write>"),
        CallBuffer::Input(_) | CallBuffer::Scratch(_) => {
            ("input", Access::Read, "var<storage, read>")
        }
    };
    ensure!(
        used.access == access,
        "{declaration} is bound to the {role} {ty}, so it must be {address_space}"
    );
    let Some(declared) = used.element.and_then(dtype) else {
        bail!(
            Invalid,
            "{declaration} is no plain array, but the {role} is {ty}"
        );
    };
    let is_bound_as_words = declared == DType::U32 && ty.dtype.size() != 4;
    ensure!(
        declared == ty.dtype || is_bound_as_words,
        "{declaration} is an array of {declared}, but the {role} is {ty}"
    );
    // WebGPU cannot bind nothing, so an empty tensor appears as one element.
    let size = if ty.bytes() == 0 {
        *min_size
    } else {
        ty.bytes().next_multiple_of(4) as u64
    };
    ensure!(
        size >= *min_size,
        "{declaration} takes at least {min_size} bytes, but the {role} {ty} has {size}"
    );
    if size > max_size {
        bail!(
            Unsupported,
            "the {role} {ty} has {size} bytes, past the device's limit of {max_size} for a binding"
        );
    }
    Ok(size)
}

fn dtype(scalar: Scalar) -> Option<DType> {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Float, 2) => Some(DType::F16),
        (ScalarKind::Float, 4) => Some(DType::F32),
        (ScalarKind::Float, 8) => Some(DType::F64),
        (ScalarKind::Sint, 2) => Some(DType::I16),
        (ScalarKind::Sint, 4) => Some(DType::I32),
        (ScalarKind::Sint, 8) => Some(DType::I64),
        (ScalarKind::Uint, 2) => Some(DType::U16),
        (ScalarKind::Uint, 4) => Some(DType::U32),
        (ScalarKind::Uint, 8) => Some(DType::U64),
        _ => None,
    }
}
