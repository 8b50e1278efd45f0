//! The comparison with tensors that another runtime saved.
//!
//! That runtime cannot be run on our intermediate results, so our nodes run on its: wherever a tensor was saved, the
//! walk goes on from the saved one.

mod follower;
mod names;
mod twin;

use std::collections::{HashMap, HashSet};

use follower::{Comparison, ContinueFrom, SavedTensors, follow, retry_suspects};
use kernscope_graph::Value;
use kernscope_tensor::{HostTensor, Result, ensure};
pub(crate) use names::resolve_names;

use super::distance::{self, Deviation, Yardstick, distance};
use crate::case::{Case, unless_refused};
use crate::diagnosis::{Diagnosis, Finding, FindingKind, StepSummary};
use crate::wording::{listed, quoted};

pub(super) fn compare(
    case: &Case<'_>,
    saved: &[(String, HostTensor)],
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let saved = without_inputs(case, &resolve_names(case, saved)?)?;
    let mut isolated = follow(case, &saved, ContinueFrom::Saved, 0)?;
    retry_suspects(case, &saved, &mut isolated)?;
    note_gaps(case, &saved, &isolated, diagnosis)?;
    diagnosis.findings = isolated
        .iter()
        .filter(|comparison| comparison.worst.is_wrong())
        .map(mismatch)
        .collect();

    let cumulative =
        unless_refused(follow(case, &saved, ContinueFrom::Own, 0))?.unwrap_or_default();
    let cumulative: HashMap<_, _> = cumulative
        .iter()
        .map(|comparison| (&comparison.tensor, comparison))
        .collect();
    if diagnosis.findings.is_empty() {
        for (name, fused) in case.outputs(case.plans.options().clone())? {
            if let Some(node_by_node) = cumulative.get(&name) {
                let finding = wrong_fusion(node_by_node, &fused, &saved[&name]);
                diagnosis.findings.extend(finding);
            }
        }
    }

    for comparison in &isolated {
        let own = comparison.worst;
        let whole = cumulative.get(&comparison.tensor);
        diagnosis.steps.push(StepSummary {
            error: Some(own.error),
            inherited: whole.map(|whole| (whole.worst.error - own.error).max(0.0)),
            tolerance: Some(own.tolerance.min(1.0)),
            ..comparison.summary.clone()
        });
    }
    Ok(())
}

/// The saved results. Any inputs among the tensors must be the case's own.
fn without_inputs(case: &Case<'_>, saved: &[(String, HostTensor)]) -> Result<SavedTensors> {
    let mut saved: SavedTensors = saved.iter().cloned().collect();
    for (name, input) in case.input_names.iter().zip(&case.inputs) {
        if let Some(theirs) = saved.remove(name)
            && let Value::Tensor(ours) = input
        {
            ensure!(
                distance(&ours.to_host()?, &theirs.cast(ours.dtype())?) == 0.0,
                "the saved tensors were computed from another value of the input {}",
                quoted(name)
            );
        }
    }
    ensure!(
        !saved.is_empty(),
        "no result is among the saved tensors; the model's outputs are {}",
        listed(&case.model.output_names())
    );
    Ok(saved)
}

/// Notes what could not be compared or judged. It is an error if nothing was compared.
fn note_gaps(
    case: &Case<'_>,
    saved: &SavedTensors,
    comparisons: &[Comparison],
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let outputs = case.model.output_names();
    let compared: HashSet<_> = comparisons.iter().map(|it| &it.tensor).collect();
    let mut strays: Vec<_> = saved
        .keys()
        .filter(|name| !compared.contains(name))
        .collect();
    strays.sort();
    ensure!(
        !compared.is_empty(),
        "no node makes the saved {}; the model's outputs are {}",
        listed(&strays),
        listed(&outputs)
    );
    let unsaved: Vec<_> = outputs
        .iter()
        .filter(|&name| !saved.contains_key(name) && !case.input_names.contains(name))
        .collect();
    let vague: Vec<_> = comparisons
        .iter()
        .filter(|comparison| comparison.is_vague && !comparison.worst.is_wrong())
        .map(|comparison| &comparison.tensor)
        .collect();

    let mut unjudged = HashSet::<&String>::new();
    for (names, reason) in [
        (&strays, "Not compared, since no node that ran makes them"),
        (
            &unsaved,
            "Not compared, since they are not among the saved tensors",
        ),
        (
            &vague,
            "They differ, but random numbers or rounding alone change them as much",
        ),
    ] {
        if !names.is_empty() {
            diagnosis
                .notes
                .push(format!("{reason}: {}.", listed(names)));
        }
        unjudged.extend(names);
    }
    if !vague.is_empty() {
        let advice = "To judge those, save more of the tensors before them.";
        diagnosis.notes.push(advice.to_owned());
    }
    let unjudged_outputs = outputs.iter().filter(|name| unjudged.contains(name));
    diagnosis.unjudged = unjudged_outputs.cloned().collect();
    Ok(())
}

fn mismatch(comparison: &Comparison) -> Finding {
    let mut message = format!(
        "{}\nIts error is {:.1e}, where rounding explains {:.1e}.",
        comparison.values.text, comparison.worst.error, comparison.worst.tolerance
    );
    if !comparison.is_isolated {
        message += "\nThe cause may be an earlier node whose result was not saved.";
    }
    let summary = &comparison.summary;
    Finding {
        index: comparison.values.coordinates.clone(),
        ..Finding::new(
            FindingKind::Mismatch,
            &summary.nodes[0],
            &summary.name,
            message,
        )
    }
}

/// The finding on an output of the real plan, if that is off although the nodes alone are not.
fn wrong_fusion(
    node_by_node: &Comparison,
    fused: &HostTensor,
    saved: &HostTensor,
) -> Option<Finding> {
    let errors = Yardstick::new(fused, saved).errors();
    let worst = Deviation::worst(&errors, &node_by_node.allowance);
    let index = if worst.is_wrong() {
        worst.index
    } else if node_by_node.is_vague {
        return None;
    } else {
        distance::first_newly_non_finite(fused, saved)?
    };
    let values = distance::describe(fused, saved, index);
    let message = format!(
        "{}\nNode by node the output {} is right, so a fusion is at fault.",
        values.text,
        quoted(&node_by_node.tensor)
    );
    let summary = &node_by_node.summary;
    Some(Finding {
        index: values.coordinates,
        ..Finding::new(
            FindingKind::Fusion,
            &summary.nodes[0],
            &summary.name,
            message,
        )
    })
}
