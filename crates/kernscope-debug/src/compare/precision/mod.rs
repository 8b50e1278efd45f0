//! What half precision costs a model, and which of its nodes must stay in `f32`.
//!
//! A comparison finds patterns for a run's options, and a `repair` finds them for a converted file. Both measure by a
//! `baseline`, search among `groups` of nodes in the order of the `ranker`, and then write `patterns`.

mod baseline;
mod groups;
mod patterns;
mod ranges;
mod ranker;
mod repair;

pub use baseline::OutputErrors;
use baseline::{Baseline, tolerance_of};
use groups::NodeGroups;
use kernscope_runtime::{PlanCache, Selection};
use kernscope_tensor::Result;
pub use repair::{Convertible, KeptNodes, MixedModel, RepairOptions, Repaired};

use crate::case::Case;
use crate::diagnosis::{Diagnosis, Finding, FindingKind, Occurrence, StepSummary};
use crate::wording::{counted, quoted};

/// The comparison with the same model in `f32`, node by node and in the outputs.
pub(super) fn compare(case: &Case<'_>, diagnosis: &mut Diagnosis) -> Result<()> {
    let ranking = ranker::rank(case)?;
    diagnosis.steps = ranking.summaries;
    let Some(tolerance) = tolerance_of(ranking.half_types) else {
        let note = "No node runs in half precision, so there is nothing to compare.";
        diagnosis.notes.push(note.to_owned());
        return Ok(());
    };

    let mut in_f32 = case.plans.options().clone();
    in_f32.keep_f32 = Selection::all();
    let baseline = Baseline::new(case.outputs(in_f32)?);
    for name in baseline.not_finite()? {
        diagnosis.unjudged.push(name.to_owned());
        diagnosis.notes.push(format!(
            "The output {} is not finite even with every node in f32; a check tells why.",
            quoted(name)
        ));
    }

    let fused_error = baseline.fused_error(case)?;
    diagnosis.notes.push(format!(
        "The outputs are off by {fused_error:.1e}, where {tolerance:.1e} is allowed."
    ));
    let works_fused = fused_error <= tolerance;
    if works_fused {
        case.progress.set_stage("running each node alone");
        let unfused_error = baseline.unfused_error(case)?;
        if unfused_error <= tolerance {
            return Ok(());
        }
        diagnosis.notes.push(format!(
            "Node by node they are off by {unfused_error:.1e}, so the model works only because it is fused."
        ));
    }

    let groups = NodeGroups::new(ranking.candidates);
    let works = |patterns: &[String]| {
        let plans = plans_keeping(case, patterns);
        baseline.is_within(tolerance, &case.with(case.model, &plans))
    };
    let mut ranked = groups.by_own_error();
    ranked.retain(|&group| groups.worst(group).own_error > 0.0);
    case.progress.set_stage(groups::SEARCHING);
    // Each group that stays is a finding, so each is tried alone.
    let alone: Vec<_> = ranked.iter().map(|&group| vec![group]).collect();
    let culprits = match groups.search(&[], &alone, works)? {
        Some(culprits) => {
            diagnosis.keep_f32 = patterns::fewest_that_work(&groups, &culprits, works)?;
            culprits
        }
        None => {
            diagnosis.keep_f32 = vec!["*".to_owned()];
            ranked.into_iter().take(1).collect()
        }
    };
    for culprit in culprits {
        let node = &groups.worst(culprit).name;
        let steps = diagnosis.steps.iter().filter(|step| step.nodes[0] == *node);
        if let Some(step) = steps.max_by(|a, b| a.own_error().total_cmp(&b.own_error())) {
            let others = groups.members(culprit).count() - 1;
            diagnosis.findings.push(finding(step, others, works_fused));
        }
    }
    let steps = &diagnosis.steps;
    diagnosis
        .findings
        .sort_by_cached_key(|finding| steps.iter().position(|step| step.nodes[0] == finding.node));
    if diagnosis.findings.is_empty() {
        // No node loses anything alone, so there is none to name, and yet the outputs are off.
        diagnosis.unjudged = case.model.output_names();
    }

    diagnosis.repair = Some(patterns::as_options(&diagnosis.keep_f32));
    let plans = plans_keeping(case, &diagnosis.keep_f32);
    let errors = baseline.errors(&case.with(case.model, &plans))?;
    diagnosis.notes.push(format!(
        "With the repair they are off by {:.1e}, and node by node by {:.1e}.",
        errors.fused, errors.node_by_node
    ));
    Ok(())
}

/// Plans with the case's options, which also keep the nodes of these patterns in `f32`.
fn plans_keeping(case: &Case<'_>, patterns: &[String]) -> PlanCache {
    let mut options = case.plans.options().clone();
    for pattern in patterns {
        options.keep_f32.add(pattern);
    }
    PlanCache::new(case.engine().clone(), options)
}

/// The finding on the worst node of a group, which has so many `others`.
fn finding(step: &StepSummary, others: usize, works_fused: bool) -> Finding {
    let mut message = format!("Given exact inputs, it is off by {:.1e}.", step.own_error());
    if let Some((min, max)) = step.min.zip(step.max) {
        message += &format!(" In f32 its values go from {min:.3e} to {max:.3e}.");
    }
    if others > 0 {
        let nodes = counted(others, "more node");
        message += &format!("\nIt stands for {nodes} like it in other layers.");
    }
    let mut finding = Finding::new(FindingKind::Precision, &step.nodes[0], &step.name, message);
    if works_fused {
        finding.occurs = Some(Occurrence::Nodes);
        finding.message += "\nThe model works here only because fused kernels keep such values in f32. \
                            A runtime that rounds each node's result gets it wrong.";
    }
    finding
}
