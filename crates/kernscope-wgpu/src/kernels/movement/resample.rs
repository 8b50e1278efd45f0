//! Padding and resizing in one pass, by tables of indices and weights.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, as_bits, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::{broadcast, wrong_op};

/// The most vec4s of the result whose loads a thread starts together.
const MAX_REPEATS: usize = 8;
/// The same in taps, since each is a load that stays in a register until all have arrived.
const MAX_TAPS_PER_THREAD: usize = 16;
/// Where each component has a pixel of its own, reading the tables costs as much as those vec4s. So a thread goes on
/// to more of them, up to this many times.
const MAX_ROUNDS: usize = 8;
/// It does so only as far as each compute unit still gets this many threads.
const THREADS_PER_UNIT: usize = 4096;
/// The neighbouring threads that keep to one pixel, so that they use whole sectors of the cache.
const THREADS_PER_PIXEL: usize = 8;
/// The most rows of an enlarged image that one thread goes down.
const MAX_ROWS_PER_THREAD: usize = 32;
/// Such a thread takes as many planes as give it this many loads for each component.
const LOADS_PER_ROW: usize = 8;

pub(crate) fn resample(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let Op::Resample(op) = call.op() else {
        return Err(wrong_op(call));
    };
    let (tables, rest) = op.tables(call.inputs());
    let after_tables = 1 + tables.len();
    let elements_or_bits = |view: &Input| {
        if op.weighted {
            view.clone()
        } else {
            as_bits(view)
        }
    };
    // With one axis, the third coordinate has none.
    let by_pixel = |index: usize, view: &Input| {
        let starts = [op.axes.start, op.axes.start + 1, op.axes.end];
        ShaderTensor::new(CallBuffer::Input(index), &elements_or_bits(view), &starts)
    };
    let x = by_pixel(0, &call.inputs()[0]);
    let [planes, height, width, inner] = x.extents();
    let y = elements_or_bits(&Input::dense(&call.outputs()[0]));
    let elements = y.shape().elements();
    let whole_vec4s = inner.is_multiple_of(4);

    let taps: Vec<_> = tables.iter().map(|table| table.shape()[0]).collect();
    let start_shader = |file| {
        let mut builder = ShaderBuilder::new(capabilities, file);
        builder.variable("TAPS", taps.clone());
        for (axis, (table, length)) in tables.iter().zip([height, width]).enumerate() {
            let indices = ShaderTensor::new(CallBuffer::Input(1 + axis), table, &[1]);
            builder.load(&format!("index{axis}"), &indices);
            builder.size(format_args!("length{axis}"), length);
            builder.size(format_args!("new_length{axis}"), table.shape()[1]);
        }
        if op.weighted {
            for (axis, weights) in rest.iter().enumerate() {
                let buffer = CallBuffer::Input(after_tables + axis);
                let weights = ShaderTensor::new(buffer, weights, &[1]);
                builder.load(&format!("weight{axis}"), &weights);
            }
            builder.alias("Element", rest[0].dtype);
        }
        builder
    };

    if let [rows, _] = tables
        && op.weighted
        && inner == 1
        && rows.shape()[1] > height
    {
        let starts = [op.axes.start, op.axes.start + 1];
        let y = ShaderTensor::new(CallBuffer::Output(0), &y, &starts);
        if y.has_aligned_vec4s() {
            return enlarge(
                capabilities,
                start_shader(wgsl!("enlarge")),
                &x,
                &y,
                taps[1],
            );
        }
    }

    let mut builder = start_shader(wgsl!("resample"));
    let load = if whole_vec4s {
        ShaderBuilder::load_vec4
    } else {
        ShaderBuilder::load
    };
    load(&mut builder, "x", &x);
    builder.store_vec4("y", &ShaderTensor::new(CallBuffer::Output(0), &y, &[]));
    if !op.weighted {
        let fill = broadcast(&rest[0], call.inputs()[0].shape())?;
        load(&mut builder, "fill", &by_pixel(after_tables, &fill));
        builder.alias("Element", "u32");
    }

    let max_repeats = (MAX_TAPS_PER_THREAD / taps.iter().product::<usize>()).min(MAX_REPEATS);
    let repeats_among = |count: usize| 1 << count.clamp(1, max_repeats).ilog2();
    let (repeats, threads) = if whole_vec4s {
        let repeats = repeats_among(inner / 4 / THREADS_PER_PIXEL);
        let per_pixel = (inner / 4).div_ceil(repeats);
        builder.size("threads_per_pixel", per_pixel);
        (repeats, elements / inner * per_pixel)
    } else {
        let plane = elements / planes;
        let slab_planes = if plane.is_multiple_of(4) { 1 } else { 4 };
        let slab = slab_planes * plane;
        let slabs = planes.div_ceil(slab_planes);
        let repeats = repeats_among(slabs);
        let full_devices = elements / (4 * repeats * THREADS_PER_UNIT * capabilities.compute_units);
        let rounds = full_devices.min(slabs / repeats).clamp(1, MAX_ROUNDS);
        let slabs_per_thread = rounds * repeats;
        builder.flag("SLAB_HAS_PLANES", slab_planes > 1);
        builder.size("slabs_per_thread", slabs_per_thread);
        builder.size("planes", planes);
        builder.size("slab_planes", slab_planes);
        builder.size("slab", slab);
        builder.size("elements", elements);
        builder.coordinate_reaches(slabs.next_multiple_of(slabs_per_thread) * slab);
        (repeats, slabs.div_ceil(slabs_per_thread) * slab / 4)
    };
    builder.variable("WEIGHTED", op.weighted);
    builder.variable("WHOLE_VEC4S", whole_vec4s);
    builder.constant("REPEATS", repeats);
    builder.flag("HAS_INNER", inner > 1);
    builder.size("inner", inner);
    Ok(builder.dispatch_threads(threads)?.into())
}

/// Ends the shader for images with their channels first that gain rows. `y` is `[plane, row, column]`.
fn enlarge(
    capabilities: &Capabilities,
    mut builder: ShaderBuilder<'_>,
    x: &ShaderTensor,
    y: &ShaderTensor,
    column_taps: usize,
) -> Result<LaunchPlan> {
    let [planes, height, width] = y.extents();
    let planes_per_thread = 1
        << (LOADS_PER_ROW / column_taps)
            .clamp(1, planes.min(4))
            .ilog2();
    let strips = planes.div_ceil(planes_per_thread) * width.div_ceil(4);
    let full_devices = strips * height / (THREADS_PER_UNIT * capabilities.compute_units);
    let rows_per_thread = full_devices.clamp(1, MAX_ROWS_PER_THREAD);
    builder.load("x", x);
    builder.store_vec4("y", y);
    builder.constant("PLANES", planes_per_thread);
    builder.size("planes", planes);
    builder.size("rows_per_thread", rows_per_thread);
    let threads = strips * height.div_ceil(rows_per_thread);
    Ok(builder.dispatch_threads(threads)?.into())
}
