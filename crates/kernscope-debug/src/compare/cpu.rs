//! The comparison with the CPU backend: which steps are wrong, and which node of a fused step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::Result;
use parking_lot::Mutex;

use super::steps::{Referee, WrongStep};
use crate::case::{Case, named_tensors, unless_refused, watcher};
use crate::diagnosis::{Diagnosis, Finding, FindingKind};
use crate::walk::{Held, NodeRun, Observer, Overrides, WalkNode, walk};
use crate::wording::{listed, quoted};

pub(super) fn compare(case: &Case<'_>, diagnosis: &mut Diagnosis) -> Result<()> {
    let referee = Arc::new(Mutex::new(Referee::default()));
    let run = case.watch(watcher(&referee, Referee::see));
    let referee = std::mem::take(&mut *referee.lock());
    let mut broken_outputs = Vec::new();
    let source_nodes = match run {
        Ok(run) => {
            for (name, output) in named_tensors(&case.model.output_names(), &run.outputs) {
                let buffer = case.engine().expose(output)?;
                if let Some(step) = referee.breakdown(&buffer) {
                    broken_outputs.push(broken_output(name, step));
                }
            }
            run.source_nodes()
        }
        // A wrong result can become an index that is out of range.
        Err(error) if !referee.wrong.is_empty() => {
            diagnosis
                .notes
                .push(format!("The run did not end: {error}"));
            Vec::new()
        }
        Err(error) => return Err(error),
    };
    diagnosis.steps = referee.summaries;
    diagnosis.unjudged = Vec::from_iter(referee.unjudged);
    if !diagnosis.unjudged.is_empty() {
        diagnosis.notes.push(format!(
            "Not compared, for want of a result on the CPU: {}.",
            listed(&diagnosis.unjudged)
        ));
    }

    let operators: HashMap<_, _> = source_nodes
        .iter()
        .map(|node| (&node.name, &node.op))
        .collect();
    let wrong_alone = run_fused_nodes_alone(case, &referee.wrong)?;
    // After a wrong step, an output that is not finite is only a consequence.
    let findings = if referee.wrong.is_empty() {
        broken_outputs
    } else {
        let steps = referee.wrong.iter();
        steps.flat_map(|step| blame(step, &wrong_alone)).collect()
    };
    let mut reported = HashSet::new();
    for mut finding in findings {
        if let Some(&operator) = operators.get(&finding.node) {
            finding.op = operator.clone();
        }
        if reported.insert(finding.node.clone()) {
            diagnosis.findings.push(finding);
        }
    }
    Ok(())
}

/// The finding on an output that is finite on the host and not on the device, although no step is wrong.
fn broken_output(output: &str, origin: &WrongStep) -> Finding {
    let kernel = &origin.kernel;
    let node = kernel.nodes.last().unwrap_or(&kernel.name);
    let message = format!(
        "{}\nSo the output {} is not finite, where on the CPU it is.\n\
         No step is off by more than rounding. The cause may be in an earlier one, such as a tiny value that became zero.",
        origin.message,
        quoted(output)
    );
    Finding {
        index: origin.index.clone(),
        ..Finding::new(FindingKind::Mismatch, node, &kernel.op, message)
    }
}

/// The findings on a wrong step: its nodes that are wrong alone too, or else the fusion itself.
fn blame(step: &WrongStep, wrong_alone: &HashMap<String, WrongStep>) -> Vec<Finding> {
    let kernel = quoted(&step.kernel.name);
    let nodes = &step.kernel.nodes;
    let last_node = nodes.last().unwrap_or(&step.kernel.name);
    let finding = |kind, node: &str, evidence: &WrongStep, remark: String| {
        let message = format!("{}\n{remark}", evidence.message);
        Finding {
            index: evidence.index.clone(),
            ..Finding::new(kind, node, &step.kernel.op, message)
        }
    };
    if nodes.len() < 2 {
        let remark = format!("Its kernel is {kernel}.");
        return vec![finding(FindingKind::Mismatch, last_node, step, remark)];
    }

    let mut findings = Vec::new();
    for node in nodes {
        if let Some(alone) = wrong_alone.get(node) {
            let remark = format!("It is wrong alone, and in the fused kernel {kernel}.");
            findings.push(finding(FindingKind::Mismatch, node, alone, remark));
        }
    }
    if findings.is_empty() {
        let remark = format!(
            "The kernel {kernel} runs {}. Each is right alone, so the fusion is at fault.",
            listed(nodes)
        );
        findings.push(Finding {
            nodes: nodes.clone(),
            ..finding(FindingKind::Fusion, last_node, step, remark)
        });
    }
    findings
}

/// Judges each node of the fused steps as it runs alone, and returns those that are wrong.
fn run_fused_nodes_alone(
    case: &Case<'_>,
    steps: &[WrongStep],
) -> Result<HashMap<String, WrongStep>> {
    let suspects: HashSet<_> = steps
        .iter()
        .filter(|step| step.kernel.nodes.len() > 1)
        .flat_map(|step| step.kernel.nodes.clone())
        .collect();
    if suspects.is_empty() {
        return Ok(HashMap::new());
    }
    let isolator = Arc::new(Mutex::new(Isolator {
        suspects,
        wrong: HashMap::new(),
    }));
    unless_refused(walk(case, &isolator))?;
    Ok(std::mem::take(&mut isolator.lock().wrong))
}

/// The observer that shows the steps of some nodes to a [`Referee`].
struct Isolator {
    suspects: HashSet<String>,
    wrong: HashMap<String, WrongStep>,
}

impl Observer for Isolator {
    type Note = ();

    fn given(&mut self, _: &str, _: &Held) -> Result<()> {
        Ok(())
    }

    fn node(&mut self, node: &WalkNode<'_>, _: &[()]) -> Result<(NodeRun, Vec<()>)> {
        let referee = Arc::new(Mutex::new(Referee::default()));
        let mut overrides = Overrides::default();
        if self.suspects.contains(node.name()) {
            overrides.watcher = Some(watcher(&referee, Referee::see));
        }
        let run = node.run_on(&node.inputs, overrides)?;
        if let Some(wrong) = referee.lock().wrong.first() {
            self.wrong
                .entry(node.name().to_owned())
                .or_insert_with(|| wrong.clone());
        }
        let notes = vec![(); run.outputs.len()];
        Ok((run, notes))
    }
}
