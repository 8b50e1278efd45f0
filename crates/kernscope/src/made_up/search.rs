//! Looks for sizes that a model accepts, where it refuses the first guess.
//!
//! The search climbs: it changes the sizes that the failing node depends on, and keeps the first change with which
//! the model gets further. The order of the changes matters, since a size of 1 passes any node that broadcasts.
//! So it goes from the likeliest sizes to the smallest, and touches a batch last.

use std::collections::{HashMap, HashSet, VecDeque};

use kernscope_graph::CustomOp;
use kernscope_onnx::ModelNode;
use kernscope_tensor::Shape;

use super::config::ModelConfig;
use super::conventions::AxisMeaning;
use super::dry_run::RefusingNode;
use super::trials::{TrialResult, Trials};
use super::variables::SizeVariables;

const IMAGE_SIDES: &[usize] = &[
    224, 256, 384, 512, 48, 32, 64, 28, 96, 112, 160, 192, 299, 320, 416, 448, 640, 768, 1024,
];
/// A second of speech, and the chunks that streaming models take.
const SAMPLE_COUNTS: &[usize] = &[16_000, 512];
/// Colour, grey, and the latents of diffusion models.
const CHANNEL_COUNTS: &[usize] = &[3, 1, 4];
const POWERS_OF_TWO: &[usize] = &[256, 512, 1024, 2048, 4096, 64, 32, 16];
/// Every size up to this one is tried, last of all.
const MAX_SMALL_SIZE: usize = 64;
/// Bisection looks for a size of at most this many bits.
const SIZE_BITS: u32 = 19;
/// No change may make the inputs larger than this many elements in all, unless they already were.
const MAX_ELEMENTS: usize = 1 << 26;
/// Only this many sets of variables are changed at a node, the nearest to it first.
const MAX_GROUPS: usize = 12;

/// A size for each variable, and what the model makes of them.
#[derive(Clone)]
pub(super) struct SizeCandidate {
    pub(super) sizes: Vec<usize>,
    pub(super) result: TrialResult,
}

/// The ways to find another size.
#[derive(Clone, Copy)]
enum Tactic {
    /// The sizes that are common for the meaning of the axis.
    Common,
    /// The sizes of the failing node's operands, such as the channels of a filter.
    Operands,
    /// The sizes that the model declares for the outputs that differ from them.
    Declared,
    PowersOfTwo,
    /// The size with which one operand's size comes to equal another's.
    Bisection,
    Small,
}

/// The best sizes that the budget allows to be found.
pub(super) fn search(
    model: &kernscope_onnx::Model,
    custom_ops: &[CustomOp],
    variables: &SizeVariables,
    config: &ModelConfig,
) -> SizeCandidate {
    let nodes = model.nodes();
    let mut trials = Trials::new(model, custom_ops, variables, config, nodes.len());
    let first = SizeCandidate {
        sizes: variables.first_guess.clone(),
        result: trials.try_sizes(&variables.first_guess),
    };
    if first.result.obstacle.is_none() {
        return first;
    }
    let mut search = SizeSearch {
        variables,
        trials,
        producers: producers(&nodes),
        max_elements: elements(variables, &first.sizes).max(MAX_ELEMENTS),
        best: first,
    };
    search.climb();
    search.undo_needless_changes();
    search.best
}

struct SizeSearch<'a> {
    variables: &'a SizeVariables<'a>,
    trials: Trials<'a>,
    producers: HashMap<&'a str, Vec<&'a ModelNode>>,
    max_elements: usize,
    best: SizeCandidate,
}

