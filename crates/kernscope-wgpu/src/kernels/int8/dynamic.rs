//! Quantisation by the range of the data.

use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType};

use super::QUANTISATION;
use crate::codegen::{
    CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, WgslFile, wgsl,
};
use crate::device::Capabilities;

/// Up to this many elements, it costs less for each workgroup to read them all than to have another dispatch.
const MAX_REREAD_ELEMENTS: usize = 1 << 14;
/// The same if each workgroup has a compute unit to itself.
const MAX_REREAD_AT_ONCE: usize = 1 << 16;
/// The most parts for each compute unit. Every workgroup of the second pass reads the ranges of all.
const PARTS_PER_UNIT: usize = 4;
/// The vec4s that a thread loads at once.
const UNROLL: usize = 4;
/// The same where it goes through a whole tensor, and so would wait many times.
const REREAD_UNROLL: usize = 16;

pub(crate) fn dynamic_quantise(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let x = ShaderTensor::new(CallBuffer::Input(0), &call.inputs()[0], &[]);
    let elements = x.extent(0);
    let vec4s = elements.div_ceil(4);
    let mut plan = LaunchPlan::default();

    let mut source = x.clone();
    let mut unroll = REREAD_UNROLL;
    let at_once = MAX_REREAD_AT_ONCE.min(4 * THREADS * capabilities.compute_units);
    if elements > MAX_REREAD_ELEMENTS.max(at_once) {
        unroll = UNROLL;
        let max_parts = PARTS_PER_UNIT * capabilities.compute_units;
        let parts = vec4s.div_ceil(UNROLL * THREADS).min(max_parts);
        let ranges = TensorType::new(DType::F32, [parts, 2]);
        let buffer = plan.add_scratch(ranges.bytes());
        let mut builder = range_finder(capabilities, wgsl!("partial_ranges"), &x, parts, UNROLL);
        builder.bind_writable("ranges", buffer, "vec2u", ranges.bytes());
        builder.size("workgroups", parts);
        plan.shaders.push(builder.dispatch(parts)?);
        source = ShaderTensor::new(buffer, &Input::dense(&ranges), &[]);
    }

    let fills_device = vec4s >= PARTS_PER_UNIT * capabilities.compute_units * UNROLL * THREADS;
    let per_thread = if fills_device { UNROLL } else { 1 };
    let codes = Input::dense(&call.outputs()[0]);
    let codes = ShaderTensor::new(CallBuffer::Output(0), &codes, &[]);
    let mut builder = range_finder(capabilities, wgsl!("quantise"), &source, 1, unroll);
    builder.load_vec4("x", &x);
    builder.store_vec4("codes", &codes);
    builder.bind_writable("scale", CallBuffer::Output(1), "f32", 4);
    builder.bind_writable("zero_point", CallBuffer::Output(2), "u32", 4);
    builder.constant("VEC4S_PER_THREAD", per_thread);
    builder.size("vec4s", vec4s);
    // Even no elements have a scale.
    let workgroups = vec4s.div_ceil(per_thread * THREADS).max(1);
    plan.shaders.push(builder.dispatch(workgroups)?);
    Ok(plan)
}

/// Starts a shader whose workgroups each find the range of one of the `parts` of `source`.
fn range_finder<'a>(
    capabilities: &'a Capabilities,
    file: WgslFile,
    source: &ShaderTensor,
    parts: usize,
    unroll: usize,
) -> ShaderBuilder<'a> {
    let length = source.extent(0);
    let mut builder = ShaderBuilder::new(capabilities, file);
    builder.include(wgsl!("range"));
    builder.include(QUANTISATION);
    builder.load_vec4("source", source);
    builder.constant("UNROLL", unroll);
    builder.size("source_length", length);
    builder.longest_loop(length / (4 * unroll * THREADS * parts));
    builder
}
