//! A merge sort of records. A record is four words: a key, high word first, and a position as an `i64`.

mod top_k;

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Layout, Result, Scalar, bail};
pub(crate) use top_k::top_k;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::map::copy;

pub(crate) const RECORD_BYTES: usize = 16;
/// The runs that one pass merges. More would take fewer passes, but more searches in all.
const WAYS: usize = 8;

/// Sorts whole rows, and keeps as many positions as the result has room for.
pub(crate) fn arg_sort(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::ArgSort(ops::ArgSort { axis, descending })
    | &Op::TopK(ops::TopK {
        axis, descending, ..
    })) = call.op()
    else {
        return Err(wrong_op(call));
    };
    let x = &call.inputs()[0];
    let rank = x.shape().rank();
    let count = x.shape().elements();
    let length = x.shape()[axis];
    let mut plan = LaunchPlan::default();
    let records = plan.add_scratch(count * RECORD_BYTES);
    let axis_last = |view: &Input| {
        view.layout
            .move_to_end(&[axis])
            .map(|moved| Input::new(view.dtype, moved))
    };

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("keys"));
    builder.load(
        "x",
        &ShaderTensor::new(
            CallBuffer::Input(0),
            &as_bits(&axis_last(x)?),
            &[rank - 1, rank],
        ),
    );
    builder.bind_writable("records", records, "vec4u", count * RECORD_BYTES);
    refuse_narrow_types(x.dtype)?;
    define_order(&mut builder, x.dtype, descending);
    builder.size("length", length);
    plan.shaders.push(builder.dispatch_threads(count)?);

    let sorted = sort(capabilities, &mut plan, records, count, length)?;
    // The last two words of each record are the result.
    let kept = call.outputs()[0].shape[axis];
    let kept_records = Layout::contiguous([count / length, length, 4]).slice(1, 0, kept, 1)?;
    let positions = Input::new(DType::U32, kept_records.slice(2, 2, 2, 1)?);
    let y = ShaderTensor::bits(
        CallBuffer::Output(0),
        &axis_last(&Input::dense(&call.outputs()[0]))?,
    );
    let positions = ShaderTensor::new(sorted, &positions, &[]);
    plan.shaders.push(copy(capabilities, &positions, &y)?);
    Ok(plan)
}

/// Keys are made of an element's bits, as those of the wider types are laid out.
fn refuse_narrow_types(dtype: DType) -> Result<()> {
    if dtype.is_narrow() {
        bail!(Unsupported, "it cannot order {dtype}");
    }
    Ok(())
}

/// Defines `key_of` for elements of `dtype`, and their width as BITS.
pub(crate) fn define_order(builder: &mut ShaderBuilder<'_>, dtype: DType, descending: bool) {
    let bits = 8 * dtype.size();
    builder.include(wgsl!("order"));
    builder.constant("BITS", bits);
    builder.flag("FLOAT", dtype.is_float());
    builder.flag("SIGNED", dtype.is_signed());
    builder.flag("DESCENDING", descending);
    // The shader compares the top 32 bits of each element with these.
    let infinity = Scalar::Float(f64::INFINITY).to_bits(dtype) << (64 - bits) >> 32;
    builder.word("infinity_bits", infinity as u32);
}

/// Appends the passes that sort `count` records in rows of `length`, and returns the buffer in which they end up.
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
        let mut builder = ShaderBuilder::new(capabilities, wgsl!("merge"));
        builder.bind_readable("runs", runs, "vec4u", count * RECORD_BYTES);
        builder.bind_writable("merged", merged, "vec4u", count * RECORD_BYTES);
        builder.size("length", length);
        builder.size("run_length", run_length);
        builder.size("merged_length", length.min(run_length * WAYS));
        plan.shaders.push(builder.dispatch_threads(count)?);
        std::mem::swap(&mut runs, &mut merged);
        run_length *= WAYS;
    }
    Ok(runs)
}
