//! Recurrent layers.
//!
//! Every unit needs the whole state of the step before, and WGSL lets workgroups wait for one another only between
//! dispatches. So either one workgroup runs a sequence alone, or each step is dispatched on the whole device.

mod layer;

use kernscope_graph::{Expr, Function, Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType, bail};
use layer::{MAX_GROUP_SIZE, MAX_ROWS, RecurrenceCall, SumShares};

use super::{map, matmul};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderTensor, THREADS, wgsl};
use crate::device::Capabilities;

/// A compute unit reads about this many bytes of weights in the time that a dispatch takes.
const BYTES_PER_DISPATCH: usize = 256 << 10;
/// One dispatch of a looping workgroup makes about this many loop iterations, so that no driver ends it early.
const ITERATIONS_PER_DISPATCH: usize = 1 << 15;
/// The most threads of a looping workgroup.
const MAX_LOOPING_THREADS: usize = 1024;
/// The workgroup memory that each of those may need: for its partial sums, and as its share of the states.
const BYTES_PER_THREAD: usize = 48;
/// The most sets of [`MAX_ROWS`] sequences in a workgroup that takes one step.
const MAX_TILES: usize = 4;
/// From this many multiplications in a step for each compute unit, a matmul's tiles make up for its dispatch.
const MIN_MATMUL_WORK_PER_UNIT: usize = 1 << 18;
/// Up to this many sequences, a tile would be mostly empty.
const MAX_BATCH_WITHOUT_TILES: usize = 8;

/// A workgroup for each sequence and direction, which loops over the steps.
pub(crate) fn looped_recurrence(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let layer = RecurrenceCall::new(capabilities, call)?;
    let workgroups = layer.batch * layer.directions;
    let weight_bytes = call.inputs()[1].ty().bytes() / layer.directions;
    let waves = workgroups.div_ceil(capabilities.compute_units);
    if waves.saturating_mul(weight_bytes) > layer.rounds_per_step() * BYTES_PER_DISPATCH {
        bail!(
            Unsupported,
            "it would take longer over the weights than a dispatch does"
        );
    }
    if layer.op.quantised && layer.batch > 1 {
        bail!(Unsupported, "quantised sequences share their range");
    }

    let limits = &capabilities.limits;
    let device_limit = limits
        .max_compute_invocations_per_workgroup
        .min(limits.max_compute_workgroup_size_x) as usize;
    let memory_limit = limits.max_compute_workgroup_storage_size as usize / BYTES_PER_THREAD;
    let max_threads = power_of_two_within(device_limit.min(memory_limit).min(MAX_LOOPING_THREADS));
    let max_hidden = (4 * layer.vec4s).next_power_of_two();
    let group_size = layer.group_size(max_threads / max_hidden);
    let shares = SumShares {
        workgroup_size: max_threads.min(group_size * max_hidden),
        group_size,
        rows: 1,
    };
    let passes = layer.hidden.div_ceil(shares.workgroup_size / group_size);
    let iterations_per_round = passes * layer.iterations(&shares);
    let rounds_per_dispatch = (ITERATIONS_PER_DISPATCH / iterations_per_round).max(1);

    let mut builder = layer.builder_with_products(wgsl!("looped"), &shares)?;
    builder.constant("SLOTS", layer.slots());
    builder.constant("MAX_HIDDEN", max_hidden);
    builder.size("rounds", layer.rounds());
    builder.size("rounds_per_dispatch", rounds_per_dispatch);
    builder.longest_loop(rounds_per_dispatch * iterations_per_round);
    let dispatches = layer.rounds().div_ceil(rounds_per_dispatch);
    layer.repeat(LaunchPlan::default(), builder, workgroups, dispatches)
}

