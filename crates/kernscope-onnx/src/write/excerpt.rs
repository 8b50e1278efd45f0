//! Writes some of a model's nodes as a file of their own. They may come from its branches, loops and functions.

use std::collections::{BTreeMap, HashMap};

use kernscope_tensor::{HostTensor, Result, TensorType, ensure, error};

use super::message::RawMessage;
use super::model_file::ModelFile;
use super::tags::{attribute, function, graph, model, node, opset, tensor};
use crate::graph::{AttributeValue, GraphDef, ModelDef, NodeDef, non_standard_domain};
use crate::proto::{
    DimensionProto, TensorShapeProto, TensorTypeProto, TypeProto, TypeValue, ValueInfoProto,
};
use crate::tensor::{code, encode};

/// The first version of the format in which a weight need not be an input too.
const LEAST_IR_VERSION: i64 = 4;

/// A node of a model, as an excerpt has it.
#[derive(Clone, Copy, Debug)]
pub struct ExcerptNode<'a> {
    /// The ids of the nodes that it is inside, outermost first, and then its own.
    pub path: &'a [usize],
    /// Its name in the excerpt.
    pub name: &'a str,
    /// The names of its inputs in the excerpt.
    pub inputs: &'a [String],
    /// The names of its outputs in the excerpt.
    pub outputs: &'a [String],
}

/// The inputs, weights and outputs that make some nodes of a model into a whole graph.
#[derive(Clone, Copy, Debug)]
pub struct Border<'a> {
    /// The inputs, which get the types and the shapes of these values.
    pub inputs: &'a [(String, HostTensor)],
    /// The weights.
    pub weights: &'a [(String, HostTensor)],
    /// The outputs, with their types where those are known.
    pub outputs: &'a [(String, Option<TensorType>)],
}

/// Attributes as they are in the file, by name.
type RawAttributes = BTreeMap<String, RawMessage>;

/// The version of each domain of operators. `None` is ONNX's own.
type Opsets = BTreeMap<Option<String>, i64>;

