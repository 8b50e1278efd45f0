//! A graph as the file describes it, checked and put in order but not yet lowered.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kernscope_tensor::{Error, ErrorKind, HostTensor, Result, bail, ensure};

use crate::attribute::{self, Attribute};
use crate::external::Storage;
use crate::proto::{GraphProto, NodeProto, TensorProto, ValueInfoProto};
use crate::{Port, order, tensor};

/// No name in it is defined twice, and each node comes after those that it depends on.
#[derive(Clone)]
pub(crate) struct GraphDef {
    /// The inputs that have no initializer, which are those that a caller must give.
    pub(crate) inputs: Vec<Port>,
    /// The inputs that have one, as optional ports. The initializer is their default.
    pub(crate) overridable: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    /// The error of an unsupported one waits, so that the model's operators can still be listed.
    pub(crate) initializers: BTreeMap<String, Result<HostTensor>>,
    /// So does that of a port.
    refusal: Option<Error>,
    pub(crate) nodes: Vec<NodeDef>,
    /// The names that it reads but does not define, which must come from an enclosing graph.
    captures: BTreeSet<String>,
    /// For each name that is read, the position of the last node that does. The outputs come after all nodes.
    last_readers: HashMap<String, usize>,
}

/// A node as the file describes it.
#[derive(Clone)]
pub(crate) struct NodeDef {
    pub(crate) name: String,
    pub(crate) op: String,
    /// `None` for ONNX's own domain.
    pub(crate) domain: Option<String>,
    /// Tells apart the model's functions of one name.
    pub(crate) overload: String,
    /// An empty name stands for an optional input or output that is left out.
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) attributes: BTreeMap<String, Attribute>,
}

