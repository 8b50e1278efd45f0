//! Matmuls of a few rows, as in decoding. Each weight is used once, so the time goes to waiting for weights, and
//! the aim is to have as many loads under way as the device can take.

mod matrix_units;
mod row;

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, Shape, bail};
pub(crate) use matrix_units::rows_on_matrix_units;

use crate::codegen::{
    CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, THREADS, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{bind_epilogue, broadcast, wrong_op};
use crate::kernels::matmul::PACKED_DOTS;
use crate::kernels::matmul::quantised::{self, PackedLoads};

/// Up to this many rows, a tile would be mostly empty.
const MAX_ROWS: usize = 8;
/// The threads that keep one compute unit's loads busy.
const THREADS_PER_UNIT: usize = 1024;
/// Memory moves in pieces of about this size, so neighbouring threads should share one.
const SECTOR_BYTES: usize = 32;
/// The sectors of a cache line.
const LINE_SECTORS: usize = 4;
/// The most steps, times rows, whose loads a thread starts together.
const MAX_UNROLLED: usize = 6;
/// Steps of four words of quantised weights take a quarter of the loads. With fewer such steps than this for each
/// compute unit, it gains more to spread the work over more threads.
const MIN_WIDE_STEPS_PER_UNIT: usize = 2 * THREADS_PER_UNIT;

/// The rows whose sums a workgroup holds at once. More would not fit WebGPU's least workgroup memory.
const MAX_SUMMED_ROWS: usize = 4;
/// From this many rows on, loading them takes more of the cache's time than loading packed weights does.
const MANY_ROWS: usize = 3;
/// With many rows, the fewest threads that share a vec4 of columns. Fewer would scatter a subgroup's weights too far.
const MIN_GROUP_SIZE_FOR_MANY_ROWS: usize = 32;

/// How the work is shared, which depends on how the right operand is stored.
struct WeightAccess {
    /// How much of K a thread takes at a time.
    step: usize,
    /// Whether neighbours in memory belong to the same column.
    by_column: bool,
    /// Whether neighbouring threads take neighbouring columns, and not neighbouring steps of K.
    groups_side_by_side: bool,
    /// The fewest threads that should share a vec4 of columns, so that neighbours read whole sectors.
    min_group_size: usize,
    /// The most such threads.
    max_group_size: usize,
    /// The threads that each compute unit should get.
    threads_per_unit: usize,
}

/// What the left operand is.
#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Floats,
    /// One row of floats, which each workgroup computes for itself.
    Computed,
    /// Words of four codes of this type. The weights are words too.
    Words(DType),
}

pub(crate) fn matrix_vector(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    Ok(matmul_shader(capabilities, call, Rows::Floats, load_rows)?.into())
}

/// A matmul of `i32` words, each of which is four codes. Those of the left operand have the type `codes`.
pub(super) fn on_words(
    capabilities: &Capabilities,
    call: &Call,
    codes: DType,
) -> Result<LaunchPlan> {
    Ok(matmul_shader(capabilities, call, Rows::Words(codes), load_rows)?.into())
}

fn load_rows(builder: &mut ShaderBuilder<'_>, left: &ShaderTensor) -> Result<()> {
    builder.load_vec4("a", left);
    Ok(())
}

/// A matmul of one row, which each workgroup first computes for itself by the prologue.
pub(crate) fn chained(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let prologue = call.op().prologue().ok_or_else(|| wrong_op(call))?;
    let (row_inputs, other_inputs) = call.inputs().split_at(prologue.inputs);
    let row_call = Call::new(prologue.op.clone(), row_inputs.to_vec())?;
    let row = Input::dense(&row_call.outputs()[0]);
    let matmul = Call::new(
        call.op().without_prologue(),
        [&[row], other_inputs].concat(),
    )?;
    // The prologue's inputs are numbered after the matmul's until the shader is complete, and then as in the call.
    let matmul_inputs = matmul.inputs().len();
    let mut shader = matmul_shader(capabilities, &matmul, Rows::Computed, |builder, left| {
        row::define(builder, &row_call, left, matmul_inputs)
    })?;
    for binding in &mut shader.bindings {
        if let CallBuffer::Input(at) = &mut binding.buffer {
            *at = if *at >= matmul_inputs {
                *at - matmul_inputs
            } else {
                // The matmul's input 0 is the row, which has no buffer.
                prologue.inputs + *at - 1
            };
        }
    }
    Ok(shader.into())
}

