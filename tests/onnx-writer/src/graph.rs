//! Graphs, their inputs and outputs, and the model around them.

use kernscope_tensor::DType;

use crate::message::Message;
use crate::node::NodeWriter;
use crate::tensor::{TensorWriter, split_type, type_code};

// The fields of `ModelProto` and `OperatorSetIdProto`.
const IR_VERSION: u32 = 1;
const GRAPH: u32 = 7;
const OPSET_IMPORT: u32 = 8;
const OPSET_VERSION: u32 = 2;

// The fields of `GraphProto`.
const NODE: u32 = 1;
const INITIALIZER: u32 = 5;
const INPUT: u32 = 11;
const OUTPUT: u32 = 12;

// The fields of `ValueInfoProto`, and of the messages for its type.
const PORT_NAME: u32 = 1;
const PORT_TYPE: u32 = 2;
const TENSOR_TYPE: u32 = 1;
const SEQUENCE_TYPE: u32 = 4;
const ELEMENT_TYPE: u32 = 1;
const SHAPE: u32 = 2;
const DIM: u32 = 1;
const DIM_VALUE: u32 = 1;
const DIM_PARAM: u32 = 2;

/// A `GraphProto`: a model's main graph, or a branch or body.
#[derive(Clone, Default)]
pub struct GraphWriter(Message);

impl GraphWriter {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the input that is written as `x f32[batch,2]`, or as `x` to declare no type.
    pub fn input(self, text: &str) -> Self {
        let port = match text.split_once(' ') {
            Some((name, ty)) => port(name).nested(PORT_TYPE, tensor_type(ty)),
            None => port(text),
        };
        Self(self.0.nested(INPUT, port))
    }

    /// Adds an input that is a sequence of tensors of any shape.
    pub fn sequence_input(self, name: &str, dtype: DType) -> Self {
        let tensor = Message::new().int(ELEMENT_TYPE, type_code(dtype));
        let element_type = Message::new().nested(TENSOR_TYPE, tensor);
        let sequence = Message::new().nested(ELEMENT_TYPE, element_type);
        let ty = Message::new().nested(SEQUENCE_TYPE, sequence);
        Self(self.0.nested(INPUT, port(name).nested(PORT_TYPE, ty)))
    }

    /// Adds an initializer.
    pub fn weight(self, tensor: TensorWriter) -> Self {
        Self(self.0.nested(INITIALIZER, tensor.0))
    }

    /// Adds a node.
    pub fn node(self, node: NodeWriter) -> Self {
        Self(self.0.nested(NODE, node.0))
    }

    /// Adds an output. It has no type, which ONNX asks for and the importer does without.
    pub fn output(self, name: &str) -> Self {
        Self(self.0.nested(OUTPUT, port(name)))
    }

    /// Adds the output that is written as `y f32[batch,2]`.
    pub fn typed_output(self, text: &str) -> Self {
        let (name, ty) = text.split_once(' ').expect("it has a name and a type");
        let port = port(name).nested(PORT_TYPE, tensor_type(ty));
        Self(self.0.nested(OUTPUT, port))
    }

    /// The contents of a model's file that has this as its main graph.
    pub fn model(self, opset: i64) -> Vec<u8> {
        let model = Message::new()
            .int(IR_VERSION, 8)
            .nested(GRAPH, self.0)
            .nested(OPSET_IMPORT, Message::new().int(OPSET_VERSION, opset));
        model.0
    }
}

impl NodeWriter {
    /// Adds an attribute that is a graph.
    pub fn subgraph(self, name: &str, graph: GraphWriter) -> Self {
        self.graph_attribute(name, graph.0)
    }
}

fn port(name: &str) -> Message {
    Message::new().bytes(PORT_NAME, name)
}

/// The `TypeProto` for `f32[batch,2]`.
fn tensor_type(text: &str) -> Message {
    let (dtype, sizes) = split_type(text);
    let mut shape = Message::new();
    for size in sizes {
        let dim = match size.parse() {
            Ok(fixed) => Message::new().int(DIM_VALUE, fixed),
            Err(_) => Message::new().bytes(DIM_PARAM, size),
        };
        shape = shape.nested(DIM, dim);
    }
    let tensor = Message::new()
        .int(ELEMENT_TYPE, type_code(dtype))
        .nested(SHAPE, shape);
    Message::new().nested(TENSOR_TYPE, tensor)
}
