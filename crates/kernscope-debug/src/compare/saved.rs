//! The comparison with tensors that another runtime saved.
//!
//! That runtime cannot be run on our inputs, so our nodes run on its: wherever a tensor was saved, the walk
//! goes on from the saved one. Between two saved tensors errors add up in ways that depend on the model. A
//! *twin* of the run, whose every node gets nudged inputs, measures how far rounding can take it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::Value;
use kernscope_tensor::{HostTensor, Result, ensure};
use parking_lot::Mutex;

use super::distance::{self, distance};
use super::rounding::{self, Nudge};
use crate::case::unless_refused;
use crate::text::{listed, quoted};
use crate::walk::{Held, Node, Observer, Ran, Setting, survey_host, walk};
use crate::{Case, Diagnosis, Finding, FindingKind, StepSummary};

/// A result may be this many times as far from the saved one as from its twin.
const MARGIN: f64 = 2.0;
/// With a tolerance this wide, a comparison says nothing.
const VAGUE: f64 = 0.25;

type Saved = HashMap<String, HostTensor>;

pub(super) fn compare(
    case: &Case<'_>,
    saved: &[(String, HostTensor)],
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let mut saved: Saved = saved.iter().cloned().collect();
    for (name, input) in case.names.iter().zip(&case.inputs) {
        if let (Some(theirs), Value::Tensor(ours)) = (saved.remove(name), input) {
            let is_same = distance(&ours.to_host()?, &theirs.cast(ours.dtype())?) == 0.0;
            ensure!(
                is_same,
                "the saved tensors were computed from another value of the input {}",
                quoted(name)
            );
        }
    }
    let forced = follow(case, &saved, true)?;
    let judged: HashSet<_> = forced.iter().map(|reading| &reading.tensor).collect();
    let mut strays: Vec<_> = saved.keys().filter(|name| !judged.contains(name)).collect();
    strays.sort();
    let outputs = listed(&case.model.output_names());
    ensure!(
        !saved.is_empty(),
        "no result is among the saved tensors; the model's outputs are {outputs}"
    );
    ensure!(
        !forced.is_empty(),
        "no node makes the saved {}; the model's outputs are {outputs}",
        listed(&strays)
    );
    if !strays.is_empty() {
        diagnosis.notes.push(format!(
            "Not compared, since no node of the main graph makes them: {}.",
            listed(&strays)
        ));
    }
    let vague: Vec<_> = forced
        .iter()
        .filter(|reading| reading.tolerance >= VAGUE)
        .map(|it| &it.tensor)
        .collect();
    if !vague.is_empty() {
        diagnosis.notes.push(format!(
            "Not judged, since random numbers or rounding alone change them too much: {}. Save more of the tensors before them.",
            listed(&vague)
        ));
    }
    diagnosis.findings = forced
        .iter()
        .filter(|reading| reading.error > reading.tolerance)
        .map(Reading::finding)
        .collect();

    let free = unless_refused(follow(case, &saved, false))?.unwrap_or_default();
    let free: HashMap<_, _> = free
        .iter()
        .map(|reading| (&reading.tensor, reading))
        .collect();
    if diagnosis.findings.is_empty() {
        for (name, actual) in case.outputs(case.plans.options().clone())? {
            diagnosis.findings.extend(
                free.get(&name)
                    .and_then(|reading| reading.fusion(&actual, &saved[&name])),
            );
        }
    }
    diagnosis.steps = Vec::from_iter(forced.iter().map(
        |Reading {
             tensor,
             error,
             tolerance,
             summary,
             ..
         }| StepSummary {
            error: Some(*error),
            inherited: free.get(tensor).map(|whole| (whole.error - error).max(0.0)),
            tolerance: Some(tolerance.min(1.0)),
            ..summary.clone()
        },
    ));
    Ok(())
}

/// Walks the model beside the saved tensors. With `adopts`, it goes on from each.
fn follow(case: &Case<'_>, saved: &Saved, adopts: bool) -> Result<Vec<Reading>> {
    let follower = Arc::new(Mutex::new(Follower {
        saved: saved.clone(),
        adopts,
        nudges: 0,
        readings: Vec::new(),
    }));
    walk(case, &follower)?;
    Ok(std::mem::take(&mut follower.lock().readings))
}

/// One of our results against the saved one.
struct Reading {
    tensor: String,
    summary: StepSummary,
    error: f64,
    tolerance: f64,
    values: (String, Option<Vec<usize>>),
    /// Whether every input of its node was saved or exact, so that the error is that node's own.
    is_isolated: bool,
}

impl Reading {
    fn finding(&self) -> Finding {
        let Self {
            error,
            tolerance,
            values: (values, index),
            ..
        } = self;
        let mut message = format!(
            "{values}.\nIts error is {error:.1e}, where rounding explains {tolerance:.1e}."
        );
        if !self.is_isolated {
            message += "\nThe cause may be an earlier node whose result was not saved.";
        }
        Finding {
            index: index.clone(),
            ..self.blame(FindingKind::Mismatch, message)
        }
    }

