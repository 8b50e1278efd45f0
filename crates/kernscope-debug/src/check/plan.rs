//! The check of the real plan. The device gathers each result's statistics, and nothing waits until the run ends.

use std::sync::Arc;

use kernscope_graph::{Op, Tensor, TensorStatistics, ops};
use kernscope_profiler::{Fate, Kernel, SourceNode};
use kernscope_runtime::{Engine, Watched};
use kernscope_tensor::{Result, TensorType};
use parking_lot::Mutex;

use crate::buffer_notes::BufferNotes;
use crate::case::{Case, named_tensors, watcher};
use crate::diagnosis::{Finding, FindingKind, StepSummary};

/// Statistics are read back once this many wait, since each holds a buffer.
const MAX_WAITING: usize = 1024;

/// The statistics of one run of the real plan.
#[derive(Default)]
pub(super) struct PlanStatistics {
    /// Each result of each step, in order.
    pub(super) results: Vec<StepResult>,
    /// The model's outputs, each with its position among the results.
    pub(super) outputs: Vec<(String, usize)>,
    pub(super) source_nodes: Vec<SourceNode>,
}

/// One result of one step.
pub(super) struct StepResult {
    pub(super) kernel: Arc<Kernel>,
    ty: TensorType,
    pub(super) statistics: TensorStatistics,
    /// The positions of the earlier results that its step read.
    pub(super) reads: Vec<usize>,
}

/// The watcher that gathers them.
struct Gatherer {
    engine: Arc<Engine>,
    results: Vec<StepResult>,
    /// The position of the result that each buffer holds.
    contents: BufferNotes<usize>,
    /// Statistics that are still on the device, each with the position of its result.
    waiting: Vec<(usize, Tensor)>,
}

/// Runs the plan. If the run fails, the results up to there come back beside its error.
pub(super) fn gather(case: &Case<'_>) -> Result<(PlanStatistics, Result<()>)> {
    let engine = case.engine();
    let gatherer = Arc::new(Mutex::new(Gatherer {
        engine: engine.clone(),
        results: Vec::new(),
        contents: BufferNotes::default(),
        waiting: Vec::new(),
    }));
    let run = case.watch(watcher(&gatherer, Gatherer::see));
    let mut gatherer = gatherer.lock();
    gatherer.read_back()?;
    let mut plan = PlanStatistics {
        results: std::mem::take(&mut gatherer.results),
        ..PlanStatistics::default()
    };
    let run = match run {
        Ok(run) => run,
        Err(error) => return Ok((plan, Err(error))),
    };
    for (name, output) in named_tensors(&case.model.output_names(), &run.outputs) {
        if let Some(&position) = gatherer.contents.get(&engine.expose(output)?) {
            plan.outputs.push((name.to_owned(), position));
        }
    }
    plan.source_nodes = run.source_nodes();
    Ok((plan, Ok(())))
}

impl Gatherer {
    fn see(&mut self, step: &Watched<'_>) -> Result<()> {
        let reads: Vec<_> = step
            .inputs
            .iter()
            .filter_map(|input| self.contents.get(input).copied())
            .collect();
        for (ty, buffer) in step.call.outputs().iter().zip(step.outputs) {
            let position = self.results.len();
            if ty.dtype.is_float() && ty.bytes() > 0 {
                let result = self.engine.adopt(ty, buffer.clone());
                let words = Op::from(ops::ComputeStatistics)
                    .apply(&[&result])?
                    .swap_remove(0);
                self.waiting.push((position, words));
            }
            self.contents.set(buffer, position);
            self.results.push(StepResult {
                kernel: step.kernel.clone(),
                ty: ty.clone(),
                statistics: TensorStatistics::default(),
                reads: reads.clone(),
            });
        }
        if self.waiting.len() >= MAX_WAITING {
            self.read_back()?;
        }
        Ok(())
    }

    fn read_back(&mut self) -> Result<()> {
        let on_device: Vec<_> = self.waiting.iter().map(|(_, words)| words).collect();
        let on_host = self.engine.download(&on_device)?;
        for ((position, _), words) in self.waiting.drain(..).zip(on_host) {
            let result = &mut self.results[position];
            result.statistics = TensorStatistics::from_words(&words.to_vec()?, result.ty.dtype)?;
        }
        Ok(())
    }
}

impl PlanStatistics {
    pub(super) fn summaries(&self) -> Vec<StepSummary> {
        let summarise = |result: &StepResult| {
            let nodes = result.kernel.nodes.clone();
            StepSummary::new(&result.kernel.name, nodes, &result.ty, &result.statistics)
        };
        self.results.iter().map(summarise).collect()
    }

    pub(super) fn is_finite(&self) -> bool {
        self.results
            .iter()
            .all(|result| result.statistics.is_finite())
    }

    /// Whether the plan has what a node showed alone. Inputs, weights and folded nodes are the same in both.
    pub(super) fn shows(&self, finding: &Finding) -> bool {
        let is_folded = |node: &SourceNode| node.name == finding.node && node.fate == Fate::Folded;
        let stores_it = |result: &StepResult| {
            let is_bad = match finding.kind {
                FindingKind::Nan => result.statistics.nans.count > 0,
                _ => !result.statistics.is_finite(),
            };
            is_bad && result.kernel.nodes.contains(&finding.node)
        };
        matches!(finding.kind, FindingKind::Input | FindingKind::Weight)
            || self.source_nodes.iter().any(is_folded)
            || self.results.iter().any(stores_it)
    }
}
