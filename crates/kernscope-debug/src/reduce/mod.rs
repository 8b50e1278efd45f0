//! Shrinks a model and its inputs to the least that still shows a finding.

mod capture;
mod outline;
mod sizes;

use std::sync::Arc;

use capture::Captured;
use kernscope_cpu::CpuBackend;
use kernscope_runtime::{Engine, PlanCache, Selection};
use kernscope_tensor::{HostTensor, Result, bail};
use outline::Outline;

use crate::case::unless_refused;
use crate::minimise::minimise;
use crate::text::quoted;
use crate::{Case, DebugOptions, Finding, FindingKind, Reference, Subject};

/// A model from which some nodes can be taken to make another.
pub trait Divisible {
    /// The nodes of the main graph, each after those that it depends on.
    fn links(&self) -> Vec<Link>;

    /// The model of an excerpt, which takes its inputs in their order.
    fn excerpt(&self, excerpt: &Excerpt) -> Result<Box<dyn Subject>>;
}

/// A node, and the tensors that tie it to others.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Link {
    name: String,
    reads: Vec<String>,
    writes: Vec<String>,
}

impl Link {
    /// `reads` includes what the node's subgraphs take from around them.
    pub fn new(name: String, reads: Vec<String>, writes: Vec<String>) -> Self {
        Self {
            name,
            reads,
            writes,
        }
    }
}

/// Some nodes of a model, with values for all that they read from the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Excerpt {
    /// Positions in [`Divisible::links`], in increasing order.
    pub nodes: Vec<usize>,
    /// What was computed at run time.
    pub inputs: Vec<(String, HostTensor)>,
    /// What was constant.
    pub weights: Vec<(String, HostTensor)>,
    /// The results that none of the nodes reads.
    pub outputs: Vec<String>,
}

/// The least excerpt that was found.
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
        // A wrong kernel can be the cause of a NaN, but a NaN makes no kernel wrong.
        for reference in reference.map_or(vec![Some(&Reference::Cpu), None], |reference| {
            vec![Some(reference)]
        }) {
            if let Some(finding) = self.findings(reference, options)?.into_iter().next() {
                return Search {
                    case: self,
                    model,
                    reference,
                    options,
                    finding,
                }
                .run()
                .map(Some);
            }
        }
        Ok(None)
    }

    fn findings(
        &self,
        reference: Option<&Reference>,
        options: &DebugOptions,
    ) -> Result<Vec<Finding>> {
        let diagnosis = reference.map_or_else(
            || self.check(options),
            |reference| self.compare(reference, options),
        );
        Ok(diagnosis?.findings)
    }
}

struct Search<'a> {
    case: &'a Case<'a>,
    model: &'a dyn Divisible,
    reference: Option<&'a Reference>,
    options: &'a DebugOptions,
    finding: Finding,
}

impl Search<'_> {
    fn run(self) -> Result<Reduced> {
        let outline = Outline::new(self.model.links());
        let (nodes, values) = self.enclose(&outline)?;
        let cut = |nodes: &[usize]| outline.excerpt(nodes, &values);
        let nodes = minimise(nodes, |nodes| self.is_shown_by(cut(nodes).as_ref()))?;
        let mut excerpt = cut(&nodes).unwrap_or_default();
        // Saved tensors hold only for the inputs that they were computed from.
        if self.saved().is_empty() {
            excerpt = sizes::shrink(excerpt, |smaller| self.is_shown_by(Some(smaller)))?;
        }
        let finding = self
            .finding_in(&excerpt)?
            .unwrap_or_else(|| self.finding.clone());
        Ok(Reduced {
            expected: self.expected(&excerpt)?,
            excerpt,
            finding,
            reference: self.reference.cloned(),
        })
    }

    /// Starts from the finding's own nodes, and takes in ever more neighbours until they show it.
    fn enclose(&self, outline: &Outline) -> Result<(Vec<usize>, Captured)> {
        let mut nodes = outline.named(&capture::outermost(self.case, &self.finding.nodes)?);
        for hops in (0..).map(|round| 1_usize << round) {
            let values = capture::values(self.case, outline.reads(&nodes), self.saved())?;
            if self.is_shown_by(outline.excerpt(&nodes, &values).as_ref())? {
                return Ok((nodes, values));
            }
            let wider = outline.widen(&nodes, hops);
            if wider == nodes {
                break;
            }
            nodes = wider;
        }
        bail!(
            Unsupported,
            "the finding in {} is gone once its nodes are written as a model of their own",
            quoted(&self.finding.node)
        )
    }

    fn saved(&self) -> &[(String, HostTensor)] {
        if let Some(Reference::Saved(tensors)) = self.reference {
            tensors
        } else {
            &[]
        }
    }

    fn is_shown_by(&self, excerpt: Option<&Excerpt>) -> Result<bool> {
        Ok(excerpt
            .map_or(Ok(None), |excerpt| self.finding_in(excerpt))?
            .is_some())
    }

    fn finding_in(&self, excerpt: &Excerpt) -> Result<Option<Finding>> {
        let plans = PlanCache::new(
            self.case.engine().clone(),
            self.case.plans.options().clone(),
        );
        let findings = self.on(excerpt, &plans, |case| {
            case.findings(self.reference, self.options)
        });
        let is_same = |other: &Finding| {
            // Any node of the excerpt will do for a loss of precision, which is that of its outputs.
            other.kind == self.finding.kind
                && (other.kind == FindingKind::Precision
                    || other
                        .nodes
                        .iter()
                        .any(|node| self.finding.nodes.contains(node)))
        };
        Ok(unless_refused(findings)?
            .into_iter()
            .flatten()
            .find(is_same))
    }

    /// The outputs on the CPU backend, in `f32` if that is the reference, or else as they were saved.
    fn expected(&self, excerpt: &Excerpt) -> Result<Vec<HostTensor>> {
        let mut options = self.case.plans.options().clone();
        if matches!(self.reference, Some(Reference::F32)) {
            options.keep_f32 = Selection::all();
        }
        let cpu = Engine::new(
            "cpu",
            Arc::new(CpuBackend::default()),
            CpuBackend::registry(),
        );
        let outputs = self.on(excerpt, &PlanCache::new(cpu, options.clone()), |case| {
            case.outputs(options)
        })?;
        let saved = |(name, ours): (String, HostTensor)| match self
            .saved()
            .iter()
            .find(|saved| saved.0 == name)
        {
            Some((_, theirs)) => theirs.cast(ours.dtype()),
            None => Ok(ours),
        };
        outputs.into_iter().map(saved).collect()
    }

    fn on<T>(
        &self,
        excerpt: &Excerpt,
        plans: &PlanCache,
        work: impl FnOnce(&Case<'_>) -> Result<T>,
    ) -> Result<T> {
        let upload = |(name, value): &(String, HostTensor)| {
            Ok((name.clone(), plans.engine().upload(value)?.into()))
        };
        let inputs = excerpt.inputs.iter().map(upload).collect::<Result<_>>()?;
        work(&Case::new(&*self.model.excerpt(excerpt)?, plans, inputs))
    }
}
