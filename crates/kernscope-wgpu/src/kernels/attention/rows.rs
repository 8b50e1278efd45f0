//! Attention with a workgroup for a few queries: for decoding, and for heads that are too large for any tile.
//!
//! Queries that share their keys, as grouped heads do, share a workgroup, which reads each key once for them all. If
//! that leaves the device idle, the keys are divided into parts, and a second dispatch merges their results.

use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::problem::AttentionProblem;
use crate::codegen::{LaunchPlan, THREADS, wgsl};
use crate::device::Capabilities;

/// The size of `Partial` in `partials.wgsl`.
const PARTIAL_BYTES: usize = 32;
/// The most queries of a workgroup. Their scores for a key are one vec4.
const MAX_ROWS: usize = 4;
/// The most elements of keys, and as many of values, that a workgroup holds in registers during a step.
const MAX_STEP_ELEMENTS: usize = 64 * THREADS;
/// The vec4s of a key that its threads load at once, as in `rows.wgsl`.
const KEY_LANES: usize = 8;
/// The most vec4s of a key whose loads a thread starts together.
const MAX_UNROLL: usize = 4;
/// The most threads that share a value. A longer value takes several workgroups.
const MAX_GROUP_SIZE: usize = 64;
/// A dispatch that merges parts takes about as long as half this many steps, and a cache is on average half full.
const MAX_UNDIVIDED_STEPS: usize = 6;
/// The workgroups that keep one compute unit's loads busy.
const WORKGROUPS_PER_UNIT: usize = 2;

pub(crate) fn attention_by_rows(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let problem = AttentionProblem::new(capabilities, call)?;
    let rows = problem.batches.saturating_mul(problem.queries);
    let shared_rows = problem.batches_per_key()? * problem.queries;
    let row_slots = row_slots(capabilities, &problem, rows);
    // There is a thread for each score.
    let step_keys = THREADS / row_slots;
    let blocks_per_key = shared_rows.div_ceil(row_slots);
    let blocks = rows / shared_rows * blocks_per_key;

    let value_vec4s = problem.value_size.div_ceil(4);
    // Each thread group takes at least one key of a step.
    let group_size = value_vec4s
        .next_power_of_two()
        .clamp(row_slots, MAX_GROUP_SIZE);
    let strips = value_vec4s.div_ceil(group_size);
    let workgroups_per_part = blocks.saturating_mul(strips);

    let steps = problem.keys.div_ceil(step_keys);
    let wanted_parts = if steps > MAX_UNDIVIDED_STEPS {
        (WORKGROUPS_PER_UNIT * capabilities.compute_units).div_ceil(workgroups_per_part)
    } else {
        1
    };
    let steps_per_part = steps.div_ceil(wanted_parts).max(1);
    let parts = steps.div_ceil(steps_per_part).max(1);

    let mut plan = LaunchPlan::default();
    let partial_bytes = rows.saturating_mul(value_vec4s * parts * PARTIAL_BYTES);
    let partials = (parts > 1).then(|| plan.add_scratch(partial_bytes));
    let start_shader = |file| -> Result<_> {
        let mut builder = problem.builder(file, false)?;
        builder.include(wgsl!("partials"));
        builder.constant("GROUP_SIZE", group_size);
        builder.size("parts", parts);
        Ok(builder)
    };

    let mut builder = start_shader(wgsl!("rows"))?;
    if let Some(partials) = partials {
        builder.bind_writable("parts", partials, "Partial", partial_bytes);
    }
    problem.define_operand_scales(&mut builder)?;
    problem.define_epilogue(&mut builder)?;
    let vec4s_per_lane = problem.head_size.div_ceil(4 * KEY_LANES);
    builder.label("attention by rows");
    builder.constant("ROWS", shared_rows.div_ceil(blocks_per_key));
    builder.constant("STEP_KEYS", step_keys);
    builder.constant("UNROLL", vec4s_per_lane.clamp(1, MAX_UNROLL));
    builder.variable("IN_PARTS", partials.is_some());
    builder.size("shared_rows", shared_rows);
    builder.longest_loop(steps_per_part.saturating_mul(vec4s_per_lane + 2 * KEY_LANES));
    let workgroups = workgroups_per_part.saturating_mul(parts);
    plan.shaders.push(builder.dispatch(workgroups)?);

    if let Some(partials) = partials {
        let mut merge = start_shader(wgsl!("merge"))?;
        merge.bind_readable("parts", partials, "Partial", partial_bytes);
        problem.define_epilogue(&mut merge)?;
        plan.shaders.push(merge.dispatch(rows * strips)?);
    }
    Ok(plan)
}

/// The most queries that share a workgroup.
///
/// On a short cache the time goes to one step after another, and not to reading keys. So if the device has room, each
/// workgroup takes fewer queries, and more keys in a step.
fn row_slots(capabilities: &Capabilities, problem: &AttentionProblem<'_>, rows: usize) -> usize {
    let is_short = problem.keys <= MAX_UNDIVIDED_STEPS * THREADS / MAX_ROWS;
    if !is_short {
        return MAX_ROWS;
    }
    let longest = problem.head_size.max(problem.value_size);
    let slots = longest.saturating_mul(THREADS).div_ceil(MAX_STEP_ELEMENTS);
    let slots_that_fill_device = rows.div_ceil(capabilities.compute_units.max(1));
    let slots = slots.max(slots_that_fill_device);
    slots.clamp(1, MAX_ROWS).next_power_of_two()
}
