//! A merge sort of records. A record is four words: a key, high word first, and a position as an `i64`.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Layout, Result, Scalar};

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::map::copy;

pub(crate) const RECORD_BYTES: usize = 16;
/// The runs that one pass merges. More would take fewer passes, but more searches in all.
const WAYS: usize = 8;

pub(crate) fn arg_sort(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::ArgSort { axis, descending }, [x]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let rank = x.shape().rank();
    let count = x.shape().elements();
    let length = x.shape()[axis];
    let mut plan = LaunchPlan::default();
    let bits = 8 * x.dtype.size();
    let records = plan.add_scratch(count * RECORD_BYTES);
    let axis_last = |view: &Input| {
        view.layout
            .move_to_end(&[axis])
            .map(|moved| Input::new(view.dtype, moved))
    };

    let mut source = ShaderBuilder::new(capabilities, wgsl!("keys"));
    source.load(
        "x",
        &ShaderTensor::new(
            CallBuffer::Input(0),
            &as_bits(&axis_last(x)?),
            &[rank - 1, rank],
        ),
    );
    source.bind("records", records, true, "vec4u", count * RECORD_BYTES);
    source.constant("BITS", bits);
    source.flag("FLOAT", x.dtype.is_float());
    source.flag("SIGNED", x.dtype.is_signed());
    source.flag("DESCENDING", descending);
    source.word(
        "infinite",
        (Scalar::Float(f64::INFINITY).to_bits(x.dtype) << (64 - bits) >> 32) as u32,
    );
    source.size("length", length);
    plan.shaders.push(source.dispatch_threads(count)?);

    let sorted = sort(capabilities, &mut plan, records, count, length)?;
    let positions = Input::new(
        DType::U32,
        Layout::contiguous([count, 4]).slice(1, 2, 2, 1)?,
    );
    let y = ShaderTensor::bits(
        CallBuffer::Output(0),
        &axis_last(&Input::dense(&call.outputs()[0]))?,
    );
    plan.shaders.push(copy(
        capabilities,
        &ShaderTensor::new(sorted, &positions, &[]),
        &y,
    )?);
    Ok(plan)
}

/// Adds the passes that sort each `length` of `count` records, and returns where they end up.
pub(crate) fn sort(
    capabilities: &Capabilities,
    plan: &mut LaunchPlan,
    records: CallBuffer,
    count: usize,
    length: usize,
) -> Result<CallBuffer> {
    let mut runs = records;
    let mut merged = plan.add_scratch(count * RECORD_BYTES);
    let mut run_length = 1;
    while run_length < length {
        let mut source = ShaderBuilder::new(capabilities, wgsl!("merge"));
        source.bind("runs", runs, false, "vec4u", count * RECORD_BYTES);
        source.bind("merged", merged, true, "vec4u", count * RECORD_BYTES);
        source.size("length", length);
        source.size("run_length", run_length);
        source.size("merged_length", length.min(run_length * WAYS));
        plan.shaders.push(source.dispatch_threads(count)?);
        (runs, merged, run_length) = (merged, runs, run_length * WAYS);
    }
    Ok(runs)
}
