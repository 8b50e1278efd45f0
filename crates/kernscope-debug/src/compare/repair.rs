//! Finds few nodes to keep in `f32` so that a model works, and writes them as options.

use std::collections::HashSet;
use std::sync::Arc;

use kernscope_runtime::{PlanOptions, Selection};
use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

use super::distance::distance;
use crate::case::unless_refused;
use crate::minimise::minimise;
use crate::walk::{Held, Node, Observer, Ran, walk};
use crate::{Case, StepSummary};

type Outputs = Vec<(String, HostTensor)>;

/// The outputs of the model in `f32`, by which its other runs are measured.
pub(super) struct Standard<'a> {
    case: &'a Case<'a>,
    pub(super) expected: Outputs,
}

impl<'a> Standard<'a> {
    pub(super) fn new(case: &'a Case<'a>) -> Result<Self> {
        let mut options = case.plans.options().clone();
        options.keep_f32 = Selection::all();
        Ok(Self {
            case,
            expected: case.outputs(options)?,
        })
    }

    /// The error of the real plan with these further patterns kept in `f32`.
    pub(super) fn error(&self, kept: &[String]) -> Result<f64> {
        self.measure(self.case.outputs(self.options(kept)))
    }

    /// Keeps ever more of the nodes that lose most until the model works, and then lets go of all that it can.
    ///
    /// It must work node by node too. A fused kernel does not round what it does not store, and a repair that
    /// relied on this would miss the node at fault, and fail once that node was fused in another way.
    pub(super) fn repair<'s>(
        &self,
        steps: &'s [StepSummary],
        tolerance: f64,
    ) -> Result<Option<Vec<&'s StepSummary>>> {
        let mut ranked: Vec<_> = steps.iter().filter(|step| loss(step) > 0.0).collect();
        ranked.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
        let mut names = HashSet::new();
        ranked.retain(|step| names.insert(&step.nodes));
        let works = |kept: &[&StepSummary]| {
            let kept = patterns(kept);
            Ok(self.error(&kept)? <= tolerance
                && self.measure(self.node_by_node(&kept))? <= tolerance)
        };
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
        kept.iter()
            .for_each(|pattern| options.keep_f32.add(pattern));
        options
    }

    fn node_by_node(&self, kept: &[String]) -> Result<Outputs> {
        let plans = self.case.plans.sibling(self.options(kept));
        let Case {
            model,
            names,
            inputs,
            ..
        } = self.case;
        let case = Case {
            model: *model,
            plans: &plans,
            names: names.clone(),
            inputs: inputs.clone(),
        };
        walk(&case, &Arc::new(Mutex::new(Plain)))?
            .into_iter()
            .map(|(name, x)| Ok((name, x.to_host()?)))
            .collect()
    }

    /// A run that half precision ends with an error is as wrong as can be.
    fn measure(&self, outputs: Result<Outputs>) -> Result<f64> {
        let Some(outputs) = unless_refused(outputs)?.filter(|all| all.len() == self.expected.len())
        else {
            return Ok(1.0);
        };
        Ok(outputs
            .iter()
            .zip(&self.expected)
            .map(|(ours, right)| distance(&ours.1, &right.1))
            .fold(0.0, f64::max))
    }
}

/// Runs each node, and notes nothing but the values.
struct Plain;

impl Observer for Plain {
    type Note = Held;

    fn given(&mut self, _: &str, value: &Held) -> Result<Held> {
        Ok(value.clone())
    }

    fn node(&mut self, node: &Node<'_>, _: &[Held]) -> Result<(Ran, Vec<Held>)> {
        let ran = node.run()?;
        let values = ran.outputs.clone();
        Ok((ran, values))
    }
}

pub(super) fn loss(step: &StepSummary) -> f64 {
    step.error.unwrap_or(0.0)
}

/// A pattern for each node. What a shell or a terminal would act on is left to a wildcard.
pub(super) fn patterns(steps: &[&StepSummary]) -> Vec<String> {
    let is_plain = |letter: char| letter.escape_debug().len() == 1;
    let pattern = |name: &str| {
        name.chars()
            .map(|letter| if is_plain(letter) { letter } else { '?' })
            .collect()
    };
    steps.iter().map(|step| pattern(&step.nodes[0])).collect()
}

/// The patterns as they are typed in a shell.
pub(super) fn as_options(patterns: &[String]) -> String {
    let option = |pattern: &String| {
        let is_bare = pattern
            .chars()
            .all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter));
        let joint = if pattern.starts_with('-') { '=' } else { ' ' };
        let quote = if is_bare { "" } else { "'" };
        format!("--keep-f32{joint}{quote}{pattern}{quote}")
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
            let patterns = patterns(&[&StepSummary {
                nodes: vec![name.to_owned()],
                ..StepSummary::default()
            }]);
            assert_eq!(as_options(&patterns), format!("--keep-f32{expected}"));
            assert!(Selection::of(&patterns[0]).contains(name, ""));
        }
    }
}