    /// The finding for an output of the real plan, if that is off although the nodes alone are not.
    fn fusion(&self, actual: &HostTensor, saved: &HostTensor) -> Option<Finding> {
        let (error, index) = distance::worst(actual, saved);
        let (values, index) = distance::describe(actual, saved, index);
        let message = format!(
            "{values}.\nNode by node the output {} is right, so a fusion is at fault.",
            quoted(&self.tensor)
        );
        (error > self.tolerance + self.error).then(|| Finding {
            index,
            ..self.blame(FindingKind::Fusion, message)
        })
    }

    fn blame(&self, kind: FindingKind, message: String) -> Finding {
        Finding::new(kind, &self.summary.nodes[0], &self.summary.name, message)
    }
}

struct Follower {
    saved: Saved,
    adopts: bool,
    nudges: u64,
    readings: Vec<Reading>,
}

#[derive(Clone)]
enum Twin {
    /// Nothing has been rounded since the inputs or the last saved tensors.
    Same,
    Apart(Held),
    /// It has come to another shape, so the result could be anything.
    Lost,
}

impl Observer for Follower {
    type Note = Twin;

    fn given(&mut self, _: &str, _: &Held) -> Result<Twin> {
        Ok(Twin::Same)
    }

    fn node(&mut self, node: &Node<'_>, twins: &[Twin]) -> Result<(Ran, Vec<Twin>)> {
        let mut ran = node.run()?;
        let tolerance: f64 = ran.calls.iter().map(|call| rounding::of_call(call)).sum();
        let is_isolated = twins.iter().all(|twin| matches!(twin, Twin::Same));
        let mut twins = if is_isolated && tolerance == 0.0 && !ran.is_random {
            vec![Twin::Same; ran.outputs.len()]
        } else {
            self.run_twin(node, twins, &ran, tolerance)?
        };
        for ((name, output), twin) in node
            .output_names(&ran)
            .into_iter()
            .zip(&mut ran.outputs)
            .zip(&mut twins)
        {
            let Some((tensor, saved)) = name.and_then(|name| self.saved.get_key_value(name)) else {
                continue;
            };
            let actual = output.to_host()?;
            let drift = match twin {
                Twin::Same => 0.0,
                Twin::Apart(twin) => distance(&twin.to_host()?, &actual),
                Twin::Lost => 1.0,
            };
            let least =
                rounding::of_type(actual.dtype(), 1).max(rounding::of_type(saved.dtype(), 1));
            let (error, index) = distance::worst(&actual, saved);
            self.readings.push(Reading {
                tensor: tensor.clone(),
                summary: StepSummary::new(
                    node.operator(),
                    vec![node.name().to_owned()],
                    actual.ty(),
                    &survey_host(&actual)?,
                ),
                error,
                tolerance: tolerance.max(least) + MARGIN * drift,
                values: distance::describe(&actual, saved, index),
                is_isolated,
            });
            if self.adopts && saved.shape().rank() == actual.shape().rank() {
                (*output, *twin) = (output.replaced(saved.cast(actual.dtype())?)?, Twin::Same);
            }
        }
        Ok((ran, twins))
    }
}

impl Follower {
    fn run_twin(
        &mut self,
        node: &Node<'_>,
        twins: &[Twin],
        ran: &Ran,
        tolerance: f64,
    ) -> Result<Vec<Twin>> {
        let lost = vec![Twin::Lost; ran.outputs.len()];
        self.nudges += 2;
        let mut nudge = Nudge::new(tolerance, self.nudges);
        let mut inputs = Vec::new();
        for (input, twin) in node.inputs.iter().zip(twins) {
            let input = match twin {
                Twin::Same => input,
                Twin::Apart(twin) => twin,
                Twin::Lost => return Ok(lost),
            };
            let is_nudged =
                tolerance > 0.0 && matches!(input, Held::Computed(x) if x.dtype().is_float());
            // Zeros and ones are a mask. `1 - mask` is exact, and its nudge times 1e38 would drown all else.
            let is_rounded = |x: &HostTensor| {
                x.scalars()
                    .any(|value| ![0.0, 1.0].contains(&value.to_f64()))
            };
            inputs.push(
                match is_nudged
                    .then(|| input.to_host())
                    .transpose()?
                    .filter(is_rounded)
                {
                    Some(value) => input.replaced(nudge.tensor(&value)?)?,
                    None => input.clone(),
                },
            );
        }
        let setting = Setting {
            is_reseeded: true,
            ..Setting::default()
        };
        let twin = unless_refused(node.run_on(&inputs, setting))?;
        let is_alike = |twin: &Ran| {
            twin.outputs
                .iter()
                .map(Held::ty)
                .eq(ran.outputs.iter().map(Held::ty))
        };
        Ok(twin.filter(is_alike).map_or(lost, |twin| {
            twin.outputs.into_iter().map(Twin::Apart).collect()
        }))
    }
}
