//! Finds where a NaN or an infinity is made, and whether it matters.
//!
//! `plan` gathers statistics on the real plan, and `nodes` runs each node alone. Where statistics cannot settle a
//! node, `tracker` follows its elements on the host, by the rules in `dependence`, `marks` and `history`. Last, `fused`
//! examines the steps of the plan that have more bad values than their nodes had alone.

mod dependence;
mod evidence;
mod fault;
mod fused;
mod history;
mod marks;
mod nodes;
mod plan;
mod tracker;

use std::collections::HashSet;
use std::sync::Arc;

use fault::Conclusion;
use history::History;
use kernscope_tensor::{ErrorKind, Result};
use nodes::Examiner;
use parking_lot::Mutex;

use crate::case::Case;
use crate::diagnosis::{Diagnosis, FindingKind, Occurrence};
use crate::options::DebugOptions;
use crate::walk::walk;

impl Case<'_> {
    /// Names the nodes that make a NaN or an infinity, and the inputs and weights that hold one.
    ///
    /// It examines each step of the real plan, and then each node as it runs alone. A bad value that cannot affect an
    /// output is listed in [`Diagnosis::harmless`], and is no finding.
    pub fn check(&self, options: &DebugOptions) -> Result<Diagnosis> {
        let mut diagnosis = Diagnosis::new(self.engine().name(), None);
        self.describe_ports(&mut diagnosis);
        let (plan, plan_outcome) = plan::gather(self)?;
        diagnosis.steps = plan.summaries();
        if options.is_quick && plan.is_finite() {
            plan_outcome?;
            diagnosis.source_nodes = plan.source_nodes;
            return Ok(diagnosis);
        }

        let (mut examiner, mut walk_outcome) = examine_nodes(self, Examiner::default());
        if examiner.needs_finite_masks {
            (examiner, walk_outcome) = examine_nodes(self, Examiner::tracking_finite_masks());
        }
        let outcome = plan_outcome.and(walk_outcome);

        let mut faults = examiner.take_faults();
        for (fault, _) in &mut faults {
            fault.finding.occurs = Some(if plan.shows(&fault.finding) {
                Occurrence::Both
            } else {
                Occurrence::Nodes
            });
        }
        for fault in fused::faults(self, &plan, &examiner.seen)? {
            faults.push((fault, History::default()));
        }
        faults.sort_by_key(|(fault, _)| fault.position);

        // A tensor that has both NaNs and infinities is one finding, about its NaNs.
        let mut named = HashSet::new();
        for (fault, history) in faults {
            let is_given = matches!(fault.finding.kind, FindingKind::Input | FindingKind::Weight);
            let tensor = (fault.finding.node.clone(), is_given, fault.result);
            let conclusion = match outcome {
                Ok(()) => fault.conclude(&history),
                Err(_) => fault.conclude_early(&history),
            };
            match conclusion {
                Conclusion::Finding(finding) if named.insert(tensor) => {
                    diagnosis.findings.push(finding);
                }
                Conclusion::Harmless(finding) => diagnosis.harmless.push(finding),
                Conclusion::Finding(_) | Conclusion::Meant => {}
            }
        }

        if let Err(error) = outcome {
            // A NaN can become an index that is out of range, and is then just what the caller is looking for.
            if error.kind() != ErrorKind::Invalid || diagnosis.findings.is_empty() {
                return Err(error);
            }
            diagnosis
                .notes
                .push(format!("The run did not end: {error}"));
        }
        diagnosis.nodes = examiner.summaries;
        diagnosis.source_nodes = plan.source_nodes;
        diagnosis.locate_and_filter(self.model, options);
        Ok(diagnosis)
    }
}

/// Walks the model. If a node fails, what was found up to there comes back beside the error.
fn examine_nodes(case: &Case<'_>, examiner: Examiner) -> (Examiner, Result<()>) {
    let shared = Arc::new(Mutex::new(examiner));
    let outputs = walk(case, &shared);
    let mut examiner = std::mem::take(&mut *shared.lock());
    let outcome = outputs.map(|outputs| examiner.examine_outputs(&outputs));
    (examiner, outcome)
}
