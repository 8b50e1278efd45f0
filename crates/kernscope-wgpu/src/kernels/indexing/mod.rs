//! Kernels that read or write the entries which indices name. Each result has one writer, so none depends
//! on the order in which threads run.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, TensorType};

use crate::codegen::{
    CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::movement::fill;
use crate::kernels::sort::{RECORD_BYTES, sort};

/// The three words that `indices.wgsl` reports.
const FAULT_BYTES: usize = 12;
/// The updates that one thread combines ahead of time, if they all go to one entry.
const BUNDLE: usize = 256;

/// Defines `entry_of` for the indices in input 1, and starts a launch plan that reports those out of range.
fn with_indices(
    capabilities: &Capabilities,
    source: &mut ShaderBuilder<'_>,
    indices: &Input,
    entries: usize,
) -> Result<LaunchPlan> {
    source.include(wgsl!("indices"));
    source.load(
        "indices",
        &ShaderTensor::new(
            CallBuffer::Input(1),
            &as_bits(indices),
            &[indices.shape().rank()],
        ),
    );
    source.bind(
        "faults",
        CallBuffer::Scratch(0),
        true,
        "atomic<u32>",
        FAULT_BYTES,
    );
    source.flag("WIDE", indices.dtype.size() == 8);
    source.flag("SIGNED", indices.dtype.is_signed());
    source.size("entries", entries);

    let dtype = indices.dtype;
    let judge = move |faults: &[u32]| match *faults {
        [count, low, high] if count > 0 => {
            let index = i64::from(high.cast_signed()) << 32 | i64::from(low);
            Err(Op::index_error(index.into(), dtype, entries))
        }
        _ => Ok(()),
    };
    let clear = fill(capabilities, CallBuffer::Scratch(0), FAULT_BYTES, [0, 0])?;
    Ok(LaunchPlan {
        shaders: vec![clear],
        scratch: vec![FAULT_BYTES],
        deferred_error: Some(Arc::new(judge)),
        ..LaunchPlan::default()
    })
}

pub(crate) fn gather(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::Gather { axis }, [x, indices]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    pick(
        capabilities,
        [x, indices, &Input::dense(&call.outputs()[0])],
        axis,
        None,
    )
}

/// With `part`, a gather into any view of the output, from a part of a table that starts at entry `first` of
/// `entries`. The picks of other entries are left as they are.
pub(crate) fn pick(
    capabilities: &Capabilities,
    [x, indices, y]: [&Input; 3],
    axis: usize,
    part: Option<[usize; 2]>,
) -> Result<LaunchPlan> {
    let mut source = ShaderBuilder::new(capabilities, wgsl!("gather"));
    let held = x.shape()[axis];
    let mut y = ShaderTensor::new(
        CallBuffer::Output(0),
        &as_bits(y),
        &[axis, axis + indices.shape().rank()],
    );
    let [first, entries] = part.unwrap_or([0, held]);
    source.variable("IS_PART", part.is_some());
    if part.is_some() {
        source.label("gather_part");
        source.size("first", first);
        source.size("held", held);
        y = y.with_neighbours();
    }
    let quads = y.extent(2).div_ceil(4);
    let mut plan = with_indices(capabilities, &mut source, indices, entries)?;
    source.load_quads(
        "x",
        &ShaderTensor::new(CallBuffer::Input(0), &as_bits(x), &[axis, axis + 1]),
    );
    source.store_quads("y", &y);
    source.size("picks", y.extent(1));
    source.size("quads", quads);
    plan.shaders
        .push(source.dispatch_threads(y.extent(0) * y.extent(1) * quads)?);
    Ok(plan)
}

/// A scatter without a reduction, which only moves bits.
pub(crate) fn overwrite(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        &Op::Scatter {
            axis,
            reduction: None,
        },
        [x, indices, updates],
    ) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let rank = indices.shape().rank();
    let claim_bytes = 4 * x.shape()[axis];
    let mut claim = ShaderBuilder::new(capabilities, wgsl!("claim"));
    let mut plan = with_indices(capabilities, &mut claim, indices, x.shape()[axis])?;
    let claims = plan.add_scratch(claim_bytes);
    claim.bind("claims", claims, true, "atomic<u32>", claim_bytes);
    plan.shaders
        .push(fill(capabilities, claims, claim_bytes, [0, 0])?);
    plan.shaders
        .push(claim.dispatch_threads(indices.shape().elements())?);

    let y = ShaderTensor::new(
        CallBuffer::Output(0),
        &as_bits(&Input::dense(&call.outputs()[0])),
        &[axis, axis + 1],
    );
    let quads = y.extent(2).div_ceil(4);
    let mut source = ShaderBuilder::new(capabilities, wgsl!("overwrite"));
    source.load_quads(
        "x",
        &ShaderTensor::new(CallBuffer::Input(0), &as_bits(x), &[axis, axis + 1]),
    );
    source.load_quads(
        "updates",
        &ShaderTensor::new(
            CallBuffer::Input(2),
            &as_bits(updates),
            &[axis, axis + rank],
        ),
    );
    source.bind("claims", claims, false, "u32", claim_bytes);
    source.store_quads("y", &y);
    source.size("entries", y.extent(1));
    source.size("quads", quads);
    plan.shaders
        .push(source.dispatch_threads(y.extent(0) * y.extent(1) * quads)?);
    Ok(plan)
}

