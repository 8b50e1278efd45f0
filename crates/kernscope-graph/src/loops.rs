//! Loops whose body is recorded once, and replayed for each trip.

use kernscope_tensor::Result;

use crate::graph::{Graph, NodeSource, ValueId};
use crate::tensor::Tensor;

/// Applies the ops of one trip, given its number and the carried tensors.
///
/// It gives the next carried tensors, and then one entry for each of the loop's stacks.
pub type LoopBody<'a> = &'a dyn Fn(&Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

/// What a loop makes of its first carried tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopCondition {
    /// Nothing: only the number of trips ends the loop.
    Ignored,
    /// The loop ends when it is false. If it is still true after one trip, it stays so.
    Settled,
    /// The loop ends when it is false, which it may become in any trip.
    Changing,
}

/// A loop that a front end offers for replay.
///
/// Its results are the last carried tensors, and then each stack with its entries along a new first axis.
pub struct Repetition<'a> {
    /// One `i64`: the most trips. Without it, only the condition ends the loop.
    pub max_trips: Option<&'a Tensor>,
    /// What else ends it.
    pub condition: LoopCondition,
    /// The carried tensors before the first trip.
    pub carried: &'a [Tensor],
    /// About how many nodes the body has.
    pub body_nodes: usize,
    /// The body.
    pub body: LoopBody<'a>,
}

/// A [`Repetition`] as a segment of a recording. The segment's outputs are its inputs, and then the loop's results.
pub struct RecordedLoop {
    /// One trip. Its inputs are the segment's, the trip's number, and the carried tensors. Its outputs are the next
    /// carried tensors, which have the same types, and the entries with their new axis.
    pub body: Graph,
    /// The value of `body` that holds the most trips. It is a constant or an input of the segment.
    pub max_trips: Option<ValueId>,
    /// What else ends the loop.
    pub condition: LoopCondition,
    /// The values of `body`, of the same kinds, with which the carried tensors start.
    pub starts: Vec<ValueId>,
    /// The loop's own node in the source model.
    pub source: Option<NodeSource>,
}

impl RecordedLoop {
    /// The inputs of `body` that are the segment's.
    pub fn segment_inputs(&self) -> &[ValueId] {
        let inputs = self.body.inputs();
        &inputs[..inputs.len() - self.starts.len() - 1]
    }

    /// The input of `body` that is the trip's number.
    pub fn trip_number(&self) -> ValueId {
        self.body.inputs()[self.segment_inputs().len()]
    }

    /// The inputs of `body` that are carried.
    pub fn carried(&self) -> &[ValueId] {
        &self.body.inputs()[self.segment_inputs().len() + 1..]
    }

    /// The outputs of `body` that are carried into the next trip.
    pub fn next_carried(&self) -> &[ValueId] {
        &self.body.outputs()[..self.starts.len()]
    }

    /// The outputs of `body` that are stacked.
    pub fn entries(&self) -> &[ValueId] {
        &self.body.outputs()[self.starts.len()..]
    }
}
