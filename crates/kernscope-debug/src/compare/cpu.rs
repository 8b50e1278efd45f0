//! The comparison with the CPU backend: which steps are wrong, and which node of a fused step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::Result;
use parking_lot::Mutex;

use super::steps::{Referee, Wrong};
use crate::case::{unless_refused, watcher};
use crate::text::{listed, quoted};
use crate::walk::{Held, Node, Observer, Ran, Setting, walk};
use crate::{Case, Diagnosis, Finding, FindingKind};

pub(super) fn compare(case: &Case<'_>, diagnosis: &mut Diagnosis) -> Result<()> {
    let referee = Arc::new(Mutex::new(Referee::new()));
    let run = case.watch(watcher(&referee, Referee::see));
    let Referee {
        summaries,
        wrong,
        unjudged,
        ..
    } = std::mem::replace(&mut *referee.lock(), Referee::new());
    let sources = match run {
        // A wrong result can become an index that is out of range.
        Err(error) if !wrong.is_empty() => {
            diagnosis
                .notes
                .push(format!("The run did not end: {error}"));
            Vec::new()
        }
        run => run?.source_nodes(),
    };
    if !unjudged.is_empty() {
        let ops = listed(&Vec::from_iter(unjudged));
        diagnosis.notes.push(format!(
            "Not compared, for want of a result on the CPU: {ops}."
        ));
    }
    diagnosis.steps = summaries;

    let alone = run_alone(case, &wrong)?;
    let mut reported = HashSet::new();
    for step in wrong {
        let operator = |node: &str| {
            sources
                .iter()
                .find(|source| source.name == node)
                .map(|source| &*source.op)
        };
        let findings =
            blame(&step, &alone)
                .into_iter()
                .map(|(kind, node, Wrong { index, message, .. })| {
                    let finding = Finding::new(
                        kind,
                        &node,
                        operator(&node).unwrap_or(&step.kernel.op),
                        message,
                    );
                    let nodes = if kind == FindingKind::Fusion {
                        step.kernel.nodes.clone()
                    } else {
                        vec![node]
                    };
                    Finding {
                        index,
                        nodes,
                        ..finding
                    }
                });
        diagnosis
            .findings
            .extend(findings.filter(|finding| reported.insert(finding.node.clone())));
    }
    Ok(())
}

/// The nodes of a wrong step that are wrong alone too, or else the fusion itself.
fn blame(step: &Wrong, alone: &HashMap<String, Wrong>) -> Vec<(FindingKind, String, Wrong)> {
    let kernel = quoted(&step.kernel.name);
    let nodes = &step.kernel.nodes;
    let with = |wrong: &Wrong, remark: String| Wrong {
        message: format!("{}\n{remark}", wrong.message),
        ..wrong.clone()
    };
    let last = nodes.last().unwrap_or(&step.kernel.name).clone();
    if nodes.len() < 2 {
        return vec![(
            FindingKind::Mismatch,
            last,
            with(step, format!("Its kernel is {kernel}.")),
        )];
    }
    let guilty = nodes.iter().filter_map(|node| {
        let remark = format!("It is wrong alone, and in the fused kernel {kernel}.");
        Some((
            FindingKind::Mismatch,
            node.clone(),
            with(alone.get(node)?, remark),
        ))
    });
    let guilty: Vec<_> = guilty.collect();
    if !guilty.is_empty() {
        return guilty;
    }
    let remark = format!(
        "The kernel {kernel} runs {}. Each is right alone, so the fusion is at fault.",
        listed(nodes)
    );
    vec![(FindingKind::Fusion, last, with(step, remark))]
}

/// Judges each node of the fused steps as it runs alone, and returns those that are wrong.
fn run_alone(case: &Case<'_>, steps: &[Wrong]) -> Result<HashMap<String, Wrong>> {
    let fused = steps
        .iter()
        .map(|step| &step.kernel.nodes)
        .filter(|nodes| nodes.len() > 1);
    let suspects: HashSet<_> = fused.flatten().cloned().collect();
    if suspects.is_empty() {
        return Ok(HashMap::new());
    }
    let trial = Arc::new(Mutex::new(Trial {
        suspects,
        wrong: HashMap::new(),
    }));
    unless_refused(walk(case, &trial))?;
    Ok(std::mem::take(&mut trial.lock().wrong))
}

struct Trial {
    suspects: HashSet<String>,
    wrong: HashMap<String, Wrong>,
}

impl Observer for Trial {
    type Note = ();

    fn given(&mut self, _: &str, _: &Held) -> Result<()> {
        Ok(())
    }

    fn node(&mut self, node: &Node<'_>, _: &[()]) -> Result<(Ran, Vec<()>)> {
        let referee = Arc::new(Mutex::new(Referee::new()));
        let watcher = self
            .suspects
            .contains(node.name())
            .then(|| watcher(&referee, Referee::see));
        let ran = node.run_on(
            &node.inputs,
            Setting {
                watcher,
                ..Setting::default()
            },
        )?;
        if let Some(wrong) = referee.lock().wrong.first() {
            self.wrong
                .entry(node.name().to_owned())
                .or_insert_with(|| wrong.clone());
        }
        let notes = vec![(); ran.outputs.len()];
        Ok((ran, notes))
    }
}
