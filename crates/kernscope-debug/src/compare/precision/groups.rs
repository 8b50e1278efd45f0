//! Nodes that do the same job in each layer of a model, and the search for few such groups to keep in `f32`.
//!
//! Layers that are alike fail alike, though a given input may show it in only some of them. So a group is kept whole,
//! which also makes the search as short for a hundred layers as for one.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::{NodeDetails, OpKind};
use kernscope_tensor::Result;

use crate::minimise::minimise;
use crate::walk::{Held, NodeRun, WalkNode};

/// What the progress of a search says.
pub(super) const SEARCHING: &str = "searching for the nodes that need f32";
/// A costly node is tried before a cheap one only if it loses this many times as much.
const COST_RATIO: f64 = 8.0;
/// This many of the groups that lose most are each a bundle of their own.
const UNBUNDLED: usize = 8;

/// A node that runs in half precision, and so could be kept in `f32`.
#[derive(Clone)]
pub(super) struct CandidateNode {
    pub(super) name: String,
    pub(super) operator: String,
    pub(super) details: Arc<NodeDetails>,
    /// Whether `f32` would cost it much: twice the bytes of its weights, or a slower matmul.
    pub(super) is_costly: bool,
    /// Its error when it is given exact inputs.
    pub(super) own_error: f64,
    /// Whether its values come near the end of `f16`'s range.
    pub(super) may_overflow: bool,
}

impl CandidateNode {
    pub(super) fn new(node: &WalkNode<'_>, run: &NodeRun, reads_weights: bool) -> Self {
        let multiplies = run.ops().any(|op| op.core().kind() == OpKind::Contraction);
        Self {
            name: node.name().to_owned(),
            operator: node.operator().to_owned(),
            details: node.details().clone(),
            is_costly: reads_weights || multiplies,
            own_error: 0.0,
            may_overflow: false,
        }
    }

    /// The names of the modules or layers that it is in, outermost first, with `*` for each index of a layer.
    pub(super) fn folded_layers(&self) -> Vec<String> {
        let module = &self.details.module;
        if !module.is_empty() {
            return module.split('.').map(fold_indices).collect();
        }
        let (layers, _) = self.name.rsplit_once('/').unwrap_or_default();
        let parts = layers.split('/').filter(|part| !part.is_empty());
        parts.map(fold_indices).collect()
    }

    /// The last part of its name.
    pub(super) fn own_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// What it has in common with its like in other layers. Exporters that name the module number their nodes
    /// through the whole model, so there its line of code tells its job.
    fn job(&self) -> (Vec<String>, String, String) {
        let place = if self.details.module.is_empty() {
            self.own_name()
        } else {
            &self.details.location
        };
        (
            self.folded_layers(),
            place.to_owned(),
            self.operator.clone(),
        )
    }

    fn priority(&self) -> f64 {
        if self.is_costly {
            self.own_error / COST_RATIO
        } else {
            self.own_error
        }
    }
}

/// Whether a value is constant, and more than one of its axes is longer than one.
pub(super) fn is_matrix_of_weights(value: &Held) -> bool {
    let long_axes = value.ty().shape.iter().filter(|&&size| size > 1);
    value.is_constant() && value.ty().dtype.is_float() && long_axes.count() > 1
}

/// `layer.3` becomes `layer.*`. A number that is part of a word, as in `fc2`, tells jobs apart and stays.
fn fold_indices(part: &str) -> String {
    let mut folded = String::new();
    let mut is_index = true;
    for letter in part.chars() {
        if !(is_index && letter.is_ascii_digit()) {
            folded.push(letter);
            is_index = matches!(letter, '.' | '_' | '#');
        } else if !folded.ends_with('*') {
            folded.push('*');
        }
    }
    folded
}

/// The candidates of a model in their groups. A group goes by its position, which follows the order of execution.
pub(super) struct NodeGroups {
    pub(super) candidates: Vec<CandidateNode>,
    /// The positions of each group's candidates.
    pub(super) groups: Vec<Vec<usize>>,
}

