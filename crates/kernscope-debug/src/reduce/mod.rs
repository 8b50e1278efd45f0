//! Shrinks a model and its inputs to the least that still shows a finding.

mod capture;
mod excerpt;
mod sizes;
mod topology;

use std::collections::HashSet;
use std::sync::Arc;

use capture::Captured;
pub use excerpt::{Divisible, Excerpt, Link};
use kernscope_cpu::CpuBackend;
use kernscope_runtime::{Engine, PlanCache, Selection};
use kernscope_tensor::{HostTensor, Result, bail};
use topology::Topology;

use crate::case::{Case, unless_refused};
use crate::compare::resolve_names;
use crate::diagnosis::{Finding, FindingKind};
use crate::minimise::minimise;
use crate::options::{DebugOptions, Reference};
use crate::wording::quoted;

/// The smallest excerpt that was found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduced {
    /// The nodes and their inputs.
    pub excerpt: Excerpt,
    /// The reference's value of each output.
    pub expected: Vec<HostTensor>,
    /// The finding, as the excerpt shows it.
    pub finding: Finding,
    /// What it takes to be right, or `None` if the finding is that of a check.
    pub reference: Option<Reference>,
}

impl Case<'_> {
    /// Shrinks the model around its first finding. It returns `None` if there is no finding.
    ///
    /// With no `reference`, that is the first of a comparison with the CPU backend, or else of a check.
    pub fn reduce(
        &self,
        model: &dyn Divisible,
        reference: Option<&Reference>,
        options: &DebugOptions,
    ) -> Result<Option<Reduced>> {
        let resolved = match reference {
            Some(Reference::Saved(saved)) => Some(Reference::Saved(resolve_names(self, saved)?)),
            _ => None,
        };
        let reference = resolved.as_ref().or(reference);
        let references = match reference {
            Some(_) => vec![reference],
            // A wrong kernel can be the cause of a NaN, but a NaN makes no kernel wrong.
            None => vec![Some(&Reference::Cpu), None],
        };
        for reference in references {
            if let Some(finding) = self.findings(reference, options)?.into_iter().next() {
                let reducer = Reducer {
                    case: self,
                    model,
                    reference,
                    options,
                    finding,
                };
                return reducer.run().map(Some);
            }
        }
        Ok(None)
    }

    /// The findings of a comparison with the reference, or of a check if there is none.
    fn findings(
        &self,
        reference: Option<&Reference>,
        options: &DebugOptions,
    ) -> Result<Vec<Finding>> {
        let diagnosis = match reference {
            Some(reference) => self.compare(reference, options)?,
            None => self.check(options)?,
        };
        Ok(diagnosis.findings)
    }
}

/// The search for a small excerpt that shows one finding.
struct Reducer<'a> {
    case: &'a Case<'a>,
    model: &'a dyn Divisible,
    reference: Option<&'a Reference>,
    options: &'a DebugOptions,
    finding: Finding,
}

