//! Checks what a user's shader declares against the tensors of a call.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};
use wgpu::naga::{Scalar, ScalarKind};

use crate::shader::{Access, Binding, CallBuffer, Interface, UsedBuffer};

/// The bindings for a call whose tensors, inputs first, are in the given buffers.
pub(super) fn bind(
    interface: &Interface,
    tensors: &[(CallBuffer, &TensorType)],
    uniform_bytes: usize,
    max_size: u64,
) -> Result<Vec<Binding>> {
    ensure!(
        interface.immediate_size == 0,
        "it uses immediates; pass parameters in a uniform"
    );
    let mut bindings = Vec::new();
    for used in &interface.buffers {
        let UsedBuffer {
            number,
            declaration,
            min_size,
            ..
        } = used;
        match tensors.get(*number as usize) {
            Some(&(buffer, ty)) => {
                let size = check(used, buffer, ty, max_size)?;
                bindings.push(Binding {
                    number: *number,
                    buffer,
                    size,
                });
            }
            None if *number as usize == tensors.len() && used.access == Access::Uniform => ensure!(
                uniform_bytes > 0 && uniform_bytes.next_multiple_of(16) as u64 >= *min_size,
                "the uniform {declaration} takes {min_size} bytes, but the dispatch gives {uniform_bytes}"
            ),
            None => bail!(
                Invalid,
                "{declaration} has binding {number}, but the call has {} tensors, and then only a uniform",
                tensors.len()
            ),
        }
    }
    for (number, (buffer, ty)) in tensors.iter().enumerate() {
        let unwritten = matches!(buffer, CallBuffer::Output(_))
            && bindings.iter().all(|binding| binding.buffer != *buffer);
        ensure!(
            !unwritten || ty.bytes() == 0,
            "it never uses binding {number}, which is the output {ty}"
        );
    }
    Ok(bindings)
}

/// Returns the bytes to bind.
fn check(used: &UsedBuffer, buffer: CallBuffer, ty: &TensorType, max_size: u64) -> Result<u64> {
    let UsedBuffer {
        declaration,
        min_size,
        ..
    } = used;
    let (role, access, wanted) = match buffer {
        CallBuffer::Output(_) => ("output", Access::Write, "var<storage, read_write>"),
        _ => ("input", Access::Read, "var<storage, read>"),
    };
    ensure!(
        used.access == access,
        "{declaration} is bound to the {role} {ty}, so it must be {wanted}"
    );
    let declared = used.element.and_then(dtype);
    let as_words = declared == Some(DType::U32) && ty.dtype.size() != 4;
    let holds = declared.map_or("no plain array".to_owned(), |dtype| {
        format!("an array of {dtype}")
    });
    ensure!(
        declared == Some(ty.dtype) || as_words,
        "{declaration} is {holds}, but the {role} is {ty}"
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
    let (float, signed, unsigned) = match scalar.width {
        2 => (DType::F16, DType::I16, DType::U16),
        4 => (DType::F32, DType::I32, DType::U32),
        _ => (DType::F64, DType::I64, DType::U64),
    };
    match scalar.kind {
        ScalarKind::Float => Some(float),
        ScalarKind::Sint => Some(signed),
        ScalarKind::Uint => Some(unsigned),
        _ => None,
    }
}
