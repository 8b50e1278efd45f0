//! The comparison with the same model in `f32`: what half precision costs, node by node and in the outputs.

use std::sync::Arc;

use kernscope_tensor::{DType, HostTensor, Result};
use parking_lot::Mutex;

use super::distance::distance;
use super::repair::{self, Baseline};
use super::rounding::epsilon;
use crate::case::{Case, unless_refused};
use crate::diagnosis::{Diagnosis, Finding, FindingKind, Occurrence, StepSummary};
use crate::walk::{Held, NodeRun, Observer, Overrides, WalkNode, statistics_of, walk};
use crate::wording::quoted;

/// A model works if its outputs are within this many units of the last place of its narrowest type.
const OUTPUT_ULPS: f64 = 16.0;

pub(super) fn compare(case: &Case<'_>, diagnosis: &mut Diagnosis) -> Result<()> {
    let ranker = Arc::new(Mutex::new(Ranker::default()));
    walk(case, &ranker)?;
    let ranker = std::mem::take(&mut *ranker.lock());
    diagnosis.steps = ranker.summaries;
    if ranker.half_epsilon == 0.0 {
        let note = "No node runs in half precision, so there is nothing to compare.";
        diagnosis.notes.push(note.to_owned());
        return Ok(());
    }

    let tolerance = OUTPUT_ULPS * ranker.half_epsilon;
    let baseline = Baseline::new(case, tolerance)?;
    for (name, expected) in &baseline.outputs {
        // -Inf may be a mask, and can be compared like any number.
        let statistics = statistics_of(expected)?;
        if statistics.nans.count + statistics.positive.count > 0 {
            diagnosis.unjudged.push(name.clone());
            diagnosis.notes.push(format!(
                "The output {} is not finite even with every node in f32; a check tells why.",
                quoted(name)
            ));
        }
    }

    let fused_error = baseline.fused_error(&[])?;
    diagnosis.notes.push(format!(
        "The outputs are off by {fused_error:.1e}, where {tolerance:.1e} is allowed."
    ));
    let works_fused = fused_error <= tolerance;
    if works_fused {
        let unfused_error = baseline.unfused_error(&[])?;
        if unfused_error <= tolerance {
            return Ok(());
        }
        diagnosis.notes.push(format!(
            "Node by node they are off by {unfused_error:.1e}, so the model works only because it is fused."
        ));
    }

    let steps = &diagnosis.steps;
    let culprits = match baseline.find_repair(steps)? {
        Some(culprits) => {
            diagnosis.keep_f32 = repair::patterns(steps, &culprits);
            culprits
        }
        None => {
            diagnosis.keep_f32 = vec!["*".to_owned()];
            repair::by_own_error(steps).into_iter().take(1).collect()
        }
    };
    let mut in_order = culprits;
    in_order.sort_unstable();
    for culprit in in_order {
        diagnosis
            .findings
            .push(finding(&steps[culprit], works_fused));
    }
    if diagnosis.findings.is_empty() {
        // No node loses anything alone, so there is none to name, and yet the outputs are off.
        diagnosis.unjudged = case.model.output_names();
    }

    diagnosis.repair = Some(repair::as_options(&diagnosis.keep_f32));
    let fused_error = baseline.fused_error(&diagnosis.keep_f32)?;
    let unfused_error = baseline.unfused_error(&diagnosis.keep_f32)?;
    diagnosis.notes.push(format!(
        "With the repair they are off by {fused_error:.1e}, and node by node by {unfused_error:.1e}."
    ));
    Ok(())
}

fn finding(step: &StepSummary, works_fused: bool) -> Finding {
    let mut message = format!("Given exact inputs, it is off by {:.1e}.", step.own_error());
    if let Some((min, max)) = step.min.zip(step.max) {
        message += &format!(" In f32 its values go from {min:.3e} to {max:.3e}.");
    }
    let mut finding = Finding::new(FindingKind::Precision, &step.nodes[0], &step.name, message);
    if works_fused {
        finding.occurs = Some(Occurrence::Nodes);
        finding.message += "\nThe model works here only because fused kernels keep such values in f32. \
                            A runtime that rounds each node's result gets it wrong.";
    }
    finding
}

