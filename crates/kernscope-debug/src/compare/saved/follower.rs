//! Walks the model, and compares each result that was saved.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::{DType, HostTensor, Result};
use parking_lot::Mutex;

use super::twin::Twin;
use crate::case::Case;
use crate::compare::distance::{self, Description, Deviation, Yardstick};
use crate::compare::rounding::{self, LONE_NUDGE_MARGIN, NUDGE_MARGIN, TRIALS};
use crate::diagnosis::StepSummary;
use crate::op_properties;
use crate::walk::{Held, NodeRun, Observer, WalkNode, statistics_of, walk};

/// A tolerance this wide would pass a wrong result.
const VAGUE: f64 = 0.25;
/// An error this small shows that two results agree, however wide the tolerance is.
const CLOSE: f64 = 0.05;
/// The same after quantised activations, where a last bit moves a value by a whole step and later layers spread that.
const CLOSE_IF_QUANTISED: f64 = 0.2;

pub(super) type SavedTensors = HashMap<String, HostTensor>;

/// One of our results against the saved one.
pub(super) struct Comparison {
    pub(super) tensor: String,
    pub(super) summary: StepSummary,
    pub(super) worst: Deviation,
    pub(super) values: Description,
    /// The elements that only their rows excuse, each as it would be reported.
    suspects: HashMap<usize, Deviation>,
    /// Our result and the saved one, kept only if there are suspects.
    tensors: Option<(HostTensor, HostTensor)>,
    /// Whether some element differs, and only a vague tolerance excuses it.
    pub(super) is_vague: bool,
    /// Whether every input of its node was saved or exact, so that the error is that node's own.
    pub(super) is_isolated: bool,
    /// For an output of the model, the error that each element may have in another run.
    pub(super) allowance: Vec<f64>,
}

/// What a walk goes on from where a tensor was saved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ContinueFrom {
    /// The saved tensor, so that each error stems from the nodes since the last one.
    Saved,
    /// Our own result, so that errors add up as in a real run.
    Own,
}

/// Walks again with other twins while some element is excused only by its row. One that no twin excuses is wrong.
pub(super) fn retry_suspects(
    case: &Case<'_>,
    saved: &SavedTensors,
    comparisons: &mut [Comparison],
) -> Result<()> {
    for trial in 1..TRIALS {
        if comparisons.iter().all(|it| it.suspects.is_empty()) {
            return Ok(());
        }
        let mut retried = HashMap::new();
        for comparison in follow(case, saved, ContinueFrom::Saved, trial)? {
            retried.insert(comparison.tensor, comparison.suspects);
        }
        for comparison in &mut *comparisons {
            let again = retried.remove(&comparison.tensor).unwrap_or_default();
            comparison
                .suspects
                .retain(|index, _| again.contains_key(index));
        }
    }
    for comparison in comparisons {
        let suspects = comparison.suspects.values();
        let worst = suspects.max_by(|a, b| a.error.total_cmp(&b.error).then(b.index.cmp(&a.index)));
        if let Some(&worst) = worst
            && let Some((actual, saved)) = &comparison.tensors
        {
            comparison.worst = worst;
            comparison.values = distance::describe(actual, saved, worst.index);
        }
    }
    Ok(())
}

/// Compares each saved tensor. Each `trial` has another twin.
pub(super) fn follow(
    case: &Case<'_>,
    saved: &SavedTensors,
    continue_from: ContinueFrom,
    trial: u64,
) -> Result<Vec<Comparison>> {
    let follower = Arc::new(Mutex::new(Follower {
        saved: saved.clone(),
        outputs: HashSet::from_iter(case.model.output_names()),
        continue_from,
        trial,
        nodes_run: 0,
        comparisons: Vec::new(),
    }));
    walk(case, &follower)?;
    Ok(std::mem::take(&mut follower.lock().comparisons))
}

struct Follower {
    saved: SavedTensors,
    outputs: HashSet<String>,
    continue_from: ContinueFrom,
    trial: u64,
    nodes_run: u64,
    comparisons: Vec<Comparison>,
}

/// The node that computed a tensor.
#[derive(Clone)]
struct Maker {
    name: String,
    operator: String,
}

impl Observer for Follower {
    /// An input or a weight has no maker.
    type Note = (Twin, Option<Maker>);

    fn given(&mut self, _: &str, _: &Held) -> Result<Self::Note> {
        Ok((Twin::Same, None))
    }

