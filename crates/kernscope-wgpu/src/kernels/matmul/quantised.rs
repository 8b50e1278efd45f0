//! Quantised weights, for both the tiled matmuls and the matrix-vector kernel.

use kernscope_graph::Op;
use kernscope_graph::ops::{ExpertMatMul, QuantisedMatMul, WeightCoding};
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

fn block_bytes(weights: &Input) -> usize {
    weights.shape()[weights.shape().rank() - 1]
}

/// The bits that a weight takes in a word that `load_packed` gives. Those of 3 bits are spread out as they are loaded.
pub(crate) fn loaded_bits(stored_bits: usize) -> usize {
    stored_bits.next_power_of_two()
}

/// Whether each block of the weights is whole 32-bit words, so that the weights of a word share a scale.
pub(crate) fn has_whole_words(weights: &Input) -> bool {
    block_bytes(weights).is_multiple_of(4)
}

/// Whether each block of the weights is whole, aligned vec4s of words.
pub(crate) fn has_whole_vec4s(weights: &Input) -> bool {
    block_bytes(weights).is_multiple_of(16) && weights.layout == Layout::contiguous(weights.shape())
}

/// Includes `quantised.wgsl`, and defines all that it expects. The columns of several experts are numbered in turn.
pub(crate) fn define(
    builder: &mut ShaderBuilder<'_>,
    call: &Call,
    loads: PackedLoads,
) -> Result<()> {
    let (bits, zero_points, coding) = match *call.op().core() {
        Op::QuantisedMatMul(QuantisedMatMul {
            bits,
            zero_points,
            coding,
        }) => (bits, zero_points, coding),
        Op::ExpertMatMul(ExpertMatMul {
            bits: Some(bits),
            zero_points,
            ..
        }) => (bits, zero_points, WeightCoding::Uniform),
        _ => return Err(wrong_op(call)),
    };
    let inputs = call.inputs();
    let words = loads.words;
    let native_half = loads.native_half && inputs[2].dtype == DType::F16;
    let block_axis = inputs[1].shape().rank() - 2;
    let blocks = inputs[1].shape()[block_axis];
    let by_column = |at: usize| {
        ShaderTensor::new(CallBuffer::Input(at), &inputs[at], &[block_axis])
            .with_native_half(native_half)
    };
    builder.include(wgsl!("quantised"));
    builder.computes_in_f32(inputs[0].dtype);
    builder.computes_in_f32(inputs[2].dtype);
    builder.constant("BITS", loaded_bits(bits));
    builder.constant("STORED_BITS", bits);
    builder.constant("BLOCK", block_bytes(&inputs[1]) * 8 / bits);
    builder.alias("Scale", if native_half { "f16" } else { "f32" });
    builder.constant("WORDS", words);
    if bits == 3 {
        builder.load("weights", &by_column(1));
    } else if words == 1 {
        builder.load_vec4("weights", &by_column(1));
    } else {
        let columns = inputs[1].shape()[..block_axis].iter().product();
        let layout = Layout::contiguous([columns, blocks * block_bytes(&inputs[1]) / 4]);
        let as_words = Input::new(DType::U32, layout);
        builder.load_vec4(
            "weights",
            &ShaderTensor::new(CallBuffer::Input(1), &as_words, &[1]),
        );
    }
    builder.variable("SHARED_SCALES", coding.blocks_per_scale() > 1);
    if coding.blocks_per_scale() > 1 {
        let scales = ShaderTensor::new(CallBuffer::Input(2), &inputs[2], &[]);
        builder.load("scales", &scales.with_native_half(native_half));
        builder.coordinate_reaches(inputs[1].shape()[0] * blocks);
        builder.constant("BLOCKS_PER_SCALE", coding.blocks_per_scale());
        builder.size("blocks", blocks);
    } else {
        builder.load("scales", &by_column(2));
    }
    if !zero_points {
        builder.variable("ZERO_POINTS", "none");
    } else if inputs[3].dtype == DType::U8 {
        // Under one coordinate, the words are aligned however many bytes a column has.
        let bytes = ShaderTensor::new(CallBuffer::Input(3), &inputs[3], &[]);
        builder.load_vec4("zero_points", &bytes);
        builder.size("zero_point_bytes", inputs[3].shape()[block_axis]);
        builder.variable("ZERO_POINTS", "packed");
    } else {
        builder.load("zero_points", &by_column(3));
        builder.variable("ZERO_POINTS", "plain");
    }

    builder.variable("INDEXED", coding == WeightCoding::Indexed);
    builder.variable("CODEBOOK", matches!(coding, WeightCoding::Codebook { .. }));
    let table_input = 3 + usize::from(zero_points);
    let table = || ShaderTensor::new(CallBuffer::Input(table_input), &inputs[table_input], &[]);
    match coding {
        WeightCoding::Uniform => {}
        WeightCoding::Indexed => {
            builder.load_vec4("block_indices", &table());
            builder.size("last_block", blocks.saturating_sub(1));
            builder.size("last_row", table().extent(0).saturating_sub(1));
        }
        WeightCoding::Codebook { .. } => builder.load("codebook", &table()),
    }
    Ok(())
}