/// A file with just these nodes of the model.
pub(crate) fn excerpt(
    definition: &ModelDef,
    mut file: ModelFile,
    nodes: &[ExcerptNode<'_>],
    border: Border<'_>,
) -> Result<ModelFile> {
    let originals = Originals::new(definition, &mut file.message)?;
    let mut copies = Vec::new();
    let mut used_opsets = Opsets::new();
    for wanted in nodes {
        copies.push(originals.copy(wanted, &mut used_opsets)?);
    }
    let mut opsets = originals.opsets.clone();
    opsets.extend(used_opsets);

    let mut weights = Vec::new();
    for (name, value) in border.weights {
        // The data is set apart, so that it is shared and not copied.
        let mut proto = encode(name, value);
        let data = std::mem::take(&mut proto.raw_data);
        let mut weight = RawMessage::of(&proto)?;
        weight.set_bytes(tensor::RAW_DATA, data);
        weights.push(weight);
    }
    let mut inputs = Vec::new();
    for (name, value) in border.inputs {
        inputs.push(port(name, Some(value.ty()))?);
    }
    let mut outputs = Vec::new();
    for (name, ty) in border.outputs {
        outputs.push(port(name, ty.as_ref())?);
    }
    let mut main = RawMessage::default();
    main.set_text(graph::NAME, "excerpt");
    main.set_messages(graph::NODE, copies);
    main.set_messages(graph::INITIALIZER, weights);
    main.set_messages(graph::INPUT, inputs);
    main.set_messages(graph::OUTPUT, outputs);

    let ir_version = file.message.int(model::IR_VERSION).max(LEAST_IR_VERSION);
    let mut message = RawMessage::default();
    message.set_int(model::IR_VERSION, ir_version);
    message.set_messages(model::GRAPH, [main]);
    message.set_messages(model::OPSET_IMPORT, opsets.into_iter().map(opset_import));
    if nodes
        .iter()
        .any(|wanted| originals.may_call_functions(wanted))
    {
        message.set_messages(model::FUNCTION, originals.functions);
    }
    file.message = message;
    Ok(file)
}

/// The parts of a model's file that nodes are copied from.
struct Originals<'a> {
    definition: &'a ModelDef,
    /// Each node by its id.
    nodes: HashMap<usize, (&'a NodeDef, RawMessage)>,
    functions: Vec<RawMessage>,
    opsets: Opsets,
}

impl<'a> Originals<'a> {
    fn new(definition: &'a ModelDef, message: &mut RawMessage) -> Result<Self> {
        let mut originals = Self {
            definition,
            nodes: HashMap::new(),
            functions: message.take_all(model::FUNCTION)?,
            opsets: opsets(message.take_all(model::OPSET_IMPORT)?),
        };
        let main_nodes = message.take(model::GRAPH)?.take_all(graph::NODE)?;
        originals.add_nodes(&definition.graph, main_nodes)?;
        for called in definition.functions() {
            let mut body = originals.functions[called.position].clone();
            originals.add_nodes(&called.body, body.take_all(function::NODE)?)?;
        }
        Ok(originals)
    }

    fn add_nodes(&mut self, owner: &'a GraphDef, mut messages: Vec<RawMessage>) -> Result<()> {
        for definition in &owner.nodes {
            let mut message = std::mem::take(&mut messages[definition.position]);
            for stored in message.open(node::ATTRIBUTE)? {
                let value = definition.attributes.get(&stored.text(attribute::NAME));
                if let Some(AttributeValue::Graph(subgraph)) = value {
                    let inner_nodes = stored.clone().take(attribute::GRAPH)?.take_all(graph::NODE);
                    self.add_nodes(subgraph, inner_nodes?)?;
                }
            }
            self.nodes.insert(definition.id, (definition, message));
        }
        Ok(())
    }

    fn node(&self, id: usize) -> Result<(&NodeDef, RawMessage)> {
        let original = self.nodes.get(&id).cloned();
        original.ok_or_else(|| error!(Invalid, "there is no node {id}"))
    }

    fn may_call_functions(&self, wanted: &ExcerptNode<'_>) -> bool {
        let original = wanted.path.last().and_then(|id| self.nodes.get(id));
        original.is_some_and(|(node, _)| {
            self.definition.function(node).is_some() || node.subgraphs().next().is_some()
        })
    }

    /// The node with its new names, and with the attributes that its function was called with.
    /// The version of its operator is noted in `used_opsets`.
    fn copy(&self, wanted: &ExcerptNode<'_>, used_opsets: &mut Opsets) -> Result<RawMessage> {
        let Some((&own_id, around)) = wanted.path.split_last() else {
            return Err(error!(Invalid, "a node has no id"));
        };
        let mut arguments = RawAttributes::new();
        let mut versions = self.opsets.clone();
        for &id in around {
            let (caller, mut message) = self.node(id)?;
            if let Some(called) = self.definition.function(caller) {
                let mut body = self.functions[called.position].clone();
                let given = bind(message.take_all(node::ATTRIBUTE)?, &arguments);
                arguments = bind(body.take_all(function::DEFAULT)?, &RawAttributes::new());
                arguments.extend(given);
                versions.extend(opsets(body.take_all(function::OPSET_IMPORT)?));
            }
        }

        let (definition, mut message) = self.node(own_id)?;
        if let Some(&version) = versions.get(&definition.domain) {
            let earlier = used_opsets.insert(definition.domain.clone(), version);
            ensure!(
                earlier.is_none_or(|earlier| earlier == version),
                "the nodes are of different opsets"
            );
        }
        let attributes = bind(message.take_all(node::ATTRIBUTE)?, &arguments);
        message.set_messages(node::ATTRIBUTE, attributes.into_values());
        message.set_text(node::NAME, wanted.name);
        message.set_texts(node::INPUT, wanted.inputs);
        message.set_texts(node::OUTPUT, wanted.outputs);
        Ok(message)
    }
}

/// The attributes with each reference replaced by the function's argument, or left out if there is none.
fn bind(attributes: Vec<RawMessage>, arguments: &RawAttributes) -> RawAttributes {
    let mut bound = RawAttributes::new();
    for stored in attributes {
        let name = stored.text(attribute::NAME);
        let reference = stored.text(attribute::REFERENCE);
        if reference.is_empty() {
            bound.insert(name, stored);
        } else if let Some(mut argument) = arguments.get(&reference).cloned() {
            argument.set_text(attribute::NAME, &name);
            bound.insert(name, argument);
        }
    }
    bound
}

/// If a domain is imported more than once, the standard takes the highest version.
fn opsets(imports: Vec<RawMessage>) -> Opsets {
    let mut opsets = Opsets::new();
    for import in imports {
        let domain = non_standard_domain(import.text(opset::DOMAIN));
        let version = opsets.entry(domain).or_default();
        *version = import.int(opset::VERSION).max(*version);
    }
    opsets
}

fn opset_import((domain, version): (Option<String>, i64)) -> RawMessage {
    let mut import = RawMessage::default();
    import.set_text(opset::DOMAIN, &domain.unwrap_or_default());
    import.set_int(opset::VERSION, version);
    import
}

fn port(name: &str, ty: Option<&TensorType>) -> Result<RawMessage> {
    let dim = |&size: &usize| DimensionProto {
        dim_value: Some(size as i64),
        dim_param: String::new(),
    };
    let ty = ty.map(|ty| TensorTypeProto {
        elem_type: code(ty.dtype),
        shape: Some(TensorShapeProto {
            dim: ty.shape.iter().map(dim).collect(),
        }),
    });
    RawMessage::of(&ValueInfoProto {
        name: name.to_owned(),
        r#type: ty.map(|ty| TypeProto {
            value: Some(TypeValue::Tensor(ty)),
        }),
    })
}
