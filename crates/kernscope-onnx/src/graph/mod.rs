//! A graph as the file describes it, checked and put in order but not yet lowered.

mod attribute;
mod details;
mod expansion;
mod model_def;
mod order;
mod pytorch;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::NodeDetails;
use kernscope_tensor::{Error, ErrorKind, HostTensor, Result, bail, ensure};

use crate::external::ExternalData;
use crate::port::Port;
use crate::proto::{GraphProto, NodeProto, ValueInfoProto};
use crate::{sparse, tensor};
pub(crate) use attribute::AttributeValue;
pub(crate) use details::CallNames;
pub(crate) use expansion::PlacedNode;
pub(crate) use model_def::{FunctionDef, ModelDef};

/// A main graph, a subgraph or a function's body. No name in it is defined twice,
/// and each node comes after those that it depends on.
#[derive(Clone)]
pub(crate) struct GraphDef {
    /// The inputs that have no initializer, which are those that a caller must give.
    pub(crate) inputs: Vec<Port>,
    /// The inputs that have one, as optional ports. The initializer is their default.
    pub(crate) overridable: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    /// The weights. One of an unsupported type keeps its error for later, so that the model's operators can
    /// still be listed.
    pub(crate) initializers: BTreeMap<String, Result<HostTensor>>,
    /// The error of the first port that has an unsupported type, which is kept for the same reason.
    port_error: Option<Error>,
    pub(crate) nodes: Vec<NodeDef>,
    /// The names that it reads but does not define, which must come from an enclosing graph.
    captures: BTreeSet<String>,
    /// For each name that is read, the position of the last node that does. The outputs come after all nodes.
    last_readers: HashMap<String, usize>,
}

/// A node as the file describes it.
#[derive(Clone)]
pub(crate) struct NodeDef {
    /// A number that no other node of the model has.
    pub(crate) id: usize,
    /// Its position among the nodes of its graph in the file, where they need not be in order.
    pub(crate) position: usize,
    pub(crate) name: String,
    pub(crate) op: String,
    /// `None` for ONNX's own domain.
    pub(crate) domain: Option<String>,
    /// Tells apart the model's functions of one name.
    pub(crate) overload: String,
    /// An empty name stands for an optional input or output that is left out.
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) attributes: BTreeMap<String, AttributeValue>,
    pub(crate) details: Arc<NodeDetails>,
}

impl GraphDef {
    /// `prefix` starts the names of the nodes that have none.
    pub(crate) fn decode(proto: GraphProto, prefix: &str, storage: &ExternalData) -> Result<Self> {
        let initializers = initializers(&proto, storage)?;
        let mut nodes = Vec::new();
        for (position, node) in proto.node.into_iter().enumerate() {
            nodes.push(NodeDef::decode(node, prefix, position, storage));
        }

        let mut required = Vec::new();
        let mut overridable = Vec::new();
        for input in &proto.input {
            if !initializers.contains_key(&input.name) {
                required.push(input);
            } else if let Ok(port) = Port::decode(input) {
                // A weight whose port has an unsupported type is still usable, though nothing can replace it.
                overridable.push(Port {
                    is_optional: true,
                    ..port
                });
            }
        }
        let mut port_error = None;
        let inputs = ports("input", required, &mut port_error);
        let outputs = ports("output", &proto.output, &mut port_error);
        ensure!(!outputs.is_empty(), "the graph has no outputs");

        let input_names = inputs.iter().map(|input| &input.name);
        let given = input_names.chain(initializers.keys()).map(String::as_str);
        let nodes = order::sort(nodes, given.clone())?;
        let last_readers = last_readers(&nodes, &outputs);

        let computed = nodes
            .iter()
            .flat_map(|node| &node.outputs)
            .filter(|name| !name.is_empty());
        let defined: HashSet<_> = given.chain(computed.map(String::as_str)).collect();
        let captures = last_readers
            .keys()
            .filter(|name| !defined.contains(name.as_str()))
            .cloned()
            .collect();
        Ok(Self {
            inputs,
            overridable,
            outputs,
            initializers,
            port_error,
            nodes,
            captures,
            last_readers,
        })
    }