impl NodeGroups {
    /// A node that ran several times, as in a loop, counts once, at its worst.
    pub(super) fn new(runs: Vec<CandidateNode>) -> Self {
        let mut candidates = Vec::<CandidateNode>::new();
        let mut groups = Vec::new();
        let mut by_name = HashMap::new();
        let mut by_job = HashMap::new();
        for run in runs {
            let name = (run.name.clone(), run.operator.clone());
            let position = *by_name.entry(name).or_insert(candidates.len());
            if let Some(earlier) = candidates.get_mut(position) {
                earlier.is_costly |= run.is_costly;
                earlier.own_error = earlier.own_error.max(run.own_error);
                earlier.may_overflow |= run.may_overflow;
                continue;
            }
            let group = *by_job.entry(run.job()).or_insert(groups.len());
            if group == groups.len() {
                groups.push(Vec::new());
            }
            groups[group].push(position);
            candidates.push(run);
        }
        Self { candidates, groups }
    }

    pub(super) fn members(&self, group: usize) -> impl Iterator<Item = &CandidateNode> {
        self.groups[group].iter().map(|&at| &self.candidates[at])
    }

    /// The member that loses most.
    pub(super) fn worst(&self, group: usize) -> &CandidateNode {
        let mut worst = &self.candidates[self.groups[group][0]];
        for member in self.members(group) {
            if member.own_error > worst.own_error {
                worst = member;
            }
        }
        worst
    }

    /// All groups, first those that lose most for their cost.
    pub(super) fn by_own_error(&self) -> Vec<usize> {
        let priority = |group: usize| self.worst(group).priority();
        let mut ranked: Vec<_> = (0..self.groups.len()).collect();
        ranked.sort_by(|&a, &b| priority(b).total_cmp(&priority(a)));
        ranked
    }

    /// A pattern for each node of these groups. What a shell or a terminal would act on is left to a wildcard.
    pub(super) fn names(&self, groups: &[usize]) -> Vec<String> {
        let members = groups.iter().flat_map(|&group| self.members(group));
        members.map(|member| harmless(&member.name)).collect()
    }

    /// The `ranked` groups in few bundles, for a search that need not tell them all apart.
    ///
    /// The first are each a bundle. Of the others, cheap ones are bundled by operator and costly ones in ever longer
    /// runs. That keeps a search short where no layers repeat and many nodes each lose a little.
    pub(super) fn bundles(&self, ranked: &[usize]) -> Vec<Vec<usize>> {
        let (first, others) = ranked.split_at(ranked.len().min(UNBUNDLED));
        let mut bundles: Vec<_> = first.iter().map(|&group| vec![group]).collect();
        let mut by_operator = HashMap::new();
        let mut by_run = HashMap::new();
        let mut costly_groups = 0_usize;
        for &group in others {
            let node = self.worst(group);
            let position = if node.is_costly {
                costly_groups += 1;
                *by_run.entry(costly_groups.ilog2()).or_insert(bundles.len())
            } else {
                *by_operator.entry(&node.operator).or_insert(bundles.len())
            };
            if position == bundles.len() {
                bundles.push(Vec::new());
            }
            bundles[position].push(group);
        }
        bundles
    }

    /// The groups of few `bundles` with which the model works, if any do. The `settled` ones are kept in any case.
    ///
    /// It keeps ever more of the bundles, in their order, until the model works, and then lets go of all that it can.
    pub(super) fn search(
        &self,
        settled: &[usize],
        bundles: &[Vec<usize>],
        works: impl Fn(&[String]) -> Result<bool>,
    ) -> Result<Option<Vec<usize>>> {
        let is_enough = |further: &[Vec<usize>]| {
            let mut kept = further.concat();
            kept.extend(settled);
            works(&self.names(&kept))
        };
        let mut count = 0;
        while count < bundles.len() {
            count = (2 * count).clamp(1, bundles.len());
            if is_enough(&bundles[..count])? {
                let needed = minimise(bundles[..count].to_vec(), is_enough)?;
                return Ok(Some(needed.concat()));
            }
        }
        Ok(None)
    }
}

/// The text as a pattern, with a wildcard for each letter that a shell or a terminal would act on.
pub(super) fn harmless(text: &str) -> String {
    let needs_escape = |letter: char| letter.escape_debug().len() > 1;
    text.replace(needs_escape, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_index_of_a_layer_is_folded() {
        let parts = ["layer.12", "7", "layer2.0.conv1", "fc2", "block_3", "F#1"];
        let folded = ["layer.*", "*", "layer2.*.conv1", "fc2", "block_*", "F#*"];
        assert_eq!(parts.map(fold_indices), folded);
    }
}
