//! Measures the accuracy that each node loses in half precision.

use std::collections::HashSet;
use std::sync::Arc;

use kernscope_tensor::{DType, HostTensor, Result};
use parking_lot::Mutex;

use super::groups::{CandidateNode, is_matrix_of_weights};
use crate::case::{Case, unless_refused};
use crate::compare::distance::distance;
use crate::diagnosis::StepSummary;
use crate::walk::{Held, NodeRun, Observer, Overrides, WalkNode, statistics_of, walk};

/// What the nodes of a model lose.
#[derive(Default)]
pub(super) struct Ranking {
    /// One for each result of a node that reads or makes floats.
    pub(super) summaries: Vec<StepSummary>,
    /// The nodes that use a 16-bit float, each as often as it ran.
    pub(super) candidates: Vec<CandidateNode>,
    pub(super) half_types: HashSet<DType>,
}

pub(super) fn rank(case: &Case<'_>) -> Result<Ranking> {
    case.progress.set_stage("measuring what each node loses");
    let ranker = Arc::new(Mutex::new(Ranker(Ranking::default())));
    walk(case, &ranker)?;
    Ok(std::mem::take(&mut ranker.lock().0))
}

/// The observer that walks the model in `f32`, and runs each node twice more in its declared types.
///
/// The run on the exact inputs gives the node's own error. The run on the results of earlier such runs gives the
/// inherited error, and those results are the notes. A note is `None` once half precision has made a node fail.
struct Ranker(Ranking);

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
        let half_types = float_types.iter().filter(|dtype| dtype.size() == 2);
        self.0.half_types.extend(half_types.clone());
        let reads_weights = node.inputs.iter().any(is_matrix_of_weights);
        let mut candidate = CandidateNode::new(node, &exact, reads_weights);
        let mut notes = Vec::new();
        for (index, expected) in exact.outputs.iter().enumerate() {
            let isolated = isolated.as_ref().map(|run| &run.outputs[index]);
            let cumulative = cumulative.as_ref().map(|run| &run.outputs[index]);
            if !float_types.is_empty() {
                let summary = summarise(node, expected, isolated, cumulative)?;
                candidate.own_error = candidate.own_error.max(summary.own_error());
                self.0.summaries.push(summary);
            }
            notes.push(cumulative.cloned());
        }
        if half_types.count() > 0 {
            self.0.candidates.push(candidate);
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
