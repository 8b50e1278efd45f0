//! Matmuls, and convolutions as implicit matmuls: a tiled kernel for any device, one for `f16` on matrix units,
//! and one without tiles for convolutions with few filters and for whatever those two leave.
//!
//! A call becomes a [`MatmulProblem`], which gives a shader its loads and its epilogue. A [`Schedule`] says which
//! [`MainLoop`] multiplies the operands, with what size of tile, and whether K is split. [`plan`] puts the two
//! together.

mod convolution;
mod direct;
mod experts;
mod launch;
mod padding;
mod phases;
mod problem;
pub(super) mod quantised;
mod schedule;
mod unpacking;
mod variants;
mod widening;

pub(crate) use direct::{direct, untiled};
pub(crate) use experts::{cooperative_experts, expert_rows, tiled_experts};
use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};
pub(crate) use launch::plan;
use problem::MatmulProblem;
pub(crate) use schedule::Schedule;
use schedule::Scheduler;
pub(crate) use variants::{MAX_EXACT_PRODUCTS, MainLoop};

use crate::codegen::{Candidate, LaunchPlan, WgslFile, missing_arithmetic, wgsl};
use crate::device::Capabilities;

pub(super) const PACKED_DOTS: WgslFile = wgsl!("packed_dots");

pub(crate) fn tiled(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    Ok(best(capabilities, MainLoop::Tiled, call)?.plan)
}

pub(crate) fn cooperative(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let main_loop = MainLoop::cooperative(capabilities, call.inputs()[0].dtype)?;
    Ok(best(capabilities, main_loop, call)?.plan)
}

pub(crate) fn tiled_candidates(capabilities: &Capabilities, call: &Call) -> Result<Vec<Candidate>> {
    candidates(capabilities, MainLoop::Tiled, call)
}

pub(crate) fn cooperative_candidates(
    capabilities: &Capabilities,
    call: &Call,
) -> Result<Vec<Candidate>> {
    let main_loop = MainLoop::cooperative(capabilities, call.inputs()[0].dtype)?;
    candidates(capabilities, main_loop, call)
}

/// The schedule that the estimate chooses.
pub(super) fn best(
    capabilities: &Capabilities,
    main_loop: MainLoop,
    call: &Call,
) -> Result<Candidate> {
    if let Some(reason) = missing_arithmetic(capabilities, call.inputs()[0].dtype) {
        bail!(Unsupported, "{reason}");
    }
    let problem = MatmulProblem::new(call)?;
    let schedule = Scheduler::new(capabilities, main_loop, &problem).best()?;
    // Split-K needs one more binding, which the device may not have.
    let unsplit = Schedule {
        split_k: None,
        ..schedule
    };
    candidate(capabilities, call, schedule).or_else(|_| candidate(capabilities, call, unsplit))
}

/// What a tuner should try, starting with what would run without one.
fn candidates(
    capabilities: &Capabilities,
    main_loop: MainLoop,
    call: &Call,
) -> Result<Vec<Candidate>> {
    let mut candidates = vec![best(capabilities, main_loop, call)?];
    let problem = MatmulProblem::new(call)?;
    for schedule in Scheduler::new(capabilities, main_loop, &problem).promising() {
        if let Ok(other) = candidate(capabilities, call, schedule)
            && other.name != candidates[0].name
        {
            candidates.push(other);
        }
    }
    Ok(candidates)
}

fn candidate(capabilities: &Capabilities, call: &Call, schedule: Schedule) -> Result<Candidate> {
    Ok(Candidate {
        name: schedule.to_string(),
        plan: plan(capabilities, call, schedule)?,
    })
}
