//! Makes outputs of the tensors that a user wants to see, wherever in a model they are.

use kernscope_graph::NodeDetails;
use kernscope_tensor::Result;

use crate::graph::{ModelDef, PlacedNode};
use crate::limits::expand_within_limits;
use crate::port::Port;

/// A result of a node, as an output.
enum KeptTensor {
    OfMainGraph(String),
    Inner(Port),
}

/// Adds the tensors with this name or, if there is none, the results of the wanted nodes. Returns whether it found any.
pub(crate) fn add_outputs(
    model: &mut ModelDef,
    name: &str,
    is_wanted: impl Fn(&str, &str, &NodeDetails) -> bool,
) -> Result<bool> {
    if model.graph.defines(name) {
        model.graph.expose(name);
        return Ok(true);
    }
    let mut named = Vec::new();
    let mut selected = Vec::new();
    expand_within_limits(model, |placed| {
        let node = placed.node;
        let node_name = [placed.prefix, &node.name].concat();
        let is_selected = is_wanted(&node_name, &node.op, &placed.details);
        for (index, result) in node.outputs.iter().enumerate() {
            if result.is_empty() {
                continue;
            }
            // A function's own name for a tensor stands for that of each call.
            if result == name || model.inner_tensor_name(placed.prefix, node, result) == name {
                named.push(KeptTensor::new(model, placed, result));
            }
            // An optional output that nothing reads need not be supported.
            if is_selected && (index == 0 || placed.graph.is_read_from(0, result)) {
                selected.push(KeptTensor::new(model, placed, result));
            }
        }
    })?;

    let tensors = if named.is_empty() { selected } else { named };
    let is_found = !tensors.is_empty();
    for tensor in tensors {
        match tensor {
            KeptTensor::OfMainGraph(name) => model.graph.expose(&name),
            KeptTensor::Inner(port) => {
                if model.kept_inside.insert(port.name.clone()) {
                    model.graph.outputs.push(port);
                }
            }
        }
    }
    Ok(is_found)
}

impl KeptTensor {
    fn new(model: &ModelDef, placed: &PlacedNode<'_>, result: &str) -> Self {
        if placed.depth == 0 {
            return Self::OfMainGraph(result.to_owned());
        }
        let name = model.inner_tensor_name(placed.prefix, placed.node, result);
        Self::Inner(Port {
            is_sequence: placed.is_in_loop,
            is_optional: !placed.is_in_loop,
            ..Port::untyped(&name)
        })
    }
}