impl SizeSearch<'_> {
    fn climb(&mut self) {
        while !self.best.result.fit.runs() && self.step() {}
        // Files may declare stale shapes for their outputs, so matching those gets less time.
        self.trials.allow_a_quarter();
        while self.best.result.fit.runs() && self.step() {}
    }

    /// Puts back each size that the model turns out to take as it was first guessed.
    fn undo_needless_changes(&mut self) {
        self.trials.allow_a_quarter();
        for (variable, &guess) in self.variables.first_guess.iter().enumerate() {
            if self.best.sizes[variable] != guess
                && let Some(candidate) = self.try_change(&[variable], guess)
                && candidate.result.fit >= self.best.result.fit
            {
                self.best = candidate;
            }
        }
    }

    /// Looks for a change that gets past the obstacle, and returns whether it has made one.
    fn step(&mut self) -> bool {
        use Tactic::{Bisection, Common, Declared, Operands, PowersOfTwo, Small};
        let Some(obstacle) = self.best.result.obstacle.clone() else {
            return false;
        };
        let (batches, others): (Vec<_>, Vec<_>) = self
            .variables_behind(&obstacle)
            .into_iter()
            .partition(|&variable| self.meaning(variable) == AxisMeaning::Batch);
        let mut rounds = vec![self.groups(&others)];
        let tactics: &[Tactic] = if self.best.result.fit.runs() {
            &[Declared, Common, Bisection]
        } else {
            rounds.push(self.groups(&batches));
            &[Common, Operands, PowersOfTwo, Bisection, Small]
        };
        for groups in rounds {
            for &tactic in tactics {
                if self.apply(tactic, &groups, &obstacle) {
                    return true;
                }
            }
        }
        false
    }

    /// Tries a tactic on each group, and returns whether it has found better sizes.
    fn apply(&mut self, tactic: Tactic, groups: &[Vec<usize>], obstacle: &RefusingNode) -> bool {
        // Deep in a large model each trial is dear, and one tactic must not starve those after it.
        self.trials.hold_back_half();
        let mut changes = Vec::new();
        for group in groups {
            let sizes = match tactic {
                Tactic::Bisection => {
                    return groups.iter().any(|group| self.bisect(group, obstacle));
                }
                Tactic::Common => common_sizes(self.meaning(group[0])).to_vec(),
                Tactic::Operands => operand_sizes(obstacle, self.best.sizes[group[0]]),
                Tactic::Declared => obstacle.sizes.clone(),
                Tactic::PowersOfTwo => POWERS_OF_TWO.to_vec(),
                Tactic::Small => (1..=MAX_SMALL_SIZE).collect(),
            };
            changes.extend(sizes.into_iter().map(|size| (group, size)));
        }
        if let Tactic::Small = tactic {
            // A decoder that takes one token at a time is the commonest case, so all groups try 1 first.
            changes.sort_by_key(|&(_, size)| size);
        }
        for (group, size) in changes {
            if let Some(candidate) = self.try_change(group, size)
                && self.keep_if_better(&candidate)
            {
                return true;
            }
        }
        false
    }

    /// Finds which of the obstacle's figures follow the group, and tries to make each equal one of the others.
    fn bisect(&mut self, group: &[usize], obstacle: &RefusingNode) -> bool {
        let size = self.best.sizes[group[0]];
        let figures = figures_of(obstacle);
        let mut neighbours = [size.saturating_mul(2), size / 2].into_iter();
        let Some(moved) = neighbours.find_map(|neighbour| {
            let candidate = self.try_change(group, neighbour)?;
            self.figures_at_same_obstacle(&candidate)
        }) else {
            return false;
        };
        let mut followers = Vec::new();
        let mut targets = Vec::new();
        for (index, (&before, &after)) in figures.iter().zip(&moved).enumerate() {
            if before == after {
                targets.push(before);
            } else {
                followers.push(index);
            }
        }
        targets.sort_unstable();
        targets.dedup();
        for &target in targets.iter().rev() {
            for &follower in &followers {
                if self.bisect_towards(group, follower, target) {
                    return true;
                }
            }
        }
        false
    }

    /// Builds a size from its highest bit down, so that the first to pass is also the roundest.
    fn bisect_towards(&mut self, group: &[usize], follower: usize, target: usize) -> bool {
        let current = self.best.sizes[group[0]];
        let mut too_small = 0;
        for bit in (0..SIZE_BITS).rev() {
            let size = too_small + (1 << bit);
            let Some(candidate) = self.try_change(group, size) else {
                continue;
            };
            if self.keep_if_better(&candidate) {
                return true;
            }
            let is_too_small = match self.figures_at_same_obstacle(&candidate) {
                Some(figures) => figures[follower] < target,
                // An earlier node has refused it, so it lies too far from the size that passed that node.
                None => size < current,
            };
            if is_too_small {
                too_small = size;
            }
        }
        false
    }

    fn figures_at_same_obstacle(&self, candidate: &SizeCandidate) -> Option<Vec<usize>> {
        let figures = figures_of(candidate.result.obstacle.as_ref()?);
        let best_figures = figures_of(self.best.result.obstacle.as_ref()?);
        let is_same =
            candidate.result.fit == self.best.result.fit && figures.len() == best_figures.len();
        is_same.then_some(figures)
    }

    /// Tries the best sizes with a group set to `size`, unless that is too large or the budget is spent.
    fn try_change(&mut self, group: &[usize], size: usize) -> Option<SizeCandidate> {
        if self.trials.are_spent() {
            return None;
        }
        // Values are checked only where they are few enough to fold, so a larger input would just hide their fault.
        let obstacle = self.best.result.obstacle.as_ref();
        let grows = group
            .iter()
            .any(|&variable| size > self.best.sizes[variable]);
        if grows && obstacle.is_some_and(|node| node.refused_values) {
            return None;
        }
        let mut sizes = self.best.sizes.clone();
        for &variable in group {
            sizes[variable] = size;
        }
        if elements(self.variables, &sizes) > self.max_elements {
            return None;
        }
        let result = self.trials.try_sizes(&sizes);
        Some(SizeCandidate { sizes, result })
    }

    fn keep_if_better(&mut self, candidate: &SizeCandidate) -> bool {
        let is_better = candidate.result.fit > self.best.result.fit;
        if is_better {
            self.best = candidate.clone();
        }
        is_better
    }

    fn meaning(&self, variable: usize) -> AxisMeaning {
        self.variables.variables[variable].meaning
    }

    /// The open variables of the inputs that a node depends on, from the nearest input to the farthest.
    fn variables_behind(&self, obstacle: &RefusingNode) -> Vec<usize> {
        let demands = self.variables.demands.iter();
        let by_name: HashMap<&str, usize> = demands
            .map(|demand| demand.port.name.as_str())
            .zip(0..)
            .collect();
        let mut pending: VecDeque<&str> = obstacle.reads.iter().map(String::as_str).collect();
        let mut seen_tensors = HashSet::new();
        let mut seen_variables = HashSet::new();
        let mut variables = Vec::new();
        while let Some(tensor) = pending.pop_front() {
            if !seen_tensors.insert(tensor) {
                continue;
            }
            if let Some(&demand) = by_name.get(tensor) {
                let open = self.variables.affecting(demand).into_iter();
                variables.extend(open.filter(|&variable| seen_variables.insert(variable)));
            }
            for producer in self.producers.get(tensor).into_iter().flatten() {
                pending.extend(producer.reads.iter().map(String::as_str));
            }
        }
        variables
    }

    /// The sets of variables that are changed together: an image's height and width, a variable with those like
    /// it in other inputs, each variable alone, and at last all of them.
    fn groups(&self, variables: &[usize]) -> Vec<Vec<usize>> {
        let is_side = |variable: &usize| {
            matches!(
                self.meaning(*variable),
                AxisMeaning::Height | AxisMeaning::Width
            )
        };
        let mut groups = vec![variables.iter().copied().filter(is_side).collect()];
        for &variable in variables.iter().take(MAX_GROUPS) {
            groups.push(self.family_of(variable));
            groups.push(vec![variable]);
        }
        groups.truncate(MAX_GROUPS - 1);
        groups.push(variables.to_vec());
        let mut seen = HashSet::new();
        groups.retain(|group: &Vec<usize>| !group.is_empty() && seen.insert(group.clone()));
        groups
    }

    /// The open variables that are of one family with this one, and of its size.
    fn family_of(&self, variable: usize) -> Vec<usize> {
        let all = &self.variables.variables;
        let is_alike = |&other: &usize| {
            all[other].family == all[variable].family
                && !all[other].is_set
                && self.best.sizes[other] == self.best.sizes[variable]
        };
        (0..all.len()).filter(is_alike).collect()
    }
}

