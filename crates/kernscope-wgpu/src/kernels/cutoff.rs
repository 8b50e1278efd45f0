//! The threshold of top-k and top-p sampling, by radix selection: a dispatch for each byte of the result.

use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

/// The bytes of an `f32`.
const ROUNDS: usize = 4;
/// The size of a histogram, which has a `u32` for each thread.
const HISTOGRAM_BYTES: usize = 4 * THREADS;
/// The size of `Search` in `cutoff.wgsl`.
const SEARCH_BYTES: usize = 8;
/// The elements that a thread loads at once.
const UNROLL: usize = 16;
/// Every workgroup adds up the histograms of all parts of its row, so more parts would cost more than they save.
const MAX_PARTS: usize = 32;

pub(crate) fn cutoff(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let [values, weights, targets] = call.inputs() else {
        return Err(wrong_op(call));
    };
    let values = ShaderTensor::new(CallBuffer::Input(0), &as_bits(values), &[1]);
    let weights = ShaderTensor::new(CallBuffer::Input(1), weights, &[1]);
    let targets = ShaderTensor::new(CallBuffer::Input(2), targets, &[]);
    let result = as_bits(&Input::dense(&call.outputs()[0]));
    let result = ShaderTensor::new(CallBuffer::Output(0), &result, &[]);
    let [rows, length] = values.extents();
    let parts = length
        .div_ceil(THREADS * UNROLL)
        .next_power_of_two()
        .min(MAX_PARTS);

    let mut plan = LaunchPlan::default();
    let histogram_bytes = ROUNDS * rows * parts * HISTOGRAM_BYTES;
    let search_bytes = ROUNDS * rows * SEARCH_BYTES;
    let histograms = plan.add_scratch(histogram_bytes);
    let searches = plan.add_scratch(search_bytes);
    for round in 0..=ROUNDS {
        let is_last = round == ROUNDS;
        let mut builder = ShaderBuilder::new(capabilities, wgsl!("cutoff"));
        builder.bind_writable("histograms", histograms, "u32", histogram_bytes);
        builder.bind_writable("searches", searches, "Search", search_bytes);
        builder.variable("STORES", is_last);
        builder.size("rows", rows);
        builder.constant("PARTS", parts);
        builder.size("round", round);
        if is_last {
            builder.store("y", &result);
            plan.shaders.push(builder.dispatch(rows)?);
        } else {
            builder.load("values", &values);
            builder.load("weights", &weights);
            builder.load("targets", &targets);
            builder.constant("UNROLL", UNROLL);
            builder.size("length", length);
            builder.longest_loop(length / (parts * THREADS * UNROLL));
            plan.shaders.push(builder.dispatch(rows * parts)?);
        }
    }
    Ok(plan)
}
