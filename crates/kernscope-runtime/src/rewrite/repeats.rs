//! Computes once what a graph computes several times, as each layer of a decoder does its mask and its angles.

use std::collections::HashMap;

use kernscope_graph::{Graph, Op, Origin, ValueId};
use kernscope_tensor::{Bytes, HostTensor, Result, TensorType};

/// Constants up to this size are compared by value. That covers tables of positions, and leaves out most weights.
const MAX_COMPARED_BYTES: usize = 1 << 20;
/// A constant is found by this many of its first bytes, so that few are ever read whole.
const HASHED_BYTES: usize = 64;

/// Makes each node read the first of all the values that are equal to its input, which kills the others.
pub(super) fn merge(graph: &mut Graph) -> Result<()> {
    let mut firsts = HashMap::<ValueId, ValueId>::new();
    let mut constants = Constants::default();
    let mut computed = HashMap::<(Op, Vec<ValueId>), Vec<ValueId>>::new();
    for id in graph.schedule() {
        let first = |&input: &ValueId| {
            *firsts
                .entry(input)
                .or_insert_with(|| constants.first(graph, input))
        };
        let (op, inputs): (_, Vec<_>) = (
            graph[id].op.clone(),
            graph[id].inputs.iter().map(first).collect(),
        );
        if inputs != graph[id].inputs {
            graph.replace(id, op.clone(), inputs.clone())?;
        }
        // A user's op need not give the same result twice.
        if !matches!(op, Op::Custom(..)) {
            let outputs = &graph[id].outputs;
            let earliest = computed
                .entry((op, inputs))
                .or_insert_with(|| outputs.clone());
            firsts.extend(outputs.iter().copied().zip(earliest.iter().copied()));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Constants(HashMap<(TensorType, Bytes), (HostTensor, ValueId)>);

impl Constants {
    /// An earlier constant that is equal to `value`, or else `value` itself.
    fn first(&mut self, graph: &Graph, value: ValueId) -> ValueId {
        let Origin::Constant(constant) = graph.origin(value) else {
            return value;
        };
        let bytes = constant.bytes();
        let key = (
            constant.ty().clone(),
            bytes.slice(..bytes.len().min(HASHED_BYTES)),
        );
        let (earlier, id) = self
            .0
            .entry(key)
            .or_insert_with(|| (constant.clone(), value));
        let is_same_memory = earlier.bytes().as_ptr() == bytes.as_ptr();
        if is_same_memory || bytes.len() <= MAX_COMPARED_BYTES && earlier == constant {
            *id
        } else {
            value
        }
    }
}