    fn node(
        &mut self,
        node: &WalkNode<'_>,
        notes: &[Self::Note],
    ) -> Result<(NodeRun, Vec<Self::Note>)> {
        let (input_twins, input_makers): (Vec<_>, Vec<_>) = notes.iter().cloned().unzip();
        let mut run = node.run()?;
        let own = Maker {
            name: node.name().to_owned(),
            operator: node.operator().to_owned(),
        };
        // A result of a branch, a loop or a function was made by a node inside it.
        let makers = if node.is_handover {
            input_makers
        } else {
            vec![Some(own.clone()); run.outputs.len()]
        };
        self.nodes_run += 1;
        let calls = run.calls.iter();
        let tolerance = calls.map(|call| rounding::tolerance_of_call(call)).sum();
        let seed = (self.trial << u32::BITS) + self.nodes_run;
        let mut twins = Twin::of_outputs(node, &run, &input_twins, tolerance, seed)?;
        let is_isolated = input_twins.iter().all(Twin::is_same);
        let has_absolute_accuracy = run.ops().any(op_properties::has_absolute_accuracy);
        // A twin seldom moves a zero, so it cannot show how near that was to being a small number. Only a node that
        // computes each element from the same inputs as the other runtime did must agree on its zeros.
        let has_exact_zeros =
            is_isolated && !has_absolute_accuracy && run.ops().all(op_properties::keeps_positions);

        for (output, name) in node.output_names(&run).into_iter().enumerate() {
            let Some((name, saved)) = name.and_then(|name| self.saved.get_key_value(name)) else {
                continue;
            };
            let actual = run.outputs[output].to_host()?;
            let yardstick = Yardstick::new(&actual, saved);
            let errors = yardstick.errors();
            let twin = &twins[output];
            let least = tolerance
                .max(rounding::tolerance_of_type(actual.dtype(), 1))
                .max(rounding::tolerance_of_type(saved.dtype(), 1));
            let drift = twin.drift(&actual, &yardstick)?;
            let mut tolerances = tolerances(&actual, saved, least, twin, &drift);
            let worst = Deviation::worst(&errors, &tolerances);

            let mut suspects = HashMap::new();
            let is_orderly = actual.shape() == saved.shape() && !twin.has_jumped();
            if is_orderly && actual.dtype().is_float() {
                for (index, value) in actual.scalars().enumerate() {
                    let share = yardstick.share(index);
                    let alone = Deviation {
                        index,
                        error: errors[index],
                        tolerance: least * share + LONE_NUDGE_MARGIN * drift[index],
                    };
                    if share < 1.0 && alone.is_wrong() && (has_exact_zeros || value.to_f64() != 0.0)
                    {
                        suspects.insert(index, alone);
                    }
                }
            }
            // A result that is wrong already needs no further trials.
            if self.trial == 0 && worst.is_wrong() {
                suspects.clear();
            }

            // Where a sum cancels, and in a function's tail, both results are rounding noise.
            let mut noise = rounding::tolerance_of_type(DType::F32, 1) * yardstick.peak;
            if has_absolute_accuracy {
                noise = noise.max(rounding::tail_tolerance(run.ops(), actual.dtype()));
            }
            let is_vague = is_vague(&yardstick, &errors, &tolerances, twin, noise);
            if self.outputs.contains(name) {
                for (tolerance, error) in tolerances.iter_mut().zip(errors) {
                    *tolerance += error;
                }
            } else {
                tolerances = Vec::new();
            }
            let maker = makers[output].as_ref().unwrap_or(&own);
            let nodes = vec![maker.name.clone()];
            self.comparisons.push(Comparison {
                tensor: name.clone(),
                summary: StepSummary::new(
                    &maker.operator,
                    nodes,
                    actual.ty(),
                    &statistics_of(&actual)?,
                ),
                worst,
                values: distance::describe(&actual, saved, worst.index),
                tensors: (!suspects.is_empty()).then(|| (actual.clone(), saved.clone())),
                suspects,
                is_vague,
                is_isolated,
                allowance: tolerances,
            });

            let is_usable = saved.shape().rank() == actual.shape().rank();
            if self.continue_from == ContinueFrom::Saved && is_usable {
                run.outputs[output] = run.outputs[output].replaced(saved.cast(actual.dtype())?)?;
                twins[output] = Twin::Same;
            }
        }
        Ok((run, twins.into_iter().zip(makers).collect()))
    }
}

/// The error that rounding explains in each element of a saved tensor, which is at least `least`.
fn tolerances(
    actual: &HostTensor,
    saved: &HostTensor,
    least: f64,
    twin: &Twin,
    drift: &[f64],
) -> Vec<f64> {
    if actual.shape() != saved.shape() {
        // Another shape is excused only if the twin's shape has changed too.
        let tolerance = if matches!(twin, Twin::Lost) { 1.0 } else { 0.0 };
        return vec![tolerance; saved.shape().elements().max(1)];
    }
    let drift = twin.drift_by_row(actual, drift.to_vec()).into_iter();
    drift.map(|drift| least + NUDGE_MARGIN * drift).collect()
}

/// Whether some element differs by more than `noise`, and has a tolerance so wide that it would pass a wrong result.
fn is_vague(
    yardstick: &Yardstick<'_>,
    errors: &[f64],
    tolerances: &[f64],
    twin: &Twin,
    noise: f64,
) -> bool {
    let close = if twin.has_jumped() {
        CLOSE_IF_QUANTISED
    } else {
        CLOSE
    };
    let mut elements = std::iter::zip(errors, tolerances).enumerate();
    elements.any(|(index, (&error, &tolerance))| {
        let is_noise = error < 1.0 && error * yardstick.scale(index) <= noise;
        error > close && tolerance >= VAGUE && !is_noise
    })
}
