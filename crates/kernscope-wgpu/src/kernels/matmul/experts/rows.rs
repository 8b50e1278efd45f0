//! Experts that have few rows each, as in decoding.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::ExpertProblem;
use crate::codegen::{LaunchPlan, ShaderBuilder, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::matmul::quantised::{self, PackedLoads};
use crate::kernels::rows::ThreadGroups;

/// Each row reads its expert's weights anew. With more rows than this for each expert, tiles cost less.
const MAX_ROWS_PER_EXPERT: usize = 4;
/// A thread takes at least this many steps where there are enough, since adding up a group's sums takes time too.
const MIN_STEPS_PER_THREAD: usize = 4;
/// Fewer threads than this would not read whole lines of the cache.
const MIN_GROUP_SIZE: usize = 8;

pub(crate) fn expert_rows(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let problem = ExpertProblem::new(call)?;
    if problem.rows > MAX_ROWS_PER_EXPERT * problem.experts {
        bail!(
            Unsupported,
            "it takes up to {MAX_ROWS_PER_EXPERT} rows for each expert"
        );
    }
    let fills_words = problem.op.bits.is_some_and(usize::is_power_of_two);
    let has_wide_loads = fills_words && quantised::has_whole_vec4s(&call.inputs()[1]);
    let words = if has_wide_loads { 4 } else { 1 };
    let step = problem
        .op
        .bits
        .map_or(4, |bits| words * 32 / quantised::loaded_bits(bits));
    let steps = problem.k.div_ceil(step);
    let group_size = (steps / MIN_STEPS_PER_THREAD)
        .next_power_of_two()
        .clamp(MIN_GROUP_SIZE, THREADS);

    let left = problem.left();
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("rows"));
    builder.label("expert rows");
    builder.variable("PACKED", problem.op.bits.is_some());
    builder.variable("RAGGED_K", !problem.k.is_multiple_of(step));
    builder.constant("STEP", step);
    builder.load_vec4("a", &left);
    problem.define_choices(&mut builder);
    let loads = PackedLoads {
        words,
        native_half: false,
    };
    problem.define_weights_and_result(&mut builder, loads)?;
    let groups = ThreadGroups {
        rows: problem.rows.saturating_mul(problem.n.div_ceil(4)),
        length: problem.k,
        passes: 1,
        combiners: &["add_sums"],
        shuffle_width: capabilities.shuffle_width(),
    };
    Ok(groups
        .dispatch_groups_of(group_size, builder, &left)?
        .into())
}