/// The nodes that give each tensor. The branches of an `If` may use the same names.
fn producers(nodes: &[ModelNode]) -> HashMap<&str, Vec<&ModelNode>> {
    let mut producers = HashMap::<_, Vec<_>>::new();
    for node in nodes {
        for output in node.outputs.iter().filter(|output| !output.is_empty()) {
            producers.entry(output.as_str()).or_default().push(node);
        }
    }
    producers
}

/// The elements of all the inputs.
fn elements(variables: &SizeVariables, sizes: &[usize]) -> usize {
    let shapes = variables.shapes(sizes).unwrap_or_default();
    let counts = shapes.iter().map(Shape::elements);
    counts.fold(0, usize::saturating_add)
}

fn common_sizes(meaning: AxisMeaning) -> &'static [usize] {
    match meaning {
        AxisMeaning::Height | AxisMeaning::Width => IMAGE_SIDES,
        AxisMeaning::Samples => SAMPLE_COUNTS,
        AxisMeaning::Channels => CHANNEL_COUNTS,
        AxisMeaning::Batch | AxisMeaning::Past | AxisMeaning::Length => &[],
    }
}

/// The sizes of a node's operands, from the nearest to `current` in ratio. Sizes of 1 and 2 wait for the last tactic,
/// since they often pass only by broadcasting.
fn operand_sizes(obstacle: &RefusingNode, current: usize) -> Vec<usize> {
    let distance = |size: usize| (size as f64 / current as f64).ln().abs();
    let mut sizes = obstacle.sizes.clone();
    sizes.retain(|&size| size > 2);
    sizes.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
    sizes
}

/// All the numbers that describe a node, in an order that is the same for any sizes of the inputs.
fn figures_of(obstacle: &RefusingNode) -> Vec<usize> {
    [obstacle.sizes.as_slice(), &obstacle.element_counts].concat()
}