impl GraphDef {
    /// `prefix` starts the names of the nodes that have none.
    pub(crate) fn decode(proto: GraphProto, prefix: &str, storage: &Storage) -> Result<Self> {
        if !proto.sparse_initializer.is_empty() {
            bail!(Unsupported, "sparse initializers are not supported");
        }
        let decode = |(position, node)| NodeDef::decode(node, prefix, position, storage);
        let nodes: Vec<_> = proto.node.into_iter().enumerate().map(decode).collect();
        // Dequantising is the one use of an integer that does not depend on its type's range.
        let others = nodes
            .iter()
            .filter(|node| node.op != "DequantizeLinear")
            .flat_map(NodeDef::reads);
        let exact = others
            .chain(proto.output.iter().map(|output| output.name.as_str()))
            .collect();
        let initializers = initializers(&proto.initializer, &exact, storage)?;
        let (defaulted, required): (Vec<_>, Vec<_>) = proto
            .input
            .iter()
            .partition(|input| initializers.contains_key(&input.name));
        // A weight of a type that only the file can hold is still usable, though nothing can replace it.
        let overridable = defaulted
            .into_iter()
            .filter_map(|input| Port::decode(input).ok());
        let overridable = overridable
            .map(|port| Port {
                is_optional: true,
                ..port
            })
            .collect();
        let mut refusal = None;
        let inputs = ports("input", required.into_iter(), &mut refusal)?;
        let outputs = ports("output", proto.output.iter(), &mut refusal)?;
        ensure!(!outputs.is_empty(), "the graph has no outputs");

        let given = inputs
            .iter()
            .map(|input| &input.name)
            .chain(initializers.keys())
            .map(String::as_str);
        let nodes = order::sort(nodes, given.clone())?;

        let reads = nodes
            .iter()
            .enumerate()
            .flat_map(|(at, node)| node.reads().map(move |name| (name, at)));
        let reads = reads.chain(
            outputs
                .iter()
                .map(|output| (output.name.as_str(), nodes.len())),
        );
        let last_readers: HashMap<_, _> = reads.map(|(name, at)| (name.to_owned(), at)).collect();
        let computed = nodes
            .iter()
            .flat_map(|node| &node.outputs)
            .map(String::as_str);
        let defined: HashSet<_> = given
            .chain(computed.filter(|name| !name.is_empty()))
            .collect();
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
            refusal,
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

    /// Refuses a port or an initializer of a type that is not supported.
    pub(crate) fn check_types(&self) -> Result<()> {
        let of_initializers = self
            .initializers
            .values()
            .filter_map(|value| value.as_ref().err());
        self.refusal
            .iter()
            .chain(of_initializers)
            .next()
            .cloned()
            .map_or(Ok(()), Err)
    }

    /// Makes an output of a value that the graph defines, unless it is one.
    pub(crate) fn expose(&mut self, name: &str) -> Result<()> {
        if self.last_readers.insert(name.to_owned(), self.nodes.len()) != Some(self.nodes.len()) {
            self.outputs.push(Port::decode(&ValueInfoProto {
                name: name.to_owned(),
                r#type: None,
            })?);
        }
        Ok(())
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

    /// Changes each of its nodes, and each of its subgraphs' nodes. `edit` must not change what a node reads.
    pub(crate) fn edit_nodes(&mut self, edit: &mut impl FnMut(&mut NodeDef)) {
        for node in &mut self.nodes {
            edit(node);
            for attribute in node.attributes.values_mut() {
                if let Attribute::Graph(subgraph) = attribute {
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
    fn decode(proto: NodeProto, prefix: &str, position: usize, storage: &Storage) -> Self {
        let name = if proto.name.is_empty() {
            format!("{prefix}{}#{position}", proto.op_type)
        } else {
            proto.name
        };
        Self {
            attributes: attribute::decode_all(proto.attribute, &name, storage),
            name,
            op: proto.op_type,
            domain: foreign(proto.domain),
            overload: proto.overload,
            inputs: proto.input,
            outputs: proto.output,
        }
    }

    /// The operator, written as `com.example::Scale` if it is outside ONNX's own domain.
    pub(crate) fn operator(&self) -> String {
        self.domain.as_ref().map_or_else(
            || self.op.clone(),
            |domain| format!("{domain}::{}", self.op),
        )
    }

    /// The graphs among its attributes.
    pub(crate) fn subgraphs(&self) -> impl Iterator<Item = &GraphDef> {
        self.attributes.values().filter_map(|value| match value {
            Attribute::Graph(graph) => Some(graph),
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
pub(crate) fn foreign(domain: String) -> Option<String> {
    Some(domain).filter(|domain| !matches!(domain.as_str(), "" | "ai.onnx"))
}

/// A port of a type that is not supported is left open, and the first such error is put in `refusal`.
fn ports<'a>(
    role: &str,
    protos: impl Iterator<Item = &'a ValueInfoProto>,
    refusal: &mut Option<Error>,
) -> Result<Vec<Port>> {
    let port = |proto: &ValueInfoProto| {
        Port::decode(proto).or_else(|error| {
            refusal.get_or_insert(error.at(format_args!("{role} '{}'", proto.name.escape_debug())));
            Port::decode(&ValueInfoProto {
                name: proto.name.clone(),
                r#type: None,
            })
        })
    };
    protos.map(port).collect()
}

/// Those that are named in `exact` must keep their type.
fn initializers(
    protos: &[TensorProto],
    exact: &HashSet<&str>,
    storage: &Storage,
) -> Result<BTreeMap<String, Result<HostTensor>>> {
    let mut initializers = BTreeMap::new();
    for proto in protos {
        let name = proto.name.escape_debug();
        let decode = if exact.contains(proto.name.as_str()) {
            tensor::decode
        } else {
            tensor::decode_widened
        };
        let value = match decode(proto, storage)
            .map_err(|error| error.at(format_args!("initializer '{name}'")))
        {
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
            value => value,
        };
        ensure!(
            initializers.insert(proto.name.clone(), value).is_none(),
            "'{name}' is defined twice"
        );
    }
    Ok(initializers)
}
