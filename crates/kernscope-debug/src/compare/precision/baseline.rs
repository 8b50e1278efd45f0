//! Measures a model's outputs by those that it gives in `f32`.

use std::sync::Arc;

use kernscope_tensor::{DType, HostTensor, Result};
use parking_lot::Mutex;

use crate::case::{Case, NamedTensors, unless_refused};
use crate::compare::distance::{Yardstick, distance};
use crate::walk::{Held, NodeRun, Observer, WalkNode, statistics_of, walk};

/// A model works if its outputs are within this many units of the last place of its narrowest type.
const OUTPUT_ULPS: f64 = 16.0;
/// The allowance for small probabilities ends here, so that a result which is wholly wrong exceeds any tolerance.
const GREATEST_LOGIT: f64 = 6.0;

/// How far a model's outputs are from those in `f32`: the worst element's error, as a share of its row's size.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutputErrors {
    /// In the real plan, whose fused kernels keep the values inside them in `f32`.
    pub fused: f64,
    /// When each node runs alone, and so rounds its results to their types.
    pub node_by_node: f64,
}

/// The greatest error at which a model with these 16-bit floats works, or `None` if it has none.
pub(super) fn tolerance_of(half_types: impl IntoIterator<Item = DType>) -> Option<f64> {
    let coarsest = half_types
        .into_iter()
        .map(DType::epsilon)
        .reduce(f64::max)?;
    Some(OUTPUT_ULPS * coarsest)
}

/// The outputs of a model in `f32`.
pub(super) struct Baseline(NamedTensors);

impl Baseline {
    pub(super) fn new(outputs: NamedTensors) -> Self {
        Self(outputs)
    }

    /// The outputs that have NaN or +Inf. -Inf may be a mask, and can be compared like any number.
    pub(super) fn not_finite(&self) -> Result<Vec<&str>> {
        let mut names = Vec::new();
        for (name, expected) in &self.0 {
            let statistics = statistics_of(expected)?;
            if statistics.nans.count + statistics.positive.count > 0 {
                names.push(name.as_str());
            }
        }
        Ok(names)
    }

    pub(super) fn fused_error(&self, case: &Case<'_>) -> Result<f64> {
        self.measure(case.outputs(case.plans.options().clone()))
    }

    pub(super) fn unfused_error(&self, case: &Case<'_>) -> Result<f64> {
        self.measure(unfused_outputs(case))
    }

    pub(super) fn errors(&self, case: &Case<'_>) -> Result<OutputErrors> {
        Ok(OutputErrors {
            fused: self.fused_error(case)?,
            node_by_node: self.unfused_error(case)?,
        })
    }

    /// Whether the model works both node by node and fused. A repair that relied on what a fused kernel does not
    /// round would miss the node at fault, and fail once that node was fused in another way.
    pub(super) fn is_within(&self, tolerance: f64, case: &Case<'_>) -> Result<bool> {
        Ok(self.unfused_error(case)? <= tolerance && self.fused_error(case)? <= tolerance)
    }

    /// A run that half precision ends with an error is as wrong as can be.
    fn measure(&self, outputs: Result<NamedTensors>) -> Result<f64> {
        let outputs = unless_refused(outputs)?;
        let Some(outputs) = outputs.filter(|outputs| outputs.len() == self.0.len()) else {
            return Ok(1.0);
        };
        let errors = std::iter::zip(&outputs, &self.0)
            .map(|((_, actual), (_, expected))| output_error(actual, expected));
        Ok(errors.fold(0.0, f64::max))
    }
}

fn unfused_outputs(case: &Case<'_>) -> Result<NamedTensors> {
    walk(case, &Arc::new(Mutex::new(ValueKeeper)))?
        .into_iter()
        .map(|(name, output)| Ok((name, output.to_host()?)))
        .collect()
}

/// The error of an output, with an allowance for probabilities.
///
/// A small probability `p` is the exponential of a logit of about `ln p`. Rounding that logit changes the probability
/// by `|ln p|` times as large a share.
fn output_error(actual: &HostTensor, expected: &HostTensor) -> f64 {
    let mut numbers = expected.scalars().map(|value| value.to_f64());
    if !expected.dtype().is_float() || !numbers.all(|number| (0.0..=1.0).contains(&number)) {
        return distance(actual, expected);
    }
    let yardstick = Yardstick::new(actual, expected);
    let mut worst = 0.0_f64;
    for (index, error) in yardstick.errors().into_iter().enumerate() {
        let logit = (yardstick.peak / yardstick.scale(index)).ln();
        worst = worst.max(error / logit.clamp(1.0, GREATEST_LOGIT));
    }
    worst
}

/// The observer that runs each node, and notes nothing but the values.
struct ValueKeeper;

impl Observer for ValueKeeper {
    type Note = Held;

    fn given(&mut self, _: &str, value: &Held) -> Result<Held> {
        Ok(value.clone())
    }

    fn node(&mut self, node: &WalkNode<'_>, _: &[Held]) -> Result<(NodeRun, Vec<Held>)> {
        let run = node.run()?;
        let values = run.outputs.clone();
        Ok((run, values))
    }
}