/// The shader for a matmul. `define_left` defines its `load_a`, with `row.wgsl` if the row is computed.
fn matmul_shader(
    capabilities: &Capabilities,
    call: &Call,
    rows: Rows,
    define_left: impl FnOnce(&mut ShaderBuilder<'_>, &ShaderTensor) -> Result<()>,
) -> Result<Shader> {
    let (Op::MatMul(_) | Op::QuantisedMatMul(_), [a, b, ..]) = (call.op().core(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let result = &call.outputs()[0].shape;
    let is_packed = matches!(call.op().core(), Op::QuantisedMatMul(_));
    let last = result.rank() - 1;
    // With one right operand for the whole batch, the batch is just more rows.
    let is_shared = is_packed || b.shape().iter().rev().skip(2).all(|&size| size == 1);
    let group_starts = [if is_shared { 0 } else { last - 1 }, last];
    let k = a.shape()[a.shape().rank() - 1];
    let n = result[last];
    let left = ShaderTensor::new(
        CallBuffer::Input(0),
        &broadcast(a, &result.with(last, k))?,
        &group_starts,
    );
    let [batches, m] = left.extents();
    let has_codes = matches!(rows, Rows::Words(_));
    if m > MAX_ROWS || k == 0 || !(has_codes || shader_type(a.dtype) == DType::F32) {
        bail!(
            Unsupported,
            "it takes up to {MAX_ROWS} rows of codes, or of floats of up to 32 bits"
        );
    }
    if is_shared {
        refuse_one_sequence(result)?;
    }

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("matrix_vector"));
    let weights = match *call.op().core() {
        Op::QuantisedMatMul(ops::QuantisedMatMul { bits, .. }) => {
            define_packed(&mut builder, capabilities, call, bits, m)?
        }
        _ if is_shared => define_dense(&mut builder, b, rows)?,
        _ => define_dense(
            &mut builder,
            &broadcast(b, &result.with(last - 1, k))?,
            rows,
        )?,
    };
    let vec4s = batches.saturating_mul(n.div_ceil(4));
    let steps = k.div_ceil(weights.step);
    let size_that_fills_device =
        (capabilities.compute_units * weights.threads_per_unit).div_ceil(vec4s);
    let group_size = size_that_fills_device
        .clamp(weights.min_group_size, weights.max_group_size)
        .min(steps)
        .next_power_of_two();
    builder.label("matrix-vector");
    builder.constant("ROWS", m);
    builder.constant("SUMMED_ROWS", m.min(MAX_SUMMED_ROWS));
    builder.constant("STEP", weights.step);
    builder.constant("GROUP_SIZE", group_size);
    let max_unroll = MAX_UNROLLED * 4 / weights.step / m;
    builder.constant(
        "UNROLL",
        even_unroll(steps.div_ceil(group_size), max_unroll),
    );
    builder.flag("BY_COLUMN", weights.by_column);
    builder.flag("GROUPS_SIDE_BY_SIDE", weights.groups_side_by_side);
    builder.flag("RAGGED_K", !k.is_multiple_of(weights.step));
    builder.size("vec4s", vec4s);
    builder.size("k", k);
    builder.size("n", n);
    builder.longest_loop(steps / group_size);
    builder.variable("COMPUTES_ROW", rows == Rows::Computed);
    builder.variable("CODES", has_codes);
    define_left(&mut builder, &left)?;
    let epilogue = bind_epilogue(call, |buffer, view| {
        Ok(ShaderTensor::new(buffer, view, &group_starts))
    })?;
    builder.epilogue(&epilogue)?;
    builder.dispatch(vec4s.div_ceil(THREADS / group_size))
}

/// The next run of one short sequence most likely has another length, and on tiles that compiles nothing.
fn refuse_one_sequence(result: &Shape) -> Result<()> {
    if matches!(result[..], [1, length, _] if length > 1) {
        bail!(
            Unsupported,
            "it leaves a sequence to the kernel that takes every length"
        );
    }
    Ok(())
}

/// How many steps to unroll, up to `most`, so that a thread's steps spread evenly over the fewest loop iterations.
fn even_unroll(steps: usize, most: usize) -> usize {
    let iterations = steps.div_ceil(most.max(1));
    steps.div_ceil(iterations)
}

/// Defines the loads of weights that are floats or words of codes.
fn define_dense(builder: &mut ShaderBuilder<'_>, b: &Input, rows: Rows) -> Result<WeightAccess> {
    let k_axis = b.shape().rank() - 2;
    let per_sector = SECTOR_BYTES / (4 * b.dtype.size());
    let by_row = ShaderTensor::new(CallBuffer::Input(1), b, &[k_axis, k_axis + 1]);
    let by_column = if let Rows::Words(codes) = rows {
        builder.flag("UNSIGNED_CODES", codes == DType::U8);
        builder.include(PACKED_DOTS);
        builder.include(wgsl!("words"));
        false
    } else {
        builder.include(wgsl!("plain"));
        by_row.is_dense_along(1)
    };
    if by_column {
        let order: Vec<_> = (0..k_axis).chain([k_axis + 1, k_axis]).collect();
        let transposed = Input::new(b.dtype, b.layout.permute(&order)?);
        builder.load_vec4(
            "b",
            &ShaderTensor::new(CallBuffer::Input(1), &transposed, &[k_axis, k_axis + 1]),
        );
    } else {
        builder.load_vec4("b", &by_row);
    }
    if by_column {
        return Ok(WeightAccess {
            step: 4,
            by_column,
            groups_side_by_side: false,
            min_group_size: 4 * per_sector,
            max_group_size: THREADS,
            threads_per_unit: THREADS_PER_UNIT,
        });
    }
    // The smaller the groups, the more neighbouring columns a workgroup reads, and a part of a cache line costs
    // nearly as much as all of it. So one workgroup for each compute unit is enough.
    let size_for_one_line = THREADS / (LINE_SECTORS * per_sector);
    let size_for_one_round = b.shape()[k_axis].div_ceil(4 * MAX_UNROLLED);
    Ok(WeightAccess {
        step: 4,
        by_column,
        groups_side_by_side: true,
        min_group_size: size_for_one_line.min(size_for_one_round),
        max_group_size: THREADS / 2,
        threads_per_unit: THREADS,
    })
}

/// Defines the loads of quantised weights.
fn define_packed(
    builder: &mut ShaderBuilder<'_>,
    capabilities: &Capabilities,
    call: &Call,
    bits: usize,
    rows: usize,
) -> Result<WeightAccess> {
    let weights = &call.inputs()[1];
    if !quantised::has_whole_words(weights) {
        bail!(Unsupported, "it takes blocks of whole words");
    }
    let shape = weights.shape();
    let wide_steps = shape[0].div_ceil(4) * (shape[1] * shape[2] / 16);
    let fills_device = wide_steps >= capabilities.compute_units * MIN_WIDE_STEPS_PER_UNIT;
    let has_many_rows = rows >= MANY_ROWS;
    let words = if (fills_device || has_many_rows) && quantised::has_whole_vec4s(weights) {
        4
    } else {
        1
    };
    builder.include(wgsl!("packed"));
    quantised::define(
        builder,
        call,
        PackedLoads {
            words,
            native_half: false,
        },
    )?;
    if has_many_rows {
        // Threads that take the same step of K load the same values of the rows.
        return Ok(WeightAccess {
            step: words * 32 / bits,
            by_column: true,
            groups_side_by_side: true,
            min_group_size: MIN_GROUP_SIZE_FOR_MANY_ROWS,
            max_group_size: THREADS,
            // Nearly a workgroup for each unit is enough, since more would only add to the final sums.
            threads_per_unit: THREADS - THREADS / 8,
        });
    }
    Ok(WeightAccess {
        step: words * 32 / bits,
        by_column: true,
        groups_side_by_side: false,
        min_group_size: SECTOR_BYTES / (4 * words),
        max_group_size: THREADS,
        threads_per_unit: THREADS_PER_UNIT,
    })
}