/// A dispatch for each round, which advances all sequences in both directions.
pub(crate) fn stepped_recurrence(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let layer = RecurrenceCall::new(capabilities, call)?;
    let units = layer.directions * layer.hidden;
    let device_threads = capabilities.compute_units * 4 * THREADS;
    // Rows spare loads, but make each thread's work longer, so they start once the device is full.
    let rows_that_fill = units * layer.batch * MAX_GROUP_SIZE / device_threads;
    let rows = power_of_two_within(rows_that_fill.min(MAX_ROWS).min(layer.batch));
    let all_tiles = layer.batch.div_ceil(rows);
    let shares = SumShares {
        workgroup_size: THREADS,
        group_size: layer.group_size(device_threads / (units * all_tiles)),
        rows,
    };
    let tiles = power_of_two_within(all_tiles.min(MAX_TILES));
    let across = layer.hidden.div_ceil(THREADS / shares.group_size / tiles);
    let workgroups = across * layer.directions * all_tiles.div_ceil(tiles);

    let mut builder = layer.builder_with_products(wgsl!("stepped"), &shares)?;
    builder.constant("TILES", tiles);
    builder.longest_loop(layer.iterations(&shares));
    layer.repeat(LaunchPlan::default(), builder, workgroups, layer.rounds())
}

/// A matmul and a dispatch of the cells for each round. The matmul takes the state in the type of the weights.
pub(crate) fn matmul_recurrence(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let layer = RecurrenceCall::new(capabilities, call)?;
    let weights = &call.inputs()[1];
    let work = weights.shape().elements().saturating_mul(layer.batch);
    let is_large = layer.batch > MAX_BATCH_WITHOUT_TILES
        && work >= MIN_MATMUL_WORK_PER_UNIT * capabilities.compute_units;
    if !is_large || layer.op.quantised {
        bail!(Unsupported, "it takes large batches of wide, float layers");
    }

    let shape = [layer.batch, layer.directions, layer.hidden];
    let operand = Input::dense(&TensorType::new(weights.dtype, shape));
    let product = product_call(&operand, weights)?;
    let products = Input::dense(&product.outputs()[0]);
    let mut round = matmul_plan(capabilities, &product)?;
    let operand_buffer = round.add_scratch(operand.ty().bytes());
    let products_buffer = round.add_scratch(products.ty().bytes());
    round.redirect(CallBuffer::Input(0), operand_buffer);
    round.redirect(CallBuffer::Output(0), products_buffer);

    let mut builder = layer.builder(wgsl!("after_matmul"))?;
    builder.constant("GROUP_SIZE", 1);
    builder.constant("ROWS", 1);
    builder.load(
        "products",
        &ShaderTensor::new(products_buffer, &products, &[1, 2]),
    );
    builder.store(
        "operand",
        &ShaderTensor::new(operand_buffer, &operand, &[1, 2]),
    );
    let workgroups = operand.shape().elements().div_ceil(THREADS);
    let mut plan = layer.repeat(round, builder, workgroups, layer.rounds())?;

    let initial = &call.inputs()[2];
    let initial_h = Input::new(initial.dtype, initial.layout.slice(0, 0, 1, 1)?);
    let narrow = Expr::unary(Function::Cast(weights.dtype));
    let mut first_operand =
        map::map_into_view(capabilities, &narrow, &[initial_h], &operand, |y| y)?;
    first_operand.redirect(CallBuffer::Input(0), CallBuffer::Input(2));
    first_operand.redirect(CallBuffer::Output(0), operand_buffer);
    plan.shaders.splice(..0, first_operand.shaders);
    Ok(plan)
}

/// The states `[batch, directions, hidden]` times the weights, as `f32[directions, batch, gates × hidden]`.
fn product_call(states: &Input, weights: &Input) -> Result<Call> {
    let inputs = vec![
        Input::new(states.dtype, states.layout.permute(&[1, 0, 2])?),
        Input::new(weights.dtype, weights.layout.permute(&[0, 2, 1])?),
    ];
    let matmul = Op::from(ops::MatMul);
    let widening = matmul.with_epilogue(Expr::unary(Function::Cast(DType::F32)));
    Call::new(widening.unwrap_or(matmul), inputs)
}

fn matmul_plan(capabilities: &Capabilities, product: &Call) -> Result<LaunchPlan> {
    if !capabilities.switches.is_off("cooperative")
        && let Ok(plan) = matmul::cooperative(capabilities, product)
    {
        return Ok(plan);
    }
    matmul::tiled(capabilities, product)
}

/// The greatest power of two up to `limit`, or 1.
fn power_of_two_within(limit: usize) -> usize {
    1 << limit.max(1).ilog2()
}