impl Reducer<'_> {
    /// Takes nodes from inside branches, loops and functions. If the finding needs one of those whole, as one in the
    /// stacking of a loop's results does, it takes them from the main graph.
    fn run(self) -> Result<Reduced> {
        let unrolled = capture::unrolled(self.case, self.saved())?;
        let mut suspects: HashSet<_> = self.finding.nodes.iter().cloned().collect();
        let mut suspect_groups = HashSet::new();
        for link in unrolled.iter().filter(|link| suspects.contains(&link.name)) {
            suspect_groups.insert(link.path[0]);
        }
        if unrolled.iter().any(|link| link.path.len() > 1)
            && let Some(reduced) = unless_refused(self.reduce(unrolled, &suspects))?
        {
            return Ok(reduced);
        }
        let links = self.model.links();
        for link in links
            .iter()
            .filter(|link| suspect_groups.contains(&link.path[0]))
        {
            suspects.insert(link.name.clone());
        }
        self.reduce(links, &suspects)
    }

    fn reduce(&self, links: Vec<Link>, suspects: &HashSet<String>) -> Result<Reduced> {
        let topology = Topology::new(links);
        let (nodes, values) = self.grow(&topology, topology.named(suspects))?;
        let nodes = minimise(nodes, |nodes| self.is_shown_by(&topology, nodes, &values))?;
        let mut excerpt = topology.excerpt(&nodes, &values).unwrap_or_default();
        // Saved tensors hold only for the inputs that they were computed from.
        if self.saved().is_empty() {
            excerpt = sizes::shrink(excerpt, |smaller| Ok(self.finding_in(smaller)?.is_some()))?;
        }
        let finding = self.finding_in(&excerpt)?;
        Ok(Reduced {
            expected: self.expected(&excerpt)?,
            excerpt,
            finding: finding.unwrap_or_else(|| self.finding.clone()),
            reference: self.reference.cloned(),
        })
    }

    /// Starts from the finding's own nodes, and takes in ever more neighbours until they show it.
    fn grow(&self, topology: &Topology, mut nodes: Vec<usize>) -> Result<(Vec<usize>, Captured)> {
        let mut hops = 1;
        loop {
            let values = capture::values(self.case, topology.reads(&nodes), self.saved())?;
            if self.is_shown_by(topology, &nodes, &values)? {
                return Ok((nodes, values));
            }
            let wider = topology.widen(&nodes, hops);
            if wider == nodes {
                bail!(
                    Unsupported,
                    "the finding in {} is gone once its nodes are written as a model of their own",
                    quoted(&self.finding.node)
                );
            }
            nodes = wider;
            hops *= 2;
        }
    }

    fn saved(&self) -> &[(String, HostTensor)] {
        match self.reference {
            Some(Reference::Saved(tensors)) => tensors,
            _ => &[],
        }
    }

    fn is_shown_by(&self, topology: &Topology, nodes: &[usize], values: &Captured) -> Result<bool> {
        match topology.excerpt(nodes, values) {
            Some(excerpt) => Ok(self.finding_in(&excerpt)?.is_some()),
            None => Ok(false),
        }
    }

    /// The finding as an excerpt shows it, if it does.
    fn finding_in(&self, excerpt: &Excerpt) -> Result<Option<Finding>> {
        let options = self.case.plans.options().clone();
        let plans = PlanCache::new(self.case.engine().clone(), options);
        let findings = self.with_case(excerpt, &plans, |case| {
            case.findings(self.reference, self.options)
        });
        let findings = unless_refused(findings)?.unwrap_or_default();
        Ok(findings
            .into_iter()
            .find(|other| self.is_same_finding(other)))
    }

    fn is_same_finding(&self, other: &Finding) -> bool {
        let shares_node = other
            .nodes
            .iter()
            .any(|node| self.finding.nodes.contains(node));
        // Any node of the excerpt will do for a loss of precision, which is that of its outputs.
        other.kind == self.finding.kind && (shares_node || other.kind == FindingKind::Precision)
    }

    /// The outputs as they were saved, or else on the CPU backend, in `f32` if that is the reference.
    fn expected(&self, excerpt: &Excerpt) -> Result<Vec<HostTensor>> {
        let mut options = self.case.plans.options().clone();
        if matches!(self.reference, Some(Reference::F32)) {
            options.keep_f32 = Selection::all();
        }
        let backend = Arc::new(CpuBackend::default());
        let cpu = Engine::new("cpu", backend, CpuBackend::registry());
        let plans = PlanCache::new(cpu, options.clone());
        let mut expected = Vec::new();
        for (name, ours) in self.with_case(excerpt, &plans, |case| case.outputs(options))? {
            let saved = self.saved().iter().find(|(other, _)| *other == name);
            expected.push(match saved {
                Some((_, theirs)) => theirs.cast(ours.dtype())?,
                None => ours,
            });
        }
        Ok(expected)
    }

    /// Does some work on an excerpt as a model of its own.
    fn with_case<T>(
        &self,
        excerpt: &Excerpt,
        plans: &PlanCache,
        work: impl FnOnce(&Case<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut inputs = Vec::new();
        for (name, value) in &excerpt.inputs {
            inputs.push((name.clone(), plans.engine().upload(value)?.into()));
        }
        let model = self.model.excerpt(excerpt)?;
        work(&Case::new(&*model, plans, inputs))
    }
}