    /// Refuses a graph that reads what it does not define, for use where nothing encloses it.
    pub(crate) fn closed(self) -> Result<Self> {
        let Some(name) = self.captures.first() else {
            return Ok(self);
        };
        let shown = name.escape_debug();
        match self
            .nodes
            .iter()
            .find(|node| node.reads().any(|read| read == name))
        {
            Some(node) => {
                bail!(
                    Invalid,
                    "node '{}' reads '{shown}', which nothing defines",
                    node.name.escape_debug()
                )
            }
            None => bail!(Invalid, "nothing defines the output '{shown}'"),
        }
    }

    /// Refuses a port of a type that is not supported, and such an initializer if anything reads it.
    pub(crate) fn check_types(&self) -> Result<()> {
        if let Some(error) = &self.port_error {
            return Err(error.clone());
        }
        for (name, initializer) in &self.initializers {
            if self.is_read_from(0, name) {
                initializer.as_ref().map_err(Error::clone)?;
            }
        }
        Ok(())
    }

    /// Makes an output of a value that the graph defines, unless it is one.
    pub(crate) fn expose(&mut self, name: &str) {
        let after_all_nodes = self.nodes.len();
        let last_reader = self.last_readers.insert(name.to_owned(), after_all_nodes);
        if last_reader != Some(after_all_nodes) {
            self.outputs.push(Port::untyped(name));
        }
    }

    /// Whether an input, a weight or an output of one of its own nodes has this name.
    pub(crate) fn defines(&self, name: &str) -> bool {
        let computed = self.nodes.iter().flat_map(|node| &node.outputs);
        let mut names = self
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(self.initializers.keys())
            .chain(computed);
        !name.is_empty() && names.any(|own| own == name)
    }

    /// Whether it reads a value of this name from an enclosing graph.
    pub(crate) fn captures(&self, name: &str) -> bool {
        self.captures.contains(name)
    }

    /// Changes each of its nodes, and each of its subgraphs' nodes. `edit` must not change what a node reads.
    pub(crate) fn edit_nodes(&mut self, edit: &mut impl FnMut(&mut NodeDef)) {
        for node in &mut self.nodes {
            edit(node);
            for attribute in node.attributes.values_mut() {
                if let AttributeValue::Graph(subgraph) = attribute {
                    subgraph.edit_nodes(edit);
                }
            }
        }
    }

    /// The inputs, and then those that are overridable.
    pub(crate) fn ports(&self) -> impl Iterator<Item = &Port> + Clone {
        self.inputs.iter().chain(&self.overridable)
    }

    /// Whether the caller, or a node at `position` or later, reads the value with this name.
    pub(crate) fn is_read_from(&self, position: usize, name: &str) -> bool {
        self.last_readers
            .get(name)
            .is_some_and(|&last| last >= position)
    }
}

impl NodeDef {
    /// A node without a name is called by its operator and its position in the file, as in `Relu#3`.
    fn decode(mut proto: NodeProto, prefix: &str, position: usize, storage: &ExternalData) -> Self {
        let name = if proto.name.is_empty() {
            format!("{prefix}{}#{position}", proto.op_type)
        } else {
            std::mem::take(&mut proto.name)
        };
        let attribute_protos = std::mem::take(&mut proto.attribute);
        let mut attributes = attribute::decode_all(attribute_protos, &name, storage);
        Self {
            details: Arc::new(details::decode(&name, &proto, &mut attributes)),
            id: 0,
            position,
            attributes,
            name,
            op: proto.op_type,
            domain: non_standard_domain(proto.domain),
            overload: proto.overload,
            inputs: proto.input,
            outputs: proto.output,
        }
    }

    /// The operator, written as `com.example::Scale` if it is outside ONNX's own domain.
    pub(crate) fn operator(&self) -> String {
        match &self.domain {
            Some(domain) => format!("{domain}::{}", self.op),
            None => self.op.clone(),
        }
    }

