//! Judges each step of a plan by computing it again on the host.

use std::collections::BTreeSet;
use std::sync::Arc;

use kernscope_profiler::Kernel;
use kernscope_registry::{Buffer, Call};
use kernscope_runtime::Watched;
use kernscope_tensor::{HostTensor, Result};

use super::distance::{self, Deviation, Yardstick, distance};
use super::rounding::{self, LONE_NUDGE_MARGIN, NUDGE_MARGIN, Nudge, TRIALS};
use crate::buffer_notes::BufferNotes;
use crate::case::unless_refused;
use crate::diagnosis::StepSummary;
use crate::op_properties;
use crate::walk::statistics_of;

/// The watcher that compares each step with the CPU backend.
#[derive(Default)]
pub(super) struct Referee {
    on_host: BufferNotes<OnHost>,
    pub(super) summaries: Vec<StepSummary>,
    pub(super) wrong: Vec<WrongStep>,
    /// The nodes whose steps the CPU backend cannot compute.
    pub(super) unjudged: BTreeSet<String>,
}

/// How a buffer compares with a run that is wholly on the host.
struct OnHost {
    /// What it would hold there.
    value: HostTensor,
    /// If the buffer is not finite where that value is, the step in which this began.
    breakdown: Option<WrongStep>,
}

/// A step whose own error is too large, or whose result is not finite where the host's is.
#[derive(Clone)]
pub(super) struct WrongStep {
    pub(super) kernel: Arc<Kernel>,
    pub(super) index: Option<Vec<usize>>,
    pub(super) message: String,
}

impl Referee {
    pub(super) fn see(&mut self, step: &Watched<'_>) -> Result<()> {
        let kernel = step.kernel;
        let (inputs, outputs) = step.read()?;
        // Either the op is a user's that has no reference, or the device refuses the same data with a better error.
        let Some(expected) = unless_refused(kernscope_cpu::evaluate(step.call.op(), &inputs))?
        else {
            let node = kernel.nodes.last().unwrap_or(&kernel.name);
            self.unjudged.insert(node.clone());
            for (buffer, output) in step.outputs.iter().zip(outputs) {
                let note = OnHost {
                    value: output,
                    breakdown: None,
                };
                self.on_host.set(buffer, note);
            }
            return Ok(());
        };
        let all_on_host = self.results_on_host_values(step, &inputs)?;
        let all_on_host = all_on_host.unwrap_or_else(|| expected.clone());

        for (output, on_host) in all_on_host.into_iter().enumerate() {
            let actual = &outputs[output];
            let expected = &expected[output];
            let worst = judge(step.call, &inputs, output, actual, expected)?;
            if worst.is_wrong() {
                let values = distance::describe(actual, expected, worst.index);
                self.wrong.push(WrongStep {
                    kernel: kernel.clone(),
                    index: values.coordinates,
                    message: format!(
                        "{}\nIts own error is {:.1e}, where rounding explains {:.1e}.",
                        values.text, worst.error, worst.tolerance
                    ),
                });
            }
            let statistics = statistics_of(actual)?;
            self.summaries.push(StepSummary {
                error: Some(worst.error),
                inherited: Some(distance(expected, &on_host)),
                tolerance: Some(worst.tolerance),
                ..StepSummary::new(&kernel.name, kernel.nodes.clone(), actual.ty(), &statistics)
            });
            let note = OnHost {
                breakdown: self.find_breakdown(step, actual, &on_host),
                value: on_host,
            };
            self.on_host.set(&step.outputs[output], note);
        }
        Ok(())
    }

    /// If a buffer is not finite where the host's value is, the step in which that began.
    pub(super) fn breakdown(&self, buffer: &Buffer) -> Option<&WrongStep> {
        self.on_host.get(buffer)?.breakdown.as_ref()
    }

    /// If a step's result is not finite where the host's is, the step in which that began.
    fn find_breakdown(
        &self,
        step: &Watched<'_>,
        actual: &HostTensor,
        on_host: &HostTensor,
    ) -> Option<WrongStep> {
        let index = distance::first_newly_non_finite(actual, on_host)?;
        for input in step.inputs {
            if let Some(earlier) = self.breakdown(input) {
                return Some(earlier.clone());
            }
        }
        let values = distance::describe(actual, on_host, index);
        Some(WrongStep {
            kernel: step.kernel.clone(),
            index: values.coordinates,
            message: values.text,
        })
    }

    /// The step's results if all earlier steps had run on the host too, unless that gives the same inputs.
    fn results_on_host_values(
        &self,
        step: &Watched<'_>,
        inputs: &[HostTensor],
    ) -> Result<Option<Vec<HostTensor>>> {
        let mut host_inputs = Vec::new();
        for (index, buffer) in step.inputs.iter().enumerate() {
            host_inputs.push(match self.on_host.get(buffer) {
                Some(note) => note.value.view(&step.call.inputs()[index].layout)?,
                None => inputs[index].clone(),
            });
        }
        if host_inputs == inputs {
            return Ok(None);
        }
        unless_refused(kernscope_cpu::evaluate(step.call.op(), &host_inputs))
    }
}

/// Judges one output of a call. An element that exceeds the call's tolerance is excused if nudged inputs move the
/// same element of the reference as far.
fn judge(
    call: &Call,
    inputs: &[HostTensor],
    output: usize,
    actual: &HostTensor,
    expected: &HostTensor,
) -> Result<Deviation> {
    let tolerance = rounding::tolerance_of_call(call);
    if actual == expected {
        return Ok(Deviation {
            tolerance,
            ..Deviation::default()
        });
    }
    let yardstick = Yardstick::new(actual, expected);
    let errors = yardstick.errors();
    let of_element = |index| tolerance * yardstick.share(index);
    let mut tolerances: Vec<_> = (0..errors.len()).map(of_element).collect();
    if op_properties::has_absolute_accuracy(call.op()) {
        let mut absolute = rounding::absolute_tolerance(yardstick.peak, expected.dtype());
        if op_properties::ends_with_absolute_accuracy(call.op()) {
            let in_tail = rounding::tail_tolerance(std::iter::once(call.op()), expected.dtype());
            absolute = absolute.max(in_tail);
        }
        for (index, allowed) in tolerances.iter_mut().enumerate() {
            *allowed = allowed.max(absolute / yardstick.scale(index));
        }
    }

    let mut worst = Deviation::worst(&errors, &tolerances);
    for trial in 0..TRIALS {
        if !worst.is_wrong() || tolerance == 0.0 {
            break;
        }
        let mut nudge = Nudge::new(tolerance, trial);
        let nudged_inputs = inputs.iter().map(|input| nudge.tensor(input));
        let nudged_inputs = nudged_inputs.collect::<Result<Vec<_>>>()?;
        let rerun = kernscope_cpu::evaluate(&nudge.op(call.op()), &nudged_inputs);
        let Some(nudged) = unless_refused(rerun)? else {
            continue;
        };
        let moves = yardstick.differences(&nudged[output], expected);
        for (index, (allowed, moved)) in tolerances.iter_mut().zip(moves).enumerate() {
            let in_row = tolerance + NUDGE_MARGIN * moved;
            let alone = of_element(index) + LONE_NUDGE_MARGIN * moved;
            *allowed = allowed.max(in_row.min(alone));
        }
        worst = Deviation::worst(&errors, &tolerances);
    }
    Ok(worst)
}
