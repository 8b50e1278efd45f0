//! Finds the nodes that a file in mixed precision must have in `f32`. Each trial is of the converted file itself.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use kernscope_graph::NodeDetails;
use kernscope_runtime::{PlanCache, PlanOptions, Selection};
use kernscope_tensor::{DType, Result, bail, ensure};

use super::baseline::{Baseline, OutputErrors, tolerance_of};
use super::groups::{NodeGroups, SEARCHING};
use super::{patterns, ranges, ranker};
use crate::case::{Case, Subject};
use crate::progress::{ProgressMeter, SearchCallback, SearchProgress};
use crate::wording::listed;

/// A search aims this far within the tolerance, since another runtime rounds in another way.
const SEARCH_MARGIN: f64 = 2.0;

/// The settings of a repair.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RepairOptions {
    tolerance: Option<f64>,
    on_progress: SearchCallback,
}

impl RepairOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the greatest error of an output, as a share of the size of its row. It must be between 0 and 1.
    /// The default is 16 units in the last place, which is 0.016 for `f16`.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = Some(tolerance);
        self
    }

    /// Calls a function after each node of each trial. If it breaks, the repair fails as interrupted.
    pub fn on_progress(
        mut self,
        callback: impl Fn(&SearchProgress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = SearchCallback::new(callback);
        self
    }
}

/// A model that can be written in mixed precision.
pub trait Convertible {
    /// The model with these nodes in `f32`, and the others in half precision where they can be.
    fn convert(&self, kept: &KeptNodes) -> Result<MixedModel>;
}

/// A model in mixed precision. It has the inputs and the outputs of its source, and its nodes keep their names.
#[non_exhaustive]
pub struct MixedModel {
    subject: Box<dyn Subject>,
    half_nodes: HashMap<(String, String), DType>,
}

impl MixedModel {
    /// `half_nodes` has the 16-bit float of each node that uses one, by the node's name and operator.
    pub fn new(subject: Box<dyn Subject>, half_nodes: HashMap<(String, String), DType>) -> Self {
        Self {
            subject,
            half_nodes,
        }
    }
}

/// The nodes that compute in `f32`: those that patterns select, and those that no trial can check.
#[derive(Clone, Debug)]
pub struct KeptNodes {
    selection: Selection,
    /// The name and the operator of each node that the inputs reach.
    reached: HashSet<(String, String)>,
}

impl KeptNodes {
    /// Whether a pattern selects the node.
    pub fn selects(&self, name: &str, operator: &str, details: &NodeDetails) -> bool {
        self.selection.contains(name, operator, details)
    }

    /// Whether the inputs reach the node, or one of its name and operator in another branch.
    pub fn reaches(&self, name: &str, operator: &str) -> bool {
        self.reached
            .contains(&(name.to_owned(), operator.to_owned()))
    }

    fn with(&self, patterns: &[String]) -> Self {
        let mut kept = self.clone();
        for pattern in patterns {
            kept.selection.add(pattern);
        }
        kept
    }
}

/// What a repair has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// The nodes to convert the model with.
    pub kept: KeptNodes,
    /// The patterns that were found, beside any in the model's options.
    pub patterns: Vec<String>,
    /// The same, as they are typed in a shell.
    pub flags: String,
    /// The greatest error that was allowed.
    pub tolerance: f64,
    /// The errors of the file as it is.
    pub before: OutputErrors,
    /// The errors of the converted file.
    pub after: OutputErrors,
}

