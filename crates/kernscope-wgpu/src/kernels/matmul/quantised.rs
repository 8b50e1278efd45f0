//! Quantised weights, for both the tiled matmuls and the matrix-vector kernel.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Layout, Result};

use crate::codegen::{CallBuffer, ShaderBuilder, ShaderTensor, wgsl};
use crate::kernels::call::wrong_op;

/// How a shader loads quantised weights.
#[derive(Clone, Copy)]
pub(crate) struct PackedLoads {
    /// The words of weights in one load: 1, or 4 if [`has_whole_vec4s`].
    pub(crate) words: usize,
    /// Whether scales and zero points stay `f16`.
    pub(crate) native_half: bool,
}

/// Whether each block of the weights is whole 32-bit words, so that the weights of a word share a scale.
pub(crate) fn has_whole_words(weights: &Input) -> bool {
    weights.shape()[2].is_multiple_of(4)
}

/// Whether each block of the weights is whole, aligned vec4s of words.
pub(crate) fn has_whole_vec4s(weights: &Input) -> bool {
    weights.shape()[2].is_multiple_of(16) && weights.layout == Layout::contiguous(weights.shape())
}

/// Includes `quantised.wgsl`, and defines all that it expects.
pub(crate) fn define(
    builder: &mut ShaderBuilder<'_>,
    call: &Call,
    loads: PackedLoads,
) -> Result<()> {
    let PackedLoads { words, native_half } = loads;
    let &Op::QuantisedMatMul(ops::QuantisedMatMul { bits, zero_points }) = call.op().core() else {
        return Err(wrong_op(call));
    };
    let inputs = call.inputs();
    let by_column = |at: usize| {
        ShaderTensor::new(CallBuffer::Input(at), &inputs[at], &[1]).with_native_half(native_half)
    };
    builder.include(wgsl!("quantised"));
    builder.computes_in_f32(inputs[0].dtype);
    builder.constant("BITS", bits);
    builder.constant("BLOCK", inputs[1].shape()[2] * 8 / bits);
    builder.alias("Scale", if native_half { "f16" } else { "f32" });
    builder.constant("WORDS", words);
    if words == 1 {
        builder.load_vec4("weights", &by_column(1));
    } else {
        let shape = inputs[1].shape();
        let layout = Layout::contiguous([shape[0], shape[1] * shape[2] / 4]);
        let as_words = Input::new(DType::U32, layout);
        builder.load_vec4(
            "weights",
            &ShaderTensor::new(CallBuffer::Input(1), &as_words, &[1]),
        );
    }
    builder.load("scales", &by_column(2));
    if !zero_points {
        builder.variable("ZERO_POINTS", "none");
    } else if inputs[3].dtype == DType::U8 {
        // Under one coordinate, the words are aligned however many bytes a column has.
        let bytes = ShaderTensor::new(CallBuffer::Input(3), &inputs[3], &[]);
        builder.load_vec4("zero_points", &bytes);
        builder.size("zero_point_bytes", inputs[3].shape()[1]);
        builder.variable("ZERO_POINTS", "packed");
    } else {
        builder.load("zero_points", &by_column(3));
        builder.variable("ZERO_POINTS", "plain");
    }
    Ok(())
}
