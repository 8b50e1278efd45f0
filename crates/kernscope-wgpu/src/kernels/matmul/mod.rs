//! Matrix products and convolutions: a portable kernel, and one for `f16` on matrix units.
//!
//! A call becomes a [`Problem`], which gives a shader its loaders. A [`Schedule`] says which size of which
//! [`Body`] multiplies them, and [`plan`] puts the two together.

mod body;
mod convolution;
mod padding;
mod phases;
mod problem;
pub(super) mod quantised;
mod schedule;
mod tiles;
mod widening;

pub(crate) use body::Body;
pub(crate) use convolution::direct;
use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};
use problem::Problem;
pub(crate) use schedule::Schedule;
use schedule::Scheduler;
pub(crate) use tiles::plan;

use crate::codegen::{Candidate, LaunchPlan, missing_arithmetic};
use crate::device::Capabilities;

pub(crate) fn tiled(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    best(capabilities, Body::Tiled, call).map(|best| best.plan)
}

pub(crate) fn cooperative(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    best(capabilities, Body::cooperative(capabilities, call)?, call).map(|best| best.plan)
}

pub(crate) fn tiled_candidates(capabilities: &Capabilities, call: &Call) -> Result<Vec<Candidate>> {
    candidates(capabilities, Body::Tiled, call)
}

pub(crate) fn cooperative_candidates(
    capabilities: &Capabilities,
    call: &Call,
) -> Result<Vec<Candidate>> {
    candidates(capabilities, Body::cooperative(capabilities, call)?, call)
}

fn best(capabilities: &Capabilities, body: Body, call: &Call) -> Result<Candidate> {
    if let Some(reason) = missing_arithmetic(capabilities, call.inputs()[0].dtype) {
        bail!(Unsupported, "{reason}");
    }
    let schedule = Scheduler::new(capabilities, body, &Problem::new(call)?).best()?;
    // Slices need one more binding, which the device may not have.
    let unsliced = |_| {
        candidate(
            capabilities,
            call,
            Schedule {
                slices: None,
                ..schedule
            },
        )
    };
    candidate(capabilities, call, schedule).or_else(unsliced)
}

/// What a tuner should try, starting with what would run without one.
fn candidates(capabilities: &Capabilities, body: Body, call: &Call) -> Result<Vec<Candidate>> {
    let best = best(capabilities, body, call)?;
    let schedules = Scheduler::new(capabilities, body, &Problem::new(call)?).promising();
    let others = schedules
        .into_iter()
        .filter_map(|schedule| candidate(capabilities, call, schedule).ok());
    let others: Vec<_> = others.filter(|other| other.name != best.name).collect();
    Ok([best].into_iter().chain(others).collect())
}

fn candidate(capabilities: &Capabilities, call: &Call, schedule: Schedule) -> Result<Candidate> {
    Ok(Candidate {
        name: schedule.to_string(),
        plan: plan(capabilities, call, schedule)?,
    })
}
