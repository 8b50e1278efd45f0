//! Finds the bad values that only the real plan makes, and that none of the nodes has when it runs alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::TensorStatistics;
use kernscope_runtime::Watched;
use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

use super::evidence;
use super::fault::Fault;
use super::marks::{self, Mark};
use super::nodes::SeenNode;
use super::plan::PlanStatistics;
use super::tracker::{Taint, Tracked, Tracker};
use crate::case::{Case, unless_refused, watcher};
use crate::diagnosis::{Finding, Occurrence};
use crate::masks::MASKED;
use crate::op_properties;
use crate::wording::{listed, quoted};

/// The faults of the plan's own. `alone` has what each node gave in the walk.
pub(super) fn faults(
    case: &Case<'_>,
    plan: &PlanStatistics,
    alone: &HashMap<String, SeenNode>,
) -> Result<Vec<Fault>> {
    let mut follows_fault = Vec::new();
    let mut suspects = HashSet::new();
    for (position, result) in plan.results.iter().enumerate() {
        let nodes = result.kernel.nodes.iter();
        let mut nodes = nodes.filter_map(|name| alone.get(name));
        let is_finite = result.statistics.is_finite();
        let reads_fault = result.reads.iter().any(|&read| follows_fault[read]);
        follows_fault.push(!is_finite && (reads_fault || nodes.clone().any(|node| node.has_fault)));

        let explains = |node: &SeenNode| {
            let mut results = node.non_finite.iter();
            results.any(|alone| has_no_more_bad_values(&result.statistics, alone))
        };
        if !is_finite && !follows_fault[position] && !nodes.any(explains) {
            suspects.insert(position);
        }
    }
    if suspects.is_empty() {
        return Ok(Vec::new());
    }

    // The inputs of those steps were overwritten before anyone knew to look, so the plan runs again.
    let rerun = Arc::new(Mutex::new(Rerun {
        suspects,
        reads: plan
            .results
            .iter()
            .map(|result| result.reads.clone())
            .collect(),
        is_finite: plan
            .results
            .iter()
            .map(|result| result.statistics.is_finite())
            .collect(),
        origins: Vec::new(),
        findings: Vec::new(),
    }));
    unless_refused(case.watch(watcher(&rerun, Rerun::see)))?;
    let mut rerun = rerun.lock();

    let mut faults = Vec::new();
    let mut reported = HashSet::new();
    for (index, mut finding) in std::mem::take(&mut rerun.findings).into_iter().enumerate() {
        if !reported.insert((finding.node.clone(), finding.kind)) {
            continue;
        }
        let mut source_nodes = plan.source_nodes.iter();
        if let Some(source) = source_nodes.find(|source| source.name == finding.node) {
            finding.op = source.op.clone();
        }
        let position = alone
            .get(&finding.node)
            .map_or(usize::MAX, |node| node.position);
        let mut outputs = plan.outputs.iter();
        let reached = outputs.find(|&&(_, result)| rerun.origins.get(result) == Some(&Some(index)));
        faults.push(Fault {
            affects_output: true,
            reaches: reached.map(|(name, _)| name.clone()),
            ..Fault::new(finding, 0, position)
        });
    }
    Ok(faults)
}

fn has_no_more_bad_values(fused: &TensorStatistics, alone: &TensorStatistics) -> bool {
    fused.nans.count <= alone.nans.count
        && fused.positive.count <= alone.positive.count
        && fused.negative.count <= alone.negative.count
}

/// The watcher that examines the suspect results element by element. Results go by their positions in the plan.
struct Rerun {
    suspects: HashSet<usize>,
    /// For each result, the earlier ones that its step read, and whether it was finite.
    reads: Vec<Vec<usize>>,
    is_finite: Vec<bool>,
    /// For each result so far, the finding that its bad values stem from.
    origins: Vec<Option<usize>>,
    findings: Vec<Finding>,
}

impl Rerun {
    fn see(&mut self, step: &Watched<'_>) -> Result<()> {
        for output in 0..step.outputs.len() {
            let position = self.origins.len();
            // A model with random branches may run more steps this time.
            let mut origin = None;
            if self.is_finite.get(position) == Some(&false) {
                origin = self.reads[position]
                    .iter()
                    .find_map(|&read| self.origins[read]);
            }
            if origin.is_none()
                && self.suspects.contains(&position)
                && let Some(finding) = examine(step, output)?
            {
                origin = Some(self.findings.len());
                self.findings.push(finding);
            }
            self.origins.push(origin);
        }
        Ok(())
    }
}

/// The finding on one result of a step, unless all its infinities are masks.
fn examine(step: &Watched<'_>, output: usize) -> Result<Option<Finding>> {
    let Some(node) = step.kernel.nodes.last() else {
        return Ok(None);
    };
    let op = step.call.op();
    let (values, results) = step.read()?;
    let inputs = values
        .iter()
        .map(take_as_meant)
        .collect::<Result<Vec<_>>>()?;
    let result = &Arc::new(Tracker::default()).explain_op(op, &inputs, results)?[output];
    let Some((kind, elements)) = result.new_bad_values()?.into_iter().next() else {
        return Ok(None);
    };

    let mut finding = evidence::locate(kind, node, &step.kernel.op, &result.value, &elements);
    finding.message = format!(
        "The kernel {} runs {}.\n{}",
        quoted(&step.kernel.name),
        listed(&step.kernel.nodes),
        finding.message
    );
    finding.nodes = step.kernel.nodes.clone();
    finding.occurs = Some(Occurrence::Plan);
    let names = step.kernel.inputs.iter().map(|input| input.name.as_str());
    let elementwise_shape = op_properties::keeps_positions(op).then_some(result.value.shape());
    evidence::add_inputs(&mut finding, names.zip(&values), elementwise_shape)?;
    Ok(Some(finding))
}

/// Marks an input of a suspect step. No fault comes before that step, so what looks like a mask is one.
fn take_as_meant(value: &HostTensor) -> Result<Tracked> {
    let marks = marks::by_value(value, |number| {
        if number.is_nan() {
            Mark::Carried
        } else if number.is_infinite() {
            Mark::Mask
        } else if number <= -MASKED {
            Mark::FiniteMask
        } else {
            Mark::Plain
        }
    })?;
    Ok(Tracked {
        value: value.clone(),
        marks,
        taint: Taint::new(),
    })
}
