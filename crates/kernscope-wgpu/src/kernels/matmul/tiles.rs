//! Turns a problem and a schedule into shaders.

use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::padding::{self, Detour};
use super::problem::{Form, Problem, Sizes};
use super::schedule::Schedule;
use super::widening;
use crate::codegen::{LaunchPlan, ShaderBuilder, ShaderTensor, shader_type, wgsl};
use crate::device::Capabilities;

pub(crate) fn plan(
    capabilities: &Capabilities,
    call: &Call,
    schedule: Schedule,
) -> Result<LaunchPlan> {
    let problem = || Problem::new(call).map(Problem::along_memory);
    let mut padded = problem()?;
    let mut copies = LaunchPlan::default();
    // A copy may be past a limit of the device that its original is not.
    padding::pad(capabilities, &mut padded, &mut copies)
        .and_then(|detour| {
            widening::widen(capabilities, &mut padded, &mut copies)?;
            multiply(capabilities, &padded, schedule, detour, copies)
        })
        .or_else(|_| {
            multiply(
                capabilities,
                &problem()?,
                schedule,
                None,
                LaunchPlan::default(),
            )
        })
}

/// Appends the product to a launch plan.
fn multiply(
    capabilities: &Capabilities,
    problem: &Problem<'_>,
    schedule: Schedule,
    detour: Option<Detour>,
    mut plan: LaunchPlan,
) -> Result<LaunchPlan> {
    let target = detour.as_ref().map(|detour| &detour.target);
    let mut source = tiles(capabilities, problem, schedule, target)?;
    let Sizes { batches, m, n, k } = problem.sizes();
    let mut adding = None;
    if schedule.slices.is_some() {
        let slices = schedule.split(k)[0];
        let quads = batches.saturating_mul(m * n.div_ceil(4));
        let bytes =
            quads.saturating_mul(slices * 4 * shader_type(problem.call.inputs()[0].dtype).size());
        let buffer = plan.add_scratch(bytes);
        let mut second = ShaderBuilder::new(capabilities, wgsl!("slices"));
        for (source, writes) in [(&mut source, true), (&mut second, false)] {
            source.bind("partial_sums", buffer, writes, "vec4<Sum>", bytes);
            source.size("slices", slices);
        }
        problem.define_into(&mut second, false, target)?;
        adding = Some(second.dispatch_threads(quads)?);
    }
    plan.shaders
        .push(source.dispatch(schedule.workgroups(problem.sizes()))?);
    plan.shaders.extend(adding);
    plan.shaders.extend(detour.map(|detour| detour.trimming));
    Ok(plan)
}

fn tiles<'a>(
    capabilities: &'a Capabilities,
    problem: &Problem<'_>,
    schedule: Schedule,
    target: Option<&ShaderTensor>,
) -> Result<ShaderBuilder<'a>> {
    let terms = problem.sizes().k;
    let depth = schedule.variant.tile.depth;
    let slice_terms = schedule.split(terms)[1];
    let transposed = problem.transposed();
    let mut source = schedule.body.source(capabilities, &schedule.variant);
    source.include(wgsl!("tiles"));
    source.variable("SLICED", schedule.slices.is_some());
    source.variable("B_BY_COLUMN", matches!(problem.form, Form::Columns));
    let is_ragged = !terms.is_multiple_of(depth);
    source.flag("RAGGED_DEPTH", is_ragged);
    // With a branch after the staging, even one that is never taken, a product in registers measures up to 15%
    // faster. One on matrix units measures slower.
    source.flag("CHECKS_DEPTH", is_ragged || !schedule.body.is_half());
    source.flag("A_TRANSPOSED", transposed[0]);
    source.flag("B_TRANSPOSED", transposed[1]);
    source.size("slice_terms", slice_terms);
    source.iterations(slice_terms / depth);
    problem.define_into(&mut source, schedule.body.is_half(), target)?;
    Ok(source)
}
