//! Judges each step of a plan by computing it again on the host.

use std::collections::BTreeSet;
use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_profiler::Kernel;
use kernscope_runtime::Watched;
use kernscope_tensor::{HostTensor, Result};

use super::distance::{self, distance};
use super::rounding::{self, Nudge};
use crate::StepSummary;
use crate::case::unless_refused;
use crate::ledger::Ledger;
use crate::walk::survey_host;

/// The nudged reruns that a step gets before it is called wrong.
const TRIALS: u64 = 8;
/// An element may be off by this many times what a nudge did to it.
const MARGIN: f64 = 2.0;

pub(super) struct Referee {
    /// What each buffer would hold if every step had run on the host.
    shadows: Ledger<HostTensor>,
    pub(super) summaries: Vec<StepSummary>,
    pub(super) wrong: Vec<Wrong>,
    /// The ops that have no reference.
    pub(super) unjudged: BTreeSet<String>,
}

/// A step whose own error is too large.
#[derive(Clone)]
pub(super) struct Wrong {
    pub(super) kernel: Arc<Kernel>,
    pub(super) index: Option<Vec<usize>>,
    pub(super) message: String,
}

/// The element that stands for a result: one that is wrong if any is, and else the furthest off.
struct Verdict {
    index: usize,
    error: f64,
    tolerance: f64,
}

impl Referee {
    pub(super) fn new() -> Self {
        Self {
            shadows: Ledger::new(),
            summaries: Vec::new(),
            wrong: Vec::new(),
            unjudged: BTreeSet::new(),
        }
    }

    pub(super) fn see(&mut self, step: &Watched<'_>) -> Result<()> {
        let op = step.call.op();
        let (inputs, outputs) = step.read()?;
        // The device refuses the same data, with an error that names the node.
        let expected = unless_refused(kernscope_cpu::evaluate(op, &inputs))?;
        let Some(expected) = expected else {
            self.unjudged.insert(op.name().to_owned());
            step.outputs
                .iter()
                .zip(outputs)
                .for_each(|(buffer, output)| self.shadows.set(buffer, output));
            return Ok(());
        };
        let shadows = self
            .shadow(step, &inputs)?
            .unwrap_or_else(|| expected.clone());
        for (at, ((actual, expected), shadow)) in
            outputs.iter().zip(&expected).zip(shadows).enumerate()
        {
            let rerun = |nudge: &mut Nudge| {
                let inputs = inputs
                    .iter()
                    .map(|input| nudge.tensor(input))
                    .collect::<Result<Vec<_>>>()?;
                rerun(&nudge.op(op), &inputs, at)
            };
            let Verdict {
                index,
                error,
                tolerance,
            } = judge(actual, expected, rounding::of_call(step.call), rerun)?;
            let inherited = distance(expected, &shadow);
            if error > tolerance {
                let (values, index) = distance::describe(actual, expected, index);
                let message = format!(
                    "{values}.\nIts own error is {error:.1e}, where rounding explains {tolerance:.1e}."
                );
                self.wrong.push(Wrong {
                    kernel: step.kernel.clone(),
                    index,
                    message,
                });
            }
            let Kernel { name, nodes, .. } = &**step.kernel;
            let summary = StepSummary::new(name, nodes.clone(), actual.ty(), &survey_host(actual)?);
            self.summaries.push(StepSummary {
                error: Some(error),
                inherited: Some(inherited),
                tolerance: Some(tolerance),
                ..summary
            });
            self.shadows.set(&step.outputs[at], shadow);
        }
        Ok(())
    }

    /// The step's results on the shadows of its inputs, unless those are the inputs themselves.
    fn shadow(&self, step: &Watched<'_>, inputs: &[HostTensor]) -> Result<Option<Vec<HostTensor>>> {
        let views = step.call.inputs().iter().zip(step.inputs).zip(inputs);
        let shadows = views.map(|((view, buffer), input)| {
            self.shadows
                .get(buffer)
                .map_or(Ok(input.clone()), |shadow| shadow.view(&view.layout))
        });
        let shadows = shadows.collect::<Result<Vec<_>>>()?;
        if shadows == inputs {
            Ok(None)
        } else {
            unless_refused(kernscope_cpu::evaluate(step.call.op(), &shadows))
        }
    }
}

fn rerun(op: &Op, inputs: &[HostTensor], output: usize) -> Result<Option<HostTensor>> {
    Ok(unless_refused(kernscope_cpu::evaluate(op, inputs))?
        .map(|mut outputs| outputs.swap_remove(output)))
}

/// An element that is off by more than `tolerance` is excused if nudged inputs move the reference as far.
fn judge(
    actual: &HostTensor,
    expected: &HostTensor,
    tolerance: f64,
    rerun: impl Fn(&mut Nudge) -> Result<Option<HostTensor>>,
) -> Result<Verdict> {
    let (error, index) = distance::worst(actual, expected);
    if error <= tolerance || tolerance == 0.0 {
        return Ok(Verdict {
            index,
            error,
            tolerance,
        });
    }
    let verdict = |(index, error)| Verdict {
        index,
        error,
        tolerance,
    };
    let mut verdicts: Vec<_> = distance::errors(actual, expected)
        .enumerate()
        .map(verdict)
        .collect();
    let is_wrong = |verdict: &Verdict| verdict.error > verdict.tolerance;
    for trial in 0..TRIALS {
        let Some(nudged) = rerun(&mut Nudge::new(tolerance, trial))? else {
            continue;
        };
        for (verdict, moved) in verdicts.iter_mut().zip(distance::errors(&nudged, expected)) {
            verdict.tolerance = verdict.tolerance.max(tolerance + MARGIN * moved);
        }
        if !verdicts.iter().any(is_wrong) {
            break;
        }
    }
    let wrong = verdicts
        .iter()
        .filter(|verdict| is_wrong(verdict))
        .max_by(|a, b| a.error.total_cmp(&b.error));
    Ok(verdicts.swap_remove(wrong.map_or(index, |wrong| wrong.index)))
}
