//! The check of the real plan. Each result is surveyed on the device, and nothing waits until the run ends.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::{Op, Tensor, TensorStatistics};
use kernscope_profiler::{Fate, Kernel, SourceNode};
use kernscope_runtime::{Engine, Watched};
use kernscope_tensor::{Result, TensorType};
use parking_lot::Mutex;

use super::evidence::{self, has};
use super::masks;
use super::nodes::{Examiner, Fault};
use crate::case::{flatten, unless_refused, watcher};
use crate::ledger::Ledger;
use crate::text::{listed, quoted};
use crate::{Case, Finding, FindingKind, Occurrence, StepSummary};

/// Surveys are fetched once this many wait, since each holds a buffer.
const MAX_WAITING: usize = 1024;

/// The results of a plan's steps, in order.
#[derive(Default)]
pub(super) struct Surveyed {
    results: Vec<Stored>,
    /// The result that each of the model's outputs is.
    outputs: Vec<(String, usize)>,
    nodes: Vec<SourceNode>,
}

struct Stored {
    kernel: Arc<Kernel>,
    ty: TensorType,
    survey: TensorStatistics,
    /// The earlier results that its step read.
    reads: Vec<usize>,
}

struct Surveyor {
    engine: Arc<Engine>,
    results: Vec<Stored>,
    writers: Ledger<usize>,
    waiting: Vec<(usize, Tensor)>,
}

/// Runs the plan. If the run fails, the results up to there come back beside its error.
pub(super) fn survey(case: &Case<'_>) -> Result<(Surveyed, Result<()>)> {
    let engine = case.engine();
    let surveyor = Surveyor {
        engine: engine.clone(),
        results: Vec::new(),
        writers: Ledger::new(),
        waiting: Vec::new(),
    };
    let surveyor = Arc::new(Mutex::new(surveyor));
    let run = case.watch(watcher(&surveyor, Surveyor::see));
    let mut surveyor = surveyor.lock();
    surveyor.fetch()?;
    let mut surveyed = Surveyed {
        results: std::mem::take(&mut surveyor.results),
        ..Surveyed::default()
    };
    let Ok(run) = run else {
        return Ok((surveyed, run.map(drop)));
    };
    for (name, output) in flatten(&case.model.output_names(), &run.outputs) {
        let writer = surveyor.writers.get(&engine.expose(output)?);
        surveyed
            .outputs
            .extend(writer.map(|&result| (name.to_owned(), result)));
    }
    surveyed.nodes = run.source_nodes();
    Ok((surveyed, Ok(())))
}

impl Surveyor {
    fn see(&mut self, step: &Watched<'_>) -> Result<()> {
        let reads: Vec<_> = step
            .inputs
            .iter()
            .filter_map(|input| self.writers.get(input).copied())
            .collect();
        for (ty, buffer) in step.call.outputs().iter().zip(step.outputs) {
            let result = self.results.len();
            let kernel = step.kernel.clone();
            if ty.dtype.is_float() && ty.bytes() > 0 {
                let words = Tensor::apply(
                    Op::TensorStatistics,
                    &[&self.engine.adopt(ty, buffer.clone())],
                )?;
                self.waiting
                    .extend(words.into_iter().map(|words| (result, words)));
            }
            self.writers.set(buffer, result);
            self.results.push(Stored {
                kernel,
                ty: ty.clone(),
                survey: TensorStatistics::default(),
                reads: reads.clone(),
            });
        }
        if self.waiting.len() < MAX_WAITING {
            Ok(())
        } else {
            self.fetch()
        }
    }

    fn fetch(&mut self) -> Result<()> {
        let fetched = self.engine.download(
            &self
                .waiting
                .iter()
                .map(|waiting| &waiting.1)
                .collect::<Vec<_>>(),
        )?;
        for ((result, _), words) in self.waiting.drain(..).zip(fetched) {
            let result = &mut self.results[result];
            result.survey = TensorStatistics::from_words(&words.to_vec()?, result.ty.dtype)?;
        }
        Ok(())
    }
}

