//! Finds the nodes of a loop's body that the host computes.
//!
//! In an unrolled loop, arithmetic on the trip's number and on counters folds away. Were a replayed loop to leave it
//! to the device, each trip would take more kernels, and would have to wait for a condition such as `i < n`.

use std::collections::HashSet;

use kernscope_graph::{Graph, Node, NodeId, Op, RecordedLoop, ValueId};
use kernscope_tensor::TensorType;

/// A counter has at most this many elements.
const MAX_ELEMENTS: usize = 8;
/// A node on counters moves at most this many bytes, and does at most this many FLOPs.
const MAX_COST: u64 = 1024;

/// The nodes that depend only on constants and counters, in an order in which they can run.
///
/// The counters are the trip's number, small integers from outside the loop, and small carried tensors that start as
/// integers or constants and that only such nodes change.
pub(super) fn counting_nodes(recorded: &RecordedLoop) -> Vec<NodeId> {
    let body = &recorded.body;
    let is_small_integer =
        |value: ValueId| is_small(body.ty(value)) && !body.ty(value).dtype.is_float();
    let mut counters: HashSet<_> = body.inputs().iter().copied().collect();
    counters.retain(|&input| is_small_integer(input));
    for (&carried, &start) in recorded.carried().iter().zip(&recorded.starts) {
        if is_small(body.ty(start)) && body.stored_value(start).is_some() {
            counters.insert(carried);
        }
    }

    // A carried tensor that the device changes is no counter, and nor is any that depends on it.
    loop {
        let mut on_host = counters.clone();
        let mut nodes = Vec::new();
        for id in body.schedule() {
            let node = &body[id];
            let has_inputs = node
                .inputs
                .iter()
                .all(|&input| is_known(body, &on_host, input));
            if has_inputs && is_cheap(body, node) {
                on_host.extend(&node.outputs);
                nodes.push(id);
            }
        }
        let count_before = counters.len();
        for (carried, &next) in recorded.carried().iter().zip(recorded.next_carried()) {
            if !is_known(body, &on_host, next) {
                counters.remove(carried);
            }
        }
        if counters.len() == count_before {
            return nodes;
        }
    }
}

fn is_small(ty: &TensorType) -> bool {
    ty.shape.elements() <= MAX_ELEMENTS
}

fn is_known(body: &Graph, on_host: &HashSet<ValueId>, value: ValueId) -> bool {
    on_host.contains(&value) || body.stored_value(value).is_some()
}

fn is_cheap(body: &Graph, node: &Node) -> bool {
    let types =
        |values: &[ValueId]| Vec::from_iter(values.iter().map(|&value| body.ty(value).clone()));
    let output_types = types(&node.outputs);
    let cost = node.op.cost(&types(&node.inputs), &output_types);
    !matches!(node.op, Op::Custom(_))
        && output_types.iter().all(is_small)
        && cost.flops.max(cost.bytes) <= MAX_COST
}