    /// The graphs among its attributes.
    pub(crate) fn subgraphs(&self) -> impl Iterator<Item = &GraphDef> {
        self.attributes.values().filter_map(|value| match value {
            AttributeValue::Graph(graph) => Some(graph),
            _ => None,
        })
    }

    /// The names of the inputs that are not left out, and of the values that its subgraphs capture.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &str> {
        let given = self.inputs.iter().filter(|name| !name.is_empty());
        given
            .chain(self.subgraphs().flat_map(|graph| &graph.captures))
            .map(String::as_str)
    }

    /// Whether the node applies one of these operators of ONNX's own domain.
    pub(crate) fn is_any_of(&self, operators: &[&str]) -> bool {
        self.domain.is_none() && operators.contains(&self.op.as_str())
    }
}

/// The domain, unless it is one of the two spellings of ONNX's own.
pub(crate) fn non_standard_domain(domain: String) -> Option<String> {
    Some(domain).filter(|domain| !matches!(domain.as_str(), "" | "ai.onnx"))
}

fn last_readers(nodes: &[NodeDef], outputs: &[Port]) -> HashMap<String, usize> {
    let mut last_readers = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        for name in node.reads() {
            last_readers.insert(name.to_owned(), position);
        }
    }
    for output in outputs {
        last_readers.insert(output.name.clone(), nodes.len());
    }
    last_readers
}

/// A port of a type that is not supported is left untyped, and the first such error is put in `first_error`.
fn ports<'a>(
    role: &str,
    protos: impl IntoIterator<Item = &'a ValueInfoProto>,
    first_error: &mut Option<Error>,
) -> Vec<Port> {
    let port = |proto: &ValueInfoProto| {
        Port::decode(proto).unwrap_or_else(|error| {
            first_error
                .get_or_insert(error.at(format_args!("{role} '{}'", proto.name.escape_debug())));
            Port::untyped(&proto.name)
        })
    };
    protos.into_iter().map(port).collect()
}

/// Decodes the weights. Of two with one name the later counts, as in ONNX Runtime.
fn initializers(
    graph: &GraphProto,
    storage: &ExternalData,
) -> Result<BTreeMap<String, Result<HostTensor>>> {
    let dense = graph
        .initializer
        .iter()
        .map(|proto| (proto.name.as_str(), tensor::decode(proto, storage)));
    let sparse = graph
        .sparse_initializer
        .iter()
        .map(|proto| (sparse::name(proto), sparse::densify(proto, storage)));
    let mut initializers = BTreeMap::new();
    for (name, value) in dense.chain(sparse) {
        let value =
            value.map_err(|error| error.at(format_args!("initializer '{}'", name.escape_debug())));
        if let Err(error) = &value
            && error.kind() != ErrorKind::Unsupported
        {
            return Err(error.clone());
        }
        initializers.insert(name.to_owned(), value);
    }
    Ok(initializers)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{model, run_proto, tensors};

    #[test]
    fn the_later_of_two_initializers_counts() {
        let proto = model(17, &["w u8[] 1", "w u8[] 2"], &["y = Identity w"], &["y"]);
        assert_eq!(run_proto(&proto, ""), Ok(tensors("u8[] 2")));
    }

    #[test]
    fn strings_are_refused_only_if_they_are_read() {
        const STRING: i32 = 8;
        let run = |output| {
            let nodes = ["y = Identity x", "label = Constant value_string=cat"];
            let mut proto = model(17, &["x u8[]", "names u8[0]"], &nodes, &[output]);
            let graph = proto.graph.as_mut().unwrap();
            let mut names = crate::tensor::encode("names", &tensors("u8[0]")[0]);
            names.data_type = STRING;
            graph.initializer.push(names);
            run_proto(&proto, "u8[] 7").map_err(|error| error.to_string())
        };
        assert_eq!(run("y"), Ok(tensors("u8[] 7")));
        for output in ["names", "label"] {
            let message = run(output).unwrap_err();
            assert!(message.contains("string"), "{message}");
        }
    }
}
