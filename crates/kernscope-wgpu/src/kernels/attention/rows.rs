//! Attention with a workgroup for each query: for decoding, and for heads that are too large for any tile.
//!
//! If that leaves the device idle, the keys are divided into parts, and a second dispatch merges their results.

use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::problem::AttentionProblem;
use crate::codegen::{LaunchPlan, THREADS, wgsl};
use crate::device::Capabilities;

/// The size of `Partial` in `partials.wgsl`.
const PARTIAL_BYTES: usize = 32;
/// The most threads that share a value. A longer value takes several workgroups.
const MAX_THREADS_X: usize = 64;
/// The most vec4s of a key whose loads a thread starts together, as a power of two.
const MAX_UNROLL_LOG2: u32 = 4;

pub(crate) fn attention_by_rows(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let problem = AttentionProblem::new(capabilities, call)?;
    let rows = problem.batches.saturating_mul(problem.queries);
    let head_vec4s = problem.head_size.div_ceil(4);
    let value_vec4s = problem.value_size.div_ceil(4);
    let threads_x = value_vec4s.next_power_of_two().min(MAX_THREADS_X);
    let workgroups_per_part = rows.saturating_mul(value_vec4s.div_ceil(threads_x));

    // In a step, each thread scores one key. Merging the parts of a row takes about as long as a step.
    let steps = problem.keys.div_ceil(THREADS);
    let wanted_parts = if steps > 2 {
        capabilities.compute_units.div_ceil(workgroups_per_part)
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
        builder.size("parts", parts);
        Ok(builder)
    };

    let mut builder = start_shader(wgsl!("rows"))?;
    if let Some(partials) = partials {
        builder.bind_writable("parts", partials, "Partial", partial_bytes);
    }
    problem.define_operand_scales(&mut builder)?;
    problem.define_epilogue(&mut builder)?;
    builder.label("attention by rows");
    builder.constant("THREADS_X", threads_x);
    // A power of two that divides the vec4s of a key.
    builder.constant(
        "UNROLL",
        1 << head_vec4s.trailing_zeros().min(MAX_UNROLL_LOG2),
    );
    builder.variable("IN_PARTS", partials.is_some());
    builder.longest_loop(steps_per_part.saturating_mul(head_vec4s + 2 * threads_x));
    let workgroups = workgroups_per_part.saturating_mul(parts);
    plan.shaders.push(builder.dispatch(workgroups)?);

    if let Some(partials) = partials {
        let mut merge = start_shader(wgsl!("merge"))?;
        merge.bind_readable("parts", partials, "Partial", partial_bytes);
        problem.define_epilogue(&mut merge)?;
        plan.shaders
            .push(merge.dispatch_threads(rows * value_vec4s)?);
    }
    Ok(plan)
}
