//! Records a loop's body once, as a segment of its own.

use std::sync::Arc;

use kernscope_tensor::{DType, Result, TensorType, ensure};

use super::{Recorder, State};
use crate::graph::{Graph, ValueId};
use crate::loops::{LoopCondition, RecordedLoop, Repetition};
use crate::tensor::Tensor;

/// A loop of a constant length is better unrolled if that takes at most this many nodes. Its plan is then quick to
/// make, and quicker to run, since the trips' numbers fold away and fusion sees across their boundaries.
const MAX_UNROLLED_NODES: usize = 1024;

impl Recorder {
    /// See [`Visitor::repeat`](crate::Visitor::repeat).
    pub(super) fn record_loop(
        self: &Arc<Self>,
        repetition: &Repetition<'_>,
    ) -> Result<Option<Vec<Tensor>>> {
        let Some(target) = &self.target else {
            return Ok(None);
        };
        let is_nested = self.state()?.inputs_before_body.is_some();
        if is_nested || self.is_short(repetition) {
            return Ok(None);
        }
        self.run_or_end(|state| target.run(state.end_segment()))?;

        // Every live tensor is now an input or a constant. The body adds to a copy of that graph, so those tensors
        // hold in the body, and still hold after it.
        let before_body = {
            let mut state = self.state()?;
            state.inputs_before_body = Some(state.graph.inputs().len());
            state.graph.clone()
        };
        let outputs = self.record_body(repetition);
        let mut body = {
            let mut state = self.state()?;
            state.inputs_before_body = None;
            std::mem::replace(&mut state.graph, before_body)
        };
        // If the fault is the model's, unrolling will find it again.
        let Ok(outputs) = outputs else {
            return Ok(None);
        };
        let outputs = self.values_of(&mut body, &outputs)?;
        body.set_outputs(outputs);
        let starts = self.values_of(&mut body, repetition.carried)?;
        let max_trips = repetition
            .max_trips
            .map(|count| self.value_of(&mut body, count))
            .transpose()?;

        let result_types = self.run_or_end(|state| {
            target.repeat(RecordedLoop {
                body,
                max_trips,
                condition: repetition.condition,
                starts,
                source: state.innermost_source().cloned(),
            })
        })?;
        let results = result_types.into_iter().map(|ty| self.input(ty));
        results.collect::<Result<_>>().map(Some)
    }

    fn is_short(&self, repetition: &Repetition<'_>) -> bool {
        let constant = repetition
            .max_trips
            .filter(|count| self.constant_value(count).is_some());
        let Some(Ok(trips)) = constant.map(Tensor::item::<i64>) else {
            return false;
        };
        let nodes = usize::try_from(trips.max(0))
            .unwrap_or(usize::MAX)
            .saturating_mul(1 + repetition.body_nodes);
        repetition.condition != LoopCondition::Changing && nodes <= MAX_UNROLLED_NODES
    }

    /// The outputs of one trip. It fails if the trips are not all alike: if the body reads a value that it
    /// computes, or changes the type of a carried tensor.
    fn record_body(self: &Arc<Self>, repetition: &Repetition<'_>) -> Result<Vec<Tensor>> {
        let number = self.input(TensorType::new(DType::I64, []))?;
        let mut carried = Vec::new();
        for start in repetition.carried {
            carried.push(self.input(start.ty().clone())?);
        }
        let mut outputs = (repetition.body)(&number, &carried)?;
        let next_types = outputs.iter().take(carried.len()).map(Tensor::ty);
        ensure!(
            next_types.eq(carried.iter().map(Tensor::ty)),
            "a carried tensor changes its type"
        );
        for entry in &mut outputs[carried.len()..] {
            *entry = entry.unsqueeze(0)?;
        }
        Ok(outputs)
    }

    fn values_of(&self, graph: &mut Graph, tensors: &[Tensor]) -> Result<Vec<ValueId>> {
        let values = tensors.iter().map(|tensor| self.value_of(graph, tensor));
        values.collect()
    }
}

impl State {
    /// Whether a value that is no constant may be read. In a loop's body it must be the same in every trip.
    pub(super) fn may_read(&self, value: ValueId) -> bool {
        self.inputs_before_body
            .is_none_or(|count| self.graph.inputs()[..count].contains(&value))
    }
}
