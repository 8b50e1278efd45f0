//! Writes some of a model's nodes as a file of their own.
//!
//! Nodes, opsets and functions are copied as the bytes that they are in the model's file, so that they keep
//! the fields which the importer does not read.

use std::collections::HashMap;

use kernscope_tensor::{Bytes, HostTensor, Result, TensorType, ensure, error};
use prost::Message;

use crate::file::not_onnx;
use crate::graph::NodeDef;
use crate::proto::{
    DimensionProto, TensorProto, TensorShapeProto, TensorTypeProto, TypeProto, TypeValue,
    ValueInfoProto,
};
use crate::tensor;

/// The first version of the format in which a weight need not be an input too.
const LEAST_IR_VERSION: i64 = 4;
/// Protobuf's limit.
const MAX_BYTES: usize = 2 << 30;

#[derive(Message)]
struct RawModel {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(message, optional, tag = "7")]
    graph: Option<RawGraph>,
    #[prost(bytes = "bytes", repeated, tag = "8")]
    opset_import: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "25")]
    functions: Vec<Bytes>,
}

#[derive(Message)]
struct RawGraph {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    node: Vec<Bytes>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfoProto>,
}

/// The two fields of a node that tell which it is.
#[derive(Message)]
struct NodeIdentity {
    #[prost(string, repeated, tag = "2")]
    output: Vec<String>,
    #[prost(string, tag = "3")]
    name: String,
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

/// The contents of a file with just these nodes of the model whose file holds `contents`.
pub(crate) fn write(contents: &Bytes, nodes: &[&NodeDef], border: Border<'_>) -> Result<Vec<u8>> {
    let refuse = |fault| not_onnx("model", contents, fault);
    let mut model = RawModel::decode(contents.clone()).map_err(refuse)?;
    // Loading sorts the nodes and makes up names, so only its outputs tell which node of the file one is.
    let mut by_outputs = HashMap::new();
    for node in model.graph.take().into_iter().flat_map(|graph| graph.node) {
        let identity = NodeIdentity::decode(node.clone()).map_err(refuse)?;
        by_outputs.insert(identity.output, node);
    }
    let copy = |node: &&NodeDef| {
        let bytes = by_outputs
            .get(&node.outputs)
            .ok_or_else(|| error!(Invalid, "a node is not in the file"))?;
        // Of two values for a field the last one counts, so a node without a name keeps the one it has here.
        let name = NodeIdentity {
            output: Vec::new(),
            name: node.name.clone(),
        };
        Ok([&bytes[..], &name.encode_to_vec()].concat().into())
    };
    model.ir_version = model.ir_version.max(LEAST_IR_VERSION);
    model.graph = Some(RawGraph {
        node: nodes.iter().map(copy).collect::<Result<_>>()?,
        name: "excerpt".to_owned(),
        initializer: border
            .weights
            .iter()
            .map(|(name, value)| tensor::encode(name, value))
            .collect(),
        input: border
            .inputs
            .iter()
            .map(|(name, value)| port(name, Some(value.ty())))
            .collect(),
        output: border
            .outputs
            .iter()
            .map(|(name, ty)| port(name, ty.as_ref()))
            .collect(),
    });
    ensure!(
        model.encoded_len() < MAX_BYTES,
        "the nodes and their weights are past protobuf's limit of 2 GiB"
    );
    Ok(model.encode_to_vec())
}

fn port(name: &str, ty: Option<&TensorType>) -> ValueInfoProto {
    let dim = |&size: &usize| DimensionProto {
        dim_value: Some(size as i64),
        dim_param: String::new(),
    };
    let ty = ty.map(|ty| TensorTypeProto {
        elem_type: tensor::code(ty.dtype),
        shape: Some(TensorShapeProto {
            dim: ty.shape.iter().map(dim).collect(),
        }),
    });
    ValueInfoProto {
        name: name.to_owned(),
        r#type: ty.map(|ty| TypeProto {
            value: Some(TypeValue::Tensor(ty)),
        }),
    }
}
