//! Walks the model, and compares each result that was saved.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::{DType, HostTensor, Result};
use parking_lot::Mutex;

use super::twin::Twin;
use crate::case::Case;
use crate::compare::distance::{self, Description, Deviation, Yardstick};
use crate::compare::rounding::{self, NUDGE_MARGIN};
use crate::diagnosis::StepSummary;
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

pub(super) fn follow(
    case: &Case<'_>,
    saved: &SavedTensors,
    continue_from: ContinueFrom,
) -> Result<Vec<Comparison>> {
    let follower = Arc::new(Mutex::new(Follower {
        saved: saved.clone(),
        outputs: HashSet::from_iter(case.model.output_names()),
        continue_from,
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
    nodes_run: u64,
    comparisons: Vec<Comparison>,
}

impl Observer for Follower {
    type Note = Twin;

    fn given(&mut self, _: &str, _: &Held) -> Result<Twin> {
        Ok(Twin::Same)
    }

    fn node(&mut self, node: &WalkNode<'_>, input_twins: &[Twin]) -> Result<(NodeRun, Vec<Twin>)> {
        let mut run = node.run()?;
        self.nodes_run += 1;
        let calls = run.calls.iter();
        let tolerance = calls.map(|call| rounding::tolerance_of_call(call)).sum();
        let mut twins = Twin::of_outputs(node, &run, input_twins, tolerance, self.nodes_run)?;

        for (output, name) in node.output_names(&run).into_iter().enumerate() {
            let Some((name, saved)) = name.and_then(|name| self.saved.get_key_value(name)) else {
                continue;
            };
            let actual = run.outputs[output].to_host()?;
            let yardstick = Yardstick::new(&actual, saved);
            let errors = yardstick.errors();
            let mut tolerances = tolerances(&actual, saved, &yardstick, tolerance, &twins[output])?;
            let worst = Deviation::worst(&errors, &tolerances);
            let is_vague = is_vague(&yardstick, &errors, &tolerances, &twins[output]);
            if self.outputs.contains(name) {
                for (tolerance, error) in tolerances.iter_mut().zip(errors) {
                    *tolerance += error;
                }
            } else {
                tolerances = Vec::new();
            }
            let nodes = vec![node.name().to_owned()];
            self.comparisons.push(Comparison {
                tensor: name.clone(),
                summary: StepSummary::new(
                    node.operator(),
                    nodes,
                    actual.ty(),
                    &statistics_of(&actual)?,
                ),
                worst,
                values: distance::describe(&actual, saved, worst.index),
                is_vague,
                is_isolated: input_twins.iter().all(Twin::is_same),
                allowance: tolerances,
            });

            let is_usable = saved.shape().rank() == actual.shape().rank();
            if self.continue_from == ContinueFrom::Saved && is_usable {
                run.outputs[output] = run.outputs[output].replaced(saved.cast(actual.dtype())?)?;
                twins[output] = Twin::Same;
            }
        }
        Ok((run, twins))
    }
}

/// The error that rounding explains in each element of a saved tensor, whose node has this tolerance.
fn tolerances(
    actual: &HostTensor,
    saved: &HostTensor,
    yardstick: &Yardstick<'_>,
    of_node: f64,
    twin: &Twin,
) -> Result<Vec<f64>> {
    if actual.shape() != saved.shape() {
        // Another shape is excused only if the twin's shape has changed too.
        let tolerance = if matches!(twin, Twin::Lost) { 1.0 } else { 0.0 };
        return Ok(vec![tolerance; saved.shape().elements().max(1)]);
    }
    let least = of_node
        .max(rounding::tolerance_of_type(actual.dtype(), 1))
        .max(rounding::tolerance_of_type(saved.dtype(), 1));
    let drift = twin.drift(actual, yardstick)?.into_iter();
    Ok(drift.map(|drift| least + NUDGE_MARGIN * drift).collect())
}

/// Whether some element differs, and has a tolerance so wide that it would pass a wrong result.
fn is_vague(yardstick: &Yardstick<'_>, errors: &[f64], tolerances: &[f64], twin: &Twin) -> bool {
    let close = match twin {
        Twin::Apart {
            has_jumped: true, ..
        } => CLOSE_IF_QUANTISED,
        _ => CLOSE,
    };
    // Where a sum cancels, both results are rounding noise. They agree as well as anything can.
    let noise = rounding::tolerance_of_type(DType::F32, 1) * yardstick.peak;
    let mut elements = std::iter::zip(errors, tolerances).enumerate();
    elements.any(|(index, (&error, &tolerance))| {
        let is_noise = error < 1.0 && error * yardstick.scale(index) <= noise;
        error > close && tolerance >= VAGUE && !is_noise
    })
}