impl Case<'_> {
    /// Finds few nodes to have in `f32`, so that the converted model is right both fused and node by node.
    pub fn repair(&self, model: &dyn Convertible, options: &RepairOptions) -> Result<Repaired> {
        if let Some(tolerance) = options.tolerance {
            ensure!(
                tolerance > 0.0 && tolerance < 1.0,
                "the tolerance is {tolerance}, but must be between 0 and 1"
            );
        }
        // The file alone decides the precision of a trial.
        let plans = PlanCache::new(self.engine().clone(), PlanOptions::default());
        let mut source = self.with(self.model, &plans);
        source.progress = ProgressMeter::new(&options.on_progress);

        let mut kept = KeptNodes {
            selection: Selection::all(),
            reached: HashSet::new(),
        };
        let exact = model.convert(&kept)?;
        let exact_case = source.with(&*exact.subject, &plans);
        let baseline = Baseline::new(exact_case.outputs(PlanOptions::default())?);
        let not_finite = baseline.not_finite()?;
        ensure!(
            not_finite.is_empty(),
            "the output {} is not finite even with every node in f32; a check tells why",
            listed(&not_finite)
        );
        let mut nodes = ranges::survey(&exact_case)?;

        kept.selection = self.plans.options().keep_f32.clone();
        for node in &nodes {
            kept.reached
                .insert((node.name.clone(), node.operator.clone()));
        }
        let half_nodes = model.convert(&kept)?.half_nodes;
        nodes.retain_mut(|node| {
            let half = half_nodes.get(&(node.name.clone(), node.operator.clone()));
            // `bf16` has the range of `f32`.
            node.may_overflow &= half == Some(&DType::F16);
            half.is_some()
        });
        let usual_tolerance = tolerance_of(half_nodes.into_values().chain([DType::F16]));
        let mut search = RepairSearch {
            source: &source,
            model,
            baseline,
            kept,
            groups: NodeGroups::new(nodes),
            tolerance: options.tolerance.or(usual_tolerance).unwrap_or_default(),
        };
        let (patterns, after) = search.run()?;

        source.progress.set_stage("measuring the original");
        Ok(Repaired {
            kept: search.kept.with(&patterns),
            flags: patterns::as_options(&patterns),
            patterns,
            tolerance: search.tolerance,
            before: search.baseline.errors(&source)?,
            after,
        })
    }
}

struct RepairSearch<'a> {
    source: &'a Case<'a>,
    model: &'a dyn Convertible,
    baseline: Baseline,
    /// The nodes that every trial keeps.
    kept: KeptNodes,
    groups: NodeGroups,
    tolerance: f64,
}

impl RepairSearch<'_> {
    /// The patterns, and the errors that they leave.
    ///
    /// Most models need only the nodes that may overflow. Those stay in any case, since other inputs may need them.
    fn run(&mut self) -> Result<(Vec<String>, OutputErrors)> {
        let mut overflowing: Vec<_> = (0..self.groups.groups.len()).collect();
        overflowing.retain(|&group| self.groups.members(group).any(|node| node.may_overflow));
        let first_patterns = patterns::fewest(&self.groups, &overflowing);
        let errors = self.errors(&first_patterns)?;
        if errors.fused.max(errors.node_by_node) <= self.tolerance {
            return Ok((first_patterns, errors));
        }

        self.measure_own_errors(&overflowing)?;
        let mut ranked = self.groups.by_own_error();
        ranked.retain(|group| overflowing.binary_search(group).is_err());
        let target = self.tolerance / SEARCH_MARGIN;
        let meets_target = |patterns: &[String]| self.is_within(target, patterns);
        let works = |patterns: &[String]| self.is_within(self.tolerance, patterns);
        self.source.progress.set_stage(SEARCHING);
        let bundles = self.groups.bundles(&ranked);
        let further = self.groups.search(&overflowing, &bundles, meets_target)?;
        let patterns = match further {
            Some(further) => {
                patterns::fewest_that_work(&self.groups, &[overflowing, further].concat(), works)?
            }
            None => vec!["*".to_owned()],
        };
        let errors = self.errors(&patterns)?;
        let error = errors.fused.max(errors.node_by_node);
        if error > self.tolerance {
            bail!(
                Unsupported,
                "even in f32 the outputs differ by {error:.1e} between a fused run and one node by node, \
                 where {:.1e} is allowed",
                self.tolerance
            );
        }
        Ok((patterns, errors))
    }

    /// Ranks the nodes where nothing overflows any more, since an infinity would hide what the later ones lose.
    fn measure_own_errors(&mut self, overflowing: &[usize]) -> Result<()> {
        let ranking = self.trial(&self.groups.names(overflowing), ranker::rank)?;
        let mut errors = HashMap::<String, f64>::new();
        for run in ranking.candidates {
            let error = errors.entry(run.name).or_default();
            *error = error.max(run.own_error);
        }
        for node in &mut self.groups.candidates {
            node.own_error = errors.get(&node.name).copied().unwrap_or_default();
        }
        Ok(())
    }

    fn is_within(&self, tolerance: f64, patterns: &[String]) -> Result<bool> {
        self.trial(patterns, |case| self.baseline.is_within(tolerance, case))
    }

    fn errors(&self, patterns: &[String]) -> Result<OutputErrors> {
        self.source.progress.set_stage("checking the repair");
        self.trial(patterns, |case| self.baseline.errors(case))
    }

    /// Does some work on the model as it is converted with these patterns.
    fn trial<T>(
        &self,
        patterns: &[String],
        work: impl FnOnce(&Case<'_>) -> Result<T>,
    ) -> Result<T> {
        let mixed = self.model.convert(&self.kept.with(patterns))?;
        work(&self.source.with(&*mixed.subject, self.source.plans))
    }
}
