//! Reads indices, and reports one that is out of range as a deferred error.

use std::sync::Arc;

use kernscope_graph::ops;
use kernscope_registry::Input;
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::movement::fill;

/// The three words that `indices.wgsl` reports.
const ERROR_BYTES: usize = 12;

/// Defines `entry_of` for the indices in input 1, and starts a launch plan that reports those out of range.
pub(super) fn with_indices(
    capabilities: &Capabilities,
    builder: &mut ShaderBuilder<'_>,
    indices: &Input,
    entries: usize,
) -> Result<LaunchPlan> {
    let words = ShaderTensor::new(
        CallBuffer::Input(1),
        &as_bits(indices),
        &[indices.shape().rank()],
    );
    builder.include(wgsl!("indices"));
    builder.load("indices", &words);
    builder.bind_writable("errors", CallBuffer::Scratch(0), "atomic<u32>", ERROR_BYTES);
    builder.flag("WIDE", indices.dtype.size() == 8);
    builder.flag("SIGNED", indices.dtype.is_signed());
    builder.size("entries", entries);

    let dtype = indices.dtype;
    let decode = move |errors: &[u32]| match *errors {
        [count, low, high] if count > 0 => {
            let index = i64::from(high.cast_signed()) << 32 | i64::from(low);
            Err(ops::index_error(index.into(), dtype, entries))
        }
        _ => Ok(()),
    };
    let clear = fill(capabilities, CallBuffer::Scratch(0), ERROR_BYTES, [0, 0])?;
    Ok(LaunchPlan {
        shaders: vec![clear],
        scratch: vec![ERROR_BYTES],
        deferred_error: Some(Arc::new(decode)),
        ..LaunchPlan::default()
    })
}
