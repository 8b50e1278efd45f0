//! Matmuls and convolutions of 8-bit codes.
//!
//! Four codes along the sum are one word, as four weights are. So a call is an ordinary product of `i32` words, with a
//! quarter of the K, and only its main loop knows how two words multiply.

use kernscope_graph::Op;
use kernscope_graph::ops::{self, CODES_PER_WORD};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Layout, Result, error};

use crate::codegen::{CallBuffer, LaunchPlan, ShaderTensor};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::matmul::{self, MainLoop};
use crate::kernels::{map, matrix_vector};

/// For a few rows, as in decoding.
pub(crate) fn matrix_vector_int8(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let codes = call.inputs()[0].dtype;
    multiply_words(capabilities, call, |words| {
        matrix_vector::on_words(capabilities, words, codes)
    })
}

/// On matrix units, with the codes and the weights as `f16`.
pub(crate) fn cooperative_int8(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let main_loop = MainLoop::cooperative_on_codes(capabilities, call.inputs()[0].dtype)?;
    let mut plan = multiply_tiles(capabilities, main_loop, call)?;
    plan.needs_exact_matrix_sums = true;
    Ok(plan)
}

/// In registers, with packed dot products.
pub(crate) fn tiled_int8(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let main_loop = MainLoop::PackedDots(call.inputs()[0].dtype);
    multiply_tiles(capabilities, main_loop, call)
}

fn multiply_tiles(
    capabilities: &Capabilities,
    main_loop: MainLoop,
    call: &Call,
) -> Result<LaunchPlan> {
    multiply_words(capabilities, call, |words| {
        Ok(matmul::best(capabilities, main_loop, words)?.plan)
    })
}

/// `plan_product` is given the call as a product of words.
fn multiply_words(
    capabilities: &Capabilities,
    call: &Call,
    plan_product: impl Fn(&Call) -> Result<LaunchPlan>,
) -> Result<LaunchPlan> {
    let codes = &call.inputs()[0];
    let rank = codes.shape().rank();
    let (core, packed_axis) = match call.op().core() {
        Op::Int8MatMul(_) => (Op::from(ops::MatMul), rank - 1),
        // With the channels first, the codes would be the right operand.
        Op::Int8Conv(ops::Int8Conv(conv)) if conv.channels_last => (Op::from(conv.clone()), 1),
        _ => return Err(wrong_op(call)),
    };
    let op = call.op().with_core(core);
    let plan_on = |words: Layout| {
        let following_axes: Vec<_> = (packed_axis..rank - 1).collect();
        let mut inputs = call.inputs().to_vec();
        inputs[0] = Input::new(DType::I32, words.move_to_end(&following_axes)?);
        plan_product(&Call::new(op.clone(), inputs)?)
    };
    let packed_last = codes.layout.move_to_end(&[packed_axis])?;
    if let Some(words) = packed_last.merge_elements(CODES_PER_WORD) {
        return plan_on(words);
    }

    // Codes that do not lie in whole words are first copied to where they do.
    let dense = Layout::contiguous(packed_last.shape());
    let words = dense
        .merge_elements(CODES_PER_WORD)
        .ok_or_else(|| error!(Invalid, "{} is not whole words", codes.ty()))?;
    let mut plan: LaunchPlan = plan_on(words)?;
    let copy = plan.add_scratch(dense.span());
    plan.redirect(CallBuffer::Input(0), copy);
    let from = ShaderTensor::bits(CallBuffer::Input(0), &Input::new(codes.dtype, packed_last));
    let to = ShaderTensor::bits(copy, &Input::new(codes.dtype, dense));
    plan.shaders.insert(0, map::copy(capabilities, &from, &to)?);
    Ok(plan)
}
