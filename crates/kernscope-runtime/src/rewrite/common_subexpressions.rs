//! Computes once what a graph computes several times, as each layer of a decoder does its mask and its angles.

use std::collections::HashMap;

use kernscope_graph::{Graph, Op, ValueId};
use kernscope_tensor::{Bytes, DataId, HostTensor, Result, TensorType};

/// Constants up to this size are compared by value. That covers tables of positions, and leaves out most weights.
const MAX_COMPARED_BYTES: usize = 1 << 20;
/// A constant is found by this many of its first bytes, so that few are ever read whole.
const HASHED_BYTES: usize = 64;

/// Makes each node read the first of all the values that are equal to its input, which leaves the others dead.
pub(super) fn eliminate(graph: &mut Graph) -> Result<()> {
    let mut first_equal = HashMap::<ValueId, ValueId>::new();
    let mut constants = Constants::default();
    let mut computed = HashMap::<(Op, Vec<ValueId>), Vec<ValueId>>::new();
    for id in graph.schedule() {
        let op = graph[id].op.clone();
        let mut inputs = graph[id].inputs.clone();
        for input in &mut inputs {
            *input = *first_equal
                .entry(*input)
                .or_insert_with(|| constants.first_equal(graph, *input));
        }
        if inputs != graph[id].inputs {
            graph.replace(id, op.clone(), inputs.clone())?;
        }
        // A user's op need not give the same result twice.
        if !matches!(op, Op::Custom(_)) {
            let outputs = &graph[id].outputs;
            let earliest = computed
                .entry((op, inputs))
                .or_insert_with(|| outputs.clone());
            first_equal.extend(outputs.iter().copied().zip(earliest.iter().copied()));
        }
    }
    Ok(())
}

/// The constants so far.
#[derive(Default)]
struct Constants {
    by_first_bytes: HashMap<(TensorType, Bytes), (HostTensor, ValueId)>,
    /// Those that are not worth reading: large ones, and those that would have to be fetched from a file.
    by_id: HashMap<(TensorType, DataId), ValueId>,
}

impl Constants {
    /// An earlier constant that is equal to `value`, or else `value` itself.
    fn first_equal(&mut self, graph: &Graph, value: ValueId) -> ValueId {
        let Some(constant) = graph.stored_value(value) else {
            return value;
        };
        if constant.is_in_file() || constant.ty().packed_bytes() > MAX_COMPARED_BYTES {
            let key = (constant.ty().clone(), constant.data_id());
            return *self.by_id.entry(key).or_insert(value);
        }
        let bytes = constant.to_packed_bytes();
        let key = (
            constant.ty().clone(),
            bytes.slice(..bytes.len().min(HASHED_BYTES)),
        );
        let (earlier, earlier_value) = self
            .by_first_bytes
            .entry(key)
            .or_insert_with(|| (constant.clone(), value));
        let is_equal = earlier.data_id() == constant.data_id() || earlier == constant;
        if is_equal { *earlier_value } else { value }
    }
}