impl Surveyed {
    pub(super) fn summaries(&self) -> Vec<StepSummary> {
        let summary = |Stored {
                           kernel, ty, survey, ..
                       }: &Stored| {
            StepSummary::new(&kernel.name, kernel.nodes.clone(), ty, survey)
        };
        self.results.iter().map(summary).collect()
    }

    pub(super) fn is_finite(&self) -> bool {
        self.results.iter().all(|result| result.survey.is_finite())
    }

    /// Whether the plan has what a node showed alone. Inputs, weights and folded nodes are the same in both.
    pub(super) fn shows(&self, Finding { node, kind, .. }: &Finding) -> bool {
        matches!(kind, FindingKind::Input | FindingKind::Weight)
            || self
                .nodes
                .iter()
                .any(|source| source.name == *node && source.fate == Fate::Folded)
            || self
                .results
                .iter()
                .any(|result| has(&result.survey, *kind) && result.kernel.nodes.contains(node))
    }

    /// The steps that make a bad value which none of their nodes has when it runs alone.
    pub(super) fn unexplained(&self, case: &Case<'_>, alone: &Examiner) -> Result<Vec<Fault>> {
        let mut faults = HashMap::new();
        let mut reported = HashSet::new();
        for (
            index,
            Stored {
                kernel,
                ty,
                survey,
                reads,
            },
        ) in self.results.iter().enumerate()
        {
            let inputs = reads.iter().map(|&read| &self.results[read].survey);
            let (Some(kind), Some(node)) = (evidence::novelty(inputs, survey), kernel.nodes.last())
            else {
                continue;
            };
            if kernel.nodes.iter().any(|node| alone.explains(node, kind))
                || !reported.insert((node, kind))
            {
                continue;
            }
            let op = self
                .nodes
                .iter()
                .find(|source| source.name == *node)
                .map_or(&kernel.op, |source| &source.op);
            let mut finding = evidence::locate(kind, node, op, ty, survey);
            let step = format!(
                "The kernel {} runs {}.\n",
                quoted(&kernel.name),
                listed(&kernel.nodes)
            );
            finding.message.insert_str(0, &step);
            (finding.nodes, finding.occurs) = (kernel.nodes.clone(), Some(Occurrence::Plan));
            let position = alone.seen.get(node).map_or(usize::MAX, |seen| seen.0);
            faults.insert(
                index,
                Fault {
                    finding,
                    position,
                    reaches: self.reach(index, kind),
                    vanishes_in: None,
                },
            );
        }
        if faults.is_empty() {
            Ok(Vec::new())
        } else {
            with_inputs(case, faults)
        }
    }

    /// The first output to which an unbroken line of bad results leads.
    fn reach(&self, origin: usize, kind: FindingKind) -> Option<String> {
        let mut tainted = HashSet::from([origin]);
        for (index, result) in self.results.iter().enumerate().skip(origin) {
            if has(&result.survey, kind) && result.reads.iter().any(|read| tainted.contains(read)) {
                tainted.insert(index);
            }
        }
        self.outputs
            .iter()
            .find(|(_, result)| tainted.contains(result))
            .map(|(name, _)| name.clone())
    }
}

/// The inputs of the faulty steps were overwritten before anyone knew to look, so the plan runs again.
/// That also clears the steps which only apply a mask.
fn with_inputs(case: &Case<'_>, faults: HashMap<usize, Fault>) -> Result<Vec<Fault>> {
    let state = Arc::new(Mutex::new((0, faults)));
    unless_refused(case.watch(watcher(&state, |(next, faults), step| {
        for ty in step.call.outputs() {
            if faults.contains_key(next) && masks::applies_mask(step)? == Some(true) {
                faults.remove(next);
            }
            if let Some(Fault { finding, .. }) = faults.get_mut(next) {
                let names = step.kernel.inputs.iter().map(|input| input.name.as_str());
                let places = evidence::keeps_places(step.call).then_some(&ty.shape);
                evidence::add_inputs(
                    finding,
                    names.zip(step.read()?.0.into_iter().map(Ok)),
                    places,
                )?;
            }
            *next += 1;
        }
        Ok(())
    })))?;
    let mut faults: Vec<_> = state.lock().1.drain().collect();
    faults.sort_by_key(|(index, _)| *index);
    Ok(faults.into_iter().map(|(_, fault)| fault).collect())
}
