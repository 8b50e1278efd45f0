//! Names each node's tensors so that they join up across branches, loops and functions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kernscope_graph::NodeDetails;

use super::{AttributeValue, GraphDef, NodeDef, pytorch};
use crate::proto::NodeProto;

/// The details of a node with these attributes. In a loop's body, the inputs get the names of the loop's own.
pub(super) fn decode(
    name: &str,
    proto: &NodeProto,
    attributes: &mut BTreeMap<String, AttributeValue>,
) -> NodeDetails {
    let mut details = pytorch::details(&proto.metadata_props);
    if details.module.is_empty() && !name.contains(['/', '.']) {
        details.module = proto
            .output
            .first()
            .map_or_else(String::new, |output| module_in_path(output));
    }
    details.inputs = proto.input.clone();
    details.outputs = proto.output.clone();
    for attribute in attributes.values_mut() {
        if let AttributeValue::Graph(body) = attribute {
            rename_inputs(body, &proto.input);
            let results = body.outputs.iter().map(|port| port.name.clone());
            // A body may call its result as the node around it does.
            details
                .inputs
                .extend(results.filter(|name| !proto.output.contains(name)));
        }
    }
    details.inputs.retain(|name| !name.is_empty());
    details.outputs.retain(|name| !name.is_empty());
    details
}

/// The module in a tensor's name such as `/encoder/layer.0/Add_output_0`, which PyTorch's earlier exporter gives.
///
/// An optimiser calls the node that it fuses `SkipLayerNorm_3`, but leaves the name of its result.
fn module_in_path(tensor: &str) -> String {
    let folders = tensor
        .strip_prefix('/')
        .and_then(|path| path.rsplit_once('/'));
    folders.map_or_else(String::new, |(module, _)| module.replace('/', "."))
}

fn rename_inputs(body: &mut GraphDef, arguments: &[String]) {
    let arguments = arguments_by_parameter(body, arguments);
    body.edit_nodes(&mut |node| {
        for input in &mut Arc::make_mut(&mut node.details).inputs {
            if let Some(argument) = arguments.get(input) {
                input.clone_from(argument);
            }
        }
    });
}

fn arguments_by_parameter(body: &GraphDef, arguments: &[String]) -> HashMap<String, String> {
    let parameters = body.inputs.iter().map(|port| port.name.clone());
    parameters
        .zip(arguments.iter().cloned())
        .filter(|(_, argument)| !argument.is_empty())
        .collect()
}

/// How the nodes of a function's body are known in one call of it.
pub(crate) struct CallNames {
    /// Starts the names of the body's nodes and of its own tensors.
    pub(crate) prefix: String,
    caller: Arc<NodeDetails>,
    /// What the main graph calls each of the function's inputs.
    arguments: HashMap<String, String>,
}

impl CallNames {
    /// The names in the main graph, which are those of the file.
    pub(crate) fn main() -> Self {
        Self {
            prefix: String::new(),
            caller: Arc::default(),
            arguments: HashMap::new(),
        }
    }

    /// The names inside a call that one of this graph's nodes makes.
    pub(crate) fn enter(&self, caller: &NodeDef, body: &GraphDef) -> Self {
        let mut arguments = arguments_by_parameter(body, &caller.inputs);
        for argument in arguments.values_mut() {
            *argument = self.tensor(argument);
        }
        Self {
            prefix: self.prefix_inside(caller),
            caller: self.details(caller, None),
            arguments,
        }
    }

    /// The details of one of this graph's nodes. `called` is the body of the function that it calls, if any.
    pub(crate) fn details(&self, node: &NodeDef, called: Option<&GraphDef>) -> Arc<NodeDetails> {
        if self.prefix.is_empty() && called.is_none() {
            return node.details.clone();
        }
        // A function is shared by its calls, so it is the caller that knows the module and the line.
        let has_origin = !self.caller.module.is_empty() || !self.caller.location.is_empty();
        let origin = if has_origin {
            &self.caller
        } else {
            &node.details
        };
        let mut details = NodeDetails::clone(origin);
        let qualify = |names: &[String]| names.iter().map(|name| self.tensor(name)).collect();
        details.inputs = qualify(&node.details.inputs);
        details.outputs = qualify(&node.details.outputs);
        if let Some(body) = called {
            let prefix = self.prefix_inside(node);
            let results = body.outputs.iter();
            details
                .inputs
                .extend(results.map(|port| format!("{prefix}{}", port.name)));
        }
        Arc::new(details)
    }

    fn prefix_inside(&self, caller: &NodeDef) -> String {
        format!("{}{}/", self.prefix, caller.name)
    }

    fn tensor(&self, name: &str) -> String {
        match self.arguments.get(name) {
            Some(argument) => argument.clone(),
            None => format!("{}{name}", self.prefix),
        }
    }
}
