//! Turns a problem and a schedule into a launch plan.

use kernscope_graph::Op;
use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::problem::{MatmulProblem, MatmulSizes, OperandForm};
use super::schedule::Schedule;
use super::{padding, unpacking, widening};
use crate::codegen::{LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::Capabilities;

pub(crate) fn plan(
    capabilities: &Capabilities,
    call: &Call,
    schedule: Schedule,
) -> Result<LaunchPlan> {
    let problem = MatmulProblem::new(call)?.along_memory();
    if let Ok(plan) = with_aligned_copies(capabilities, problem.clone(), schedule) {
        return Ok(plan);
    }
    // A copy may be past a limit of the device that its original is not.
    let mut plan = LaunchPlan::default();
    multiply(capabilities, &problem, schedule, None, &mut plan)?;
    Ok(plan)
}

/// A plan that takes operands and results through aligned scratch buffers, where that is worth its time.
fn with_aligned_copies(
    capabilities: &Capabilities,
    mut problem: MatmulProblem<'_>,
    schedule: Schedule,
) -> Result<LaunchPlan> {
    let mut plan = LaunchPlan::default();
    unpacking::unpack(capabilities, &mut problem, schedule.main_loop, &mut plan)?;
    let padded_output = padding::pad(capabilities, &mut problem, &mut plan)?;
    widening::widen(capabilities, &mut problem, &mut plan)?;
    let target = padded_output.as_ref().map(|output| &output.target);
    multiply(capabilities, &problem, schedule, target, &mut plan)?;
    if let Some(output) = padded_output {
        plan.shaders.push(output.trimming);
    }
    Ok(plan)
}

/// Appends the matmul itself to a plan. Its results go to `target`, if there is one, and otherwise to the output.
fn multiply(
    capabilities: &Capabilities,
    problem: &MatmulProblem<'_>,
    schedule: Schedule,
    target: Option<&ShaderTensor>,
    plan: &mut LaunchPlan,
) -> Result<()> {
    let mut builder = main_shader(capabilities, problem, schedule, target)?;
    let workgroups = schedule.workgroups(problem.sizes());
    if schedule.split_k.is_none() {
        plan.shaders.push(builder.dispatch(workgroups)?);
        return Ok(());
    }

    let MatmulSizes { batches, m, n, k } = problem.sizes();
    let splits = schedule.splits(k);
    let vec4s = batches.saturating_mul(m * n.div_ceil(4));
    let bytes = vec4s.saturating_mul(splits * 4 * shader_type(problem.dtype()).size());
    let partial_sums = plan.add_scratch(bytes);
    builder.bind_writable("partial_sums", partial_sums, "vec4<Sum>", bytes);
    builder.size("splits", splits);
    plan.shaders.push(builder.dispatch(workgroups)?);

    let mut adder = ShaderBuilder::new(capabilities, wgsl!("split_k"));
    // Profiles call it by the name that turns split-K off.
    adder.label("slices");
    adder.bind_readable("partial_sums", partial_sums, "vec4<Sum>", bytes);
    adder.size("splits", splits);
    problem.define(&mut adder, false, target)?;
    plan.shaders.push(adder.dispatch_threads(vec4s)?);
    Ok(())
}

/// How many vec4s of the right operand a thread gets from one load: as many of a word's as divide its share of a tile.
fn vec4s_per_load(problem: &MatmulProblem<'_>, schedule: Schedule) -> usize {
    let OperandForm::PackedWords { per_word } = problem.form else {
        return 1;
    };
    let tile = schedule.variant.tile;
    let share = tile.n * tile.k / 4 / schedule.main_loop.threads(&schedule.variant);
    (per_word / 4).min(1 << share.trailing_zeros())
}

fn main_shader<'a>(
    capabilities: &'a Capabilities,
    problem: &MatmulProblem<'_>,
    schedule: Schedule,
    target: Option<&ShaderTensor>,
) -> Result<ShaderBuilder<'a>> {
    let mut builder = tile_shader(capabilities, problem, schedule)?;
    let main_loop = schedule.main_loop;
    let native_half = main_loop.is_cooperative() && main_loop.codes().is_none();
    problem.define(&mut builder, native_half, target)?;
    Ok(builder)
}

/// The main loop and its tiles, without the loads and stores of the problem's tensors.
pub(super) fn tile_shader<'a>(
    capabilities: &'a Capabilities,
    problem: &MatmulProblem<'_>,
    schedule: Schedule,
) -> Result<ShaderBuilder<'a>> {
    let k = problem.sizes().k;
    let tile_k = schedule.variant.tile.k;
    let split_length = schedule.split_length(k);
    let is_ragged = !k.is_multiple_of(tile_k);
    let is_cooperative = schedule.main_loop.is_cooperative();

    if split_length > schedule.main_loop.max_split_length() {
        bail!(Unsupported, "so long a sum would not be exact");
    }

    let mut builder = schedule.main_loop.builder(capabilities, &schedule.variant);
    builder.include(wgsl!("tiles"));
    builder.variable("SPLIT_K", schedule.split_k.is_some());
    builder.variable("ROUTED", matches!(problem.call.op(), Op::ExpertMatMul(_)));
    let is_packed = matches!(problem.form, OperandForm::PackedWords { .. });
    let is_by_column = is_packed || matches!(problem.form, OperandForm::Columns);
    builder.variable("B_PACKED", is_packed);
    builder.variable("B_BY_COLUMN", is_by_column);
    builder.variable("B_RUN", vec4s_per_load(problem, schedule));
    builder.flag("RAGGED_K", is_ragged);
    // With a branch after the staging, even one that is never taken, a matmul in registers measures up to 15%
    // faster. One on matrix units measures slower.
    builder.flag("CHECKS_K", is_ragged || !is_cooperative);
    builder.flag("A_TRANSPOSED", problem.a_is_transposed());
    builder.flag("B_TRANSPOSED", problem.b_is_transposed());
    builder.size("split_length", split_length);
    builder.longest_loop(split_length / tile_k);
    Ok(builder)
}
