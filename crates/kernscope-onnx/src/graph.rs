//! A graph as the file describes it, checked and put in order but not yet lowered.

use std::collections::BTreeMap;

use kernscope_tensor::{ErrorKind, HostTensor, Result, bail, ensure};

use crate::attribute::Attribute;
use crate::proto::{GraphProto, NodeProto, TensorProto, ValueInfoProto};
use crate::{Port, order, tensor};

/// Each name in it is defined exactly once, and each node comes after those that it depends on.
pub(crate) struct GraphDef {
    /// The inputs that have no initializer, which are those that a caller must give.
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    /// The error of an unsupported one waits, so that the model's operators can still be listed.
    pub(crate) initializers: BTreeMap<String, Result<HostTensor>>,
    pub(crate) nodes: Vec<NodeDef>,
}

pub(crate) struct NodeDef {
    pub(crate) name: String,
    pub(crate) op: String,
    /// `None` for ONNX's own domain.
    pub(crate) domain: Option<String>,
    /// An empty name stands for an optional input or output that is left out.
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) attributes: BTreeMap<String, Attribute>,
}

impl GraphDef {
    pub(crate) fn decode(proto: GraphProto) -> Result<Self> {
        if !proto.sparse_initializer.is_empty() {
            bail!(Unsupported, "sparse initializers are not supported");
        }
        let initializers = initializers(&proto.initializer)?;
        let required = proto.input.iter().filter(|input| !initializers.contains_key(&input.name));
        let (inputs, outputs) = (ports("input", required)?, ports("output", proto.output.iter())?);
        ensure!(!outputs.is_empty(), "the graph has no outputs");

        let nodes = proto.node.into_iter().enumerate().map(NodeDef::decode).collect();
        let given = inputs.iter().map(|input| &input.name).chain(initializers.keys());
        let nodes = order::sort(nodes, given.map(String::as_str), &outputs)?;
        Ok(Self { inputs, outputs, initializers, nodes })
    }

    /// Whether a node or the caller reads the value with this name.
    pub(crate) fn is_read(&self, name: &str) -> bool {
        self.outputs.iter().any(|output| output.name == name)
            || self.nodes.iter().flat_map(NodeDef::given_inputs).any(|input| input == name)
    }
}

impl NodeDef {
    /// A node without a name is called by its operator and its position in the file, as in `Relu#3`.
    fn decode((position, proto): (usize, NodeProto)) -> Self {
        Self {
            name: if proto.name.is_empty() { format!("{}#{position}", proto.op_type) } else { proto.name },
            op: proto.op_type,
            domain: Some(proto.domain).filter(|domain| !is_standard(domain)),
            inputs: proto.input,
            outputs: proto.output,
            attributes: proto.attribute.into_iter().map(|value| (value.name.clone(), value.into())).collect(),
        }
    }

    /// The names of the inputs that are not left out.
    pub(crate) fn given_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Whether the node applies one of these operators of ONNX's own domain.
    pub(crate) fn is_any_of(&self, operators: &[&str]) -> bool {
        self.domain.is_none() && operators.contains(&self.op.as_str())
    }
}

/// Whether this is one of the two spellings of ONNX's own domain.
pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn ports<'a>(role: &str, protos: impl Iterator<Item = &'a ValueInfoProto>) -> Result<Vec<Port>> {
    let port = |proto: &ValueInfoProto| {
        Port::decode(proto).map_err(|error| error.at(format_args!("{role} '{}'", proto.name.escape_debug())))
    };
    protos.map(port).collect()
}

fn initializers(protos: &[TensorProto]) -> Result<BTreeMap<String, Result<HostTensor>>> {
    let mut initializers = BTreeMap::new();
    for proto in protos {
        let name = proto.name.escape_debug();
        let value =
            match tensor::decode(proto).map_err(|error| error.at(format_args!("initializer '{name}'"))) {
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                value => value,
            };
        ensure!(initializers.insert(proto.name.clone(), value).is_none(), "'{name}' is defined twice");
    }
    Ok(initializers)
}
