//! Finds few nodes to keep in `f32` so that a model works, and writes them as options.

use std::collections::HashSet;
use std::sync::Arc;

use kernscope_runtime::{PlanCache, PlanOptions, Selection};
use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

use super::distance::{Yardstick, distance};
use crate::case::{Case, NamedTensors, unless_refused};
use crate::diagnosis::StepSummary;
use crate::minimise::minimise;
use crate::walk::{Held, NodeRun, Observer, WalkNode, walk};

/// The allowance for small probabilities ends here, so that a result which is wholly wrong exceeds any tolerance.
const GREATEST_LOGIT: f64 = 6.0;

/// The outputs of the model in `f32`, by which its other runs are measured.
pub(super) struct Baseline<'a> {
    case: &'a Case<'a>,
    pub(super) outputs: NamedTensors,
    /// The greatest error at which the model works.
    tolerance: f64,
}

impl<'a> Baseline<'a> {
    pub(super) fn new(case: &'a Case<'a>, tolerance: f64) -> Result<Self> {
        let mut options = case.plans.options().clone();
        options.keep_f32 = Selection::all();
        Ok(Self {
            case,
            outputs: case.outputs(options)?,
            tolerance,
        })
    }

    /// The error of the real plan with these further patterns kept in `f32`.
    pub(super) fn fused_error(&self, kept: &[String]) -> Result<f64> {
        self.measure(self.case.outputs(self.options(kept)))
    }

    /// The same when each node runs alone, and so rounds its results to their declared types.
    pub(super) fn unfused_error(&self, kept: &[String]) -> Result<f64> {
        self.measure(self.unfused_outputs(kept))
    }

    /// The positions of few steps whose nodes repair the model, if any do.
    ///
    /// It keeps ever more of the nodes that lose most until the model works, and then lets go of all that it can.
    /// The model must work node by node too. A fused kernel does not round what it does not store, and a repair that
    /// relied on this would miss the node at fault, and fail once that node was fused in another way.
    pub(super) fn find_repair(&self, steps: &[StepSummary]) -> Result<Option<Vec<usize>>> {
        let works = |kept: &[usize]| {
            let kept = patterns(steps, kept);
            Ok(self.fused_error(&kept)? <= self.tolerance
                && self.unfused_error(&kept)? <= self.tolerance)
        };
        let ranked = by_own_error(steps);
        let mut count = 0;
        while count < ranked.len() {
            count = (2 * count).clamp(1, ranked.len());
            if works(&ranked[..count])? {
                return minimise(ranked[..count].to_vec(), works).map(Some);
            }
        }
        Ok(None)
    }

    fn options(&self, kept: &[String]) -> PlanOptions {
        let mut options = self.case.plans.options().clone();
        for pattern in kept {
            options.keep_f32.add(pattern);
        }
        options
    }

    fn unfused_outputs(&self, kept: &[String]) -> Result<NamedTensors> {
        let case = Case {
            model: self.case.model,
            plans: &PlanCache::new(self.case.plans.engine().clone(), self.options(kept)),
            input_names: self.case.input_names.clone(),
            inputs: self.case.inputs.clone(),
        };
        walk(&case, &Arc::new(Mutex::new(ValueKeeper)))?
            .into_iter()
            .map(|(name, output)| Ok((name, output.to_host()?)))
            .collect()
    }

    /// A run that half precision ends with an error is as wrong as can be.
    fn measure(&self, outputs: Result<NamedTensors>) -> Result<f64> {
        let outputs = unless_refused(outputs)?;
        let Some(outputs) = outputs.filter(|outputs| outputs.len() == self.outputs.len()) else {
            return Ok(1.0);
        };
        let errors = std::iter::zip(&outputs, &self.outputs)
            .map(|((_, actual), (_, expected))| output_error(actual, expected));
        Ok(errors.fold(0.0, f64::max))
    }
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

/// The positions of the steps that lose any accuracy, the worst first, and one for each node.
pub(super) fn by_own_error(steps: &[StepSummary]) -> Vec<usize> {
    let error = |position: usize| steps[position].own_error();
    let mut ranked: Vec<_> = (0..steps.len()).filter(|&at| error(at) > 0.0).collect();
    ranked.sort_by(|&a, &b| error(b).total_cmp(&error(a)));
    let mut nodes = HashSet::new();
    ranked.retain(|&position| nodes.insert(&steps[position].nodes));
    ranked
}

/// A pattern for the node of each of the steps at these positions.
pub(super) fn patterns(steps: &[StepSummary], positions: &[usize]) -> Vec<String> {
    let names = positions.iter().map(|&position| &steps[position].nodes[0]);
    names.map(|name| pattern(name)).collect()
}

/// A pattern that selects a node. What a shell or a terminal would act on is left to a wildcard.
fn pattern(name: &str) -> String {
    let needs_escape = |letter: char| letter.escape_debug().len() > 1;
    name.replace(needs_escape, "?")
}

/// The patterns as they are typed in a shell.
pub(super) fn as_options(patterns: &[String]) -> String {
    let option = |pattern: &String| {
        let is_bare = pattern
            .chars()
            .all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter));
        let separator = if pattern.starts_with('-') { '=' } else { ' ' };
        let quote = if is_bare { "" } else { "'" };
        format!("--keep-f32{separator}{quote}{pattern}{quote}")
    };
    patterns.iter().map(option).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_makes_an_option_that_a_shell_passes_on_and_that_selects_it() {
        let cases = [
            ("/a/b.0/Mul", " /a/b.0/Mul"),
            ("Pow#3", " 'Pow#3'"),
            ("-x", "=-x"),
            ("it's\n$(x)", " 'it?s?$(x)'"),
        ];
        for (name, expected) in cases {
            let patterns = [pattern(name)];
            assert_eq!(as_options(&patterns), format!("--keep-f32{expected}"));
            assert!(Selection::of(&patterns[0]).contains(name, "", &Default::default()));
        }
    }
}
