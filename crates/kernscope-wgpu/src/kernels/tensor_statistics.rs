//! The statistics behind debug mode and `check`.

use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, Scalar};

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::movement::fill;

/// A thread updates the shared counters once for this many vec4s.
const VEC4S_PER_THREAD: usize = 8;

pub(crate) fn tensor_statistics(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let input = &call.inputs()[0];
    let bytes = call.outputs()[0].bytes();
    // Narrow floats differ in their codes for NaN, so they are loaded as the `f32` that they stand for.
    let (x, dtype) = if input.dtype.is_narrow() {
        let widened = ShaderTensor::new(CallBuffer::Input(0), input, &[]);
        (widened, DType::F32)
    } else {
        (ShaderTensor::bits(CallBuffer::Input(0), input), input.dtype)
    };
    let size = dtype.size();
    // The shader sees the top 32 bits of each element.
    let infinity = Scalar::Float(f64::INFINITY).to_bits(dtype) << (64 - 8 * size) >> 32;

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("tensor_statistics"));
    builder.load_vec4("x", &x);
    builder.bind_writable("statistics", CallBuffer::Output(0), "atomic<u32>", bytes);
    builder.constant("VEC4S_PER_THREAD", VEC4S_PER_THREAD);
    builder.constant("WORDS", size.div_ceil(4));
    builder.constant("SHIFT", 32 - 8 * size.min(4));
    builder.size("words", x.extent(0));
    builder.word("infinity_bits", infinity as u32);
    let nothing_found = fill(capabilities, CallBuffer::Output(0), bytes, [0, u32::MAX])?;
    let shaders = vec![
        nothing_found,
        builder.dispatch(x.extent(0).div_ceil(4 * VEC4S_PER_THREAD * THREADS))?,
    ];
    Ok(LaunchPlan {
        shaders,
        ..LaunchPlan::default()
    })
}
