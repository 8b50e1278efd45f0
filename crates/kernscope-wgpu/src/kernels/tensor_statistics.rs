//! The statistics behind debug mode and `check`.

use kernscope_registry::Call;
use kernscope_tensor::{Result, Scalar};

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::movement::fill;

/// A thread touches the shared words once for this many quads.
const QUADS: usize = 8;

pub(crate) fn tensor_statistics(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let input = &call.inputs()[0];
    let bytes = call.outputs()[0].bytes();
    let x = ShaderTensor::bits(CallBuffer::Input(0), input);
    let size = input.dtype.size();
    let infinity = Scalar::Float(f64::INFINITY).to_bits(input.dtype) << (64 - 8 * size) >> 32;

    let mut source = ShaderBuilder::new(capabilities, wgsl!("tensor_statistics"));
    source.load_quads("x", &x);
    source.bind(
        "statistics",
        CallBuffer::Output(0),
        true,
        "atomic<u32>",
        bytes,
    );
    source.constant("QUADS", QUADS);
    source.constant("WORDS", size.div_ceil(4));
    source.constant("SHIFT", 32 - 8 * size.min(4));
    source.size("words", x.extent(0));
    source.word("infinity_bits", infinity as u32);
    let nothing_found = fill(capabilities, CallBuffer::Output(0), bytes, [0, u32::MAX])?;
    let shaders = vec![
        nothing_found,
        source.dispatch(x.extent(0).div_ceil(4 * QUADS * THREADS))?,
    ];
    Ok(LaunchPlan {
        shaders,
        ..LaunchPlan::default()
    })
}
