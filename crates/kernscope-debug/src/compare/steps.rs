//! Judges each step of a plan by computing it again on the host.

use std::collections::BTreeSet;
use std::sync::Arc;

use kernscope_profiler::Kernel;
use kernscope_registry::Call;
use kernscope_runtime::Watched;
use kernscope_tensor::{HostTensor, Result};

use super::distance::{self, Deviation, Yardstick, distance};
use super::rounding::{self, NUDGE_MARGIN, Nudge};
use crate::buffer_notes::BufferNotes;
use crate::case::unless_refused;
use crate::diagnosis::StepSummary;
use crate::op_properties;
use crate::walk::statistics_of;

/// The nudged reruns that a step gets before it is called wrong.
const TRIALS: u64 = 8;

/// The watcher that compares each step with the CPU backend.
#[derive(Default)]
pub(super) struct Referee {
    /// What each buffer would hold if every step had run on the host.
    host_values: BufferNotes<HostTensor>,
    pub(super) summaries: Vec<StepSummary>,
    pub(super) wrong: Vec<WrongStep>,
    /// The nodes whose steps the CPU backend cannot compute.
    pub(super) unjudged: BTreeSet<String>,
}

/// A step whose own error is too large.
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
                self.host_values.set(buffer, output);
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
            self.host_values.set(&step.outputs[output], on_host);
        }
        Ok(())
    }

    /// The step's results if all earlier steps had run on the host too, unless that gives the same inputs.
    fn results_on_host_values(
        &self,
        step: &Watched<'_>,
        inputs: &[HostTensor],
    ) -> Result<Option<Vec<HostTensor>>> {
        let mut host_inputs = Vec::new();
        for (index, buffer) in step.inputs.iter().enumerate() {
            host_inputs.push(match self.host_values.get(buffer) {
                Some(value) => value.view(&step.call.inputs()[index].layout)?,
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
    let mut tolerances = vec![tolerance; errors.len()];
    if op_properties::has_absolute_accuracy(call.op()) {
        let absolute = rounding::absolute_tolerance(yardstick.peak, expected.dtype());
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
        for (allowed, moved) in tolerances
            .iter_mut()
            .zip(yardstick.differences(&nudged[output], expected))
        {
            *allowed = allowed.max(tolerance + NUDGE_MARGIN * moved);
        }
        worst = Deviation::worst(&errors, &tolerances);
    }
    Ok(worst)
}