/// The observer that walks the model in `f32`, and runs each node twice more in its declared types.
///
/// The run on the exact inputs gives the node's own error. The run on the results of earlier such runs gives the
/// inherited error, and those results are the notes. A note is `None` once half precision has made a node fail.
#[derive(Default)]
struct Ranker {
    summaries: Vec<StepSummary>,
    /// The epsilon of the narrowest half-precision type that was met, or 0.
    half_epsilon: f64,
}

impl Observer for Ranker {
    type Note = Option<Held>;

    fn given(&mut self, _: &str, value: &Held) -> Result<Option<Held>> {
        Ok(Some(value.clone()))
    }

    fn node(
        &mut self,
        node: &WalkNode<'_>,
        rounded_inputs: &[Option<Held>],
    ) -> Result<(NodeRun, Vec<Option<Held>>)> {
        let in_f32 = Overrides {
            in_f32: Some(true),
            ..Overrides::default()
        };
        let exact = node.run_on(&node.inputs, in_f32)?;
        let run_as_declared = |inputs: &[Held]| -> Result<Option<NodeRun>> {
            let run = unless_refused(node.run_on(inputs, Overrides::default()))?;
            Ok(run.filter(|run| run.outputs.len() == exact.outputs.len()))
        };
        let isolated = run_as_declared(&node.inputs)?;
        let cumulative = match rounded_inputs.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(inputs) => run_as_declared(&inputs)?,
            None => None,
        };

        let float_types = float_types(node, isolated.as_ref());
        for &dtype in float_types.iter().filter(|dtype| dtype.size() == 2) {
            self.half_epsilon = self.half_epsilon.max(epsilon(dtype));
        }
        let mut notes = Vec::new();
        for (index, expected) in exact.outputs.iter().enumerate() {
            let isolated = isolated.as_ref().map(|run| &run.outputs[index]);
            let cumulative = cumulative.as_ref().map(|run| &run.outputs[index]);
            if !float_types.is_empty() {
                let summary = summarise(node, expected, isolated, cumulative)?;
                self.summaries.push(summary);
            }
            notes.push(cumulative.cloned());
        }
        Ok((exact, notes))
    }
}

/// The float types among a node's inputs, its outputs and the operands of its kernels.
fn float_types(node: &WalkNode<'_>, run: Option<&NodeRun>) -> Vec<DType> {
    let mut dtypes: Vec<_> = node.inputs.iter().map(|input| input.ty().dtype).collect();
    if let Some(run) = run {
        let operands = run.calls.iter().flat_map(|call| call.inputs());
        dtypes.extend(operands.map(|operand| operand.dtype));
        dtypes.extend(run.outputs.iter().map(|output| output.ty().dtype));
    }
    dtypes.retain(|dtype| dtype.is_float());
    dtypes
}

fn summarise(
    node: &WalkNode<'_>,
    exact: &Held,
    isolated: Option<&Held>,
    cumulative: Option<&Held>,
) -> Result<StepSummary> {
    // Reading a result gives the deferred error of its kernel, such as an index out of range.
    let read = |result: Option<&Held>| -> Result<Option<HostTensor>> {
        result.map_or(Ok(None), |result| unless_refused(result.to_host()))
    };
    let exact = exact.to_host()?;
    let nodes = vec![node.name().to_owned()];
    let mut summary = StepSummary::new(node.operator(), nodes, exact.ty(), &statistics_of(&exact)?);
    match read(isolated)? {
        Some(isolated) => {
            summary.error = Some(distance(&isolated, &exact));
            summary.inherited =
                read(cumulative)?.map(|cumulative| distance(&cumulative, &isolated));
        }
        None => summary.error = Some(1.0),
    }
    Ok(summary)
}