/// A scatter with a reduction. Atomics would add floats in a different order on each run, so the updates
/// are sorted by their entries instead.
pub(crate) fn accumulate(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (
        &Op::Scatter {
            axis,
            reduction: Some(reduction),
        },
        [x, indices, updates],
    ) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let updates = ShaderTensor::new(
        CallBuffer::Input(2),
        updates,
        &[axis, axis + indices.shape().rank()],
    );
    let [outer, picks, inner] = [0, 1, 2].map(|group| updates.extent(group));
    let (mut plan, records) = sort_picks(capabilities, call, axis)?;
    let bundles = TensorType::new(shader_type(x.dtype), [outer, picks / BUNDLE, inner]);
    let totals = ShaderTensor::new(
        plan.add_scratch(bundles.bytes()),
        &Input::dense(&bundles),
        &[1, 2],
    );
    let start = |file| {
        let mut source = ShaderBuilder::new(capabilities, file);
        source.bind("records", records, false, "vec4u", picks * RECORD_BYTES);
        source.load("updates", &updates);
        source.constant("BUNDLE", BUNDLE);
        source.size("inner", inner);
        source.reduction(reduction, x.dtype).map(|()| source)
    };

    if picks >= BUNDLE {
        let mut source = start(wgsl!("bundles"))?;
        source.store("totals", &totals);
        source.size("bundles", picks / BUNDLE);
        plan.shaders
            .push(source.dispatch_threads(bundles.shape.elements())?);
    }
    let mut source = start(wgsl!("accumulate"))?;
    source.load(
        "x",
        &ShaderTensor::new(CallBuffer::Input(0), x, &[axis, axis + 1]),
    );
    source.load("totals", &totals);
    source.store(
        "y",
        &ShaderTensor::new(
            CallBuffer::Output(0),
            &Input::dense(&call.outputs()[0]),
            &[],
        ),
    );
    source.size("entries", x.shape()[axis]);
    source.size("picks", picks);
    source.iterations(2 * BUNDLE + picks / BUNDLE);
    plan.shaders
        .push(source.dispatch_threads(x.shape().elements())?);
    Ok(plan)
}

/// Starts a launch plan that leaves a record for each pick in a buffer, in the order of the entries that they name.
fn sort_picks(
    capabilities: &Capabilities,
    call: &Call,
    axis: usize,
) -> Result<(LaunchPlan, CallBuffer)> {
    let entries = call.inputs()[0].shape()[axis];
    let indices = &call.inputs()[1];
    let mut source = ShaderBuilder::new(capabilities, wgsl!("destinations"));
    let picks = indices.shape().elements();
    let mut plan = with_indices(capabilities, &mut source, indices, entries)?;
    let records = plan.add_scratch(picks * RECORD_BYTES);
    source.bind("records", records, true, "vec4u", picks * RECORD_BYTES);
    plan.shaders.push(source.dispatch_threads(picks)?);
    let sorted = sort(capabilities, &mut plan, records, picks, picks)?;
    Ok((plan, sorted))
}
