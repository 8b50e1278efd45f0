//! Nodes, their attributes, and the notation for both.

use crate::message::Message;
use crate::tensor::{TensorWriter, parse_tensor};

// The fields of `NodeProto`.
const INPUT: u32 = 1;
const OUTPUT: u32 = 2;
const NAME: u32 = 3;
const OP_TYPE: u32 = 4;
const ATTRIBUTE: u32 = 5;
const DOMAIN: u32 = 7;
const METADATA: u32 = 9;

// The fields of `StringStringEntryProto`.
const KEY: u32 = 1;
const VALUE: u32 = 2;

// The fields of `AttributeProto`, apart from those for its value.
const ATTRIBUTE_NAME: u32 = 1;
const ATTRIBUTE_TYPE: u32 = 20;
const REFERENCE: u32 = 21;

/// The values of `AttributeProto.AttributeType`.
#[derive(Clone, Copy)]
enum AttributeKind {
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Ints = 7,
}

impl AttributeKind {
    /// An attribute of this kind, which still lacks its value.
    fn start(self, name: &str) -> Message {
        Message::new()
            .bytes(ATTRIBUTE_NAME, name)
            .int(ATTRIBUTE_TYPE, self as i64)
    }

    /// The field of `AttributeProto` that holds the value. These fields are in the order of the kinds.
    fn tag(self) -> u32 {
        self as u32 + 1
    }
}

/// A `NodeProto`.
#[derive(Clone)]
pub struct NodeWriter(pub(crate) Message);

impl NodeWriter {
    /// A node without a name or attributes. Its operator is written as `Relu` or `com.example::Scale`.
    pub fn new(operator: &str, inputs: &[&str], outputs: &[&str]) -> Self {
        let (domain, op_type) = operator.split_once("::").unwrap_or(("", operator));
        let mut message = Message::new();
        for input in inputs {
            message = message.bytes(INPUT, input);
        }
        for output in outputs {
            message = message.bytes(OUTPUT, output);
        }
        message = message.bytes(OP_TYPE, op_type);
        if !domain.is_empty() {
            message = message.bytes(DOMAIN, domain);
        }
        Self(message)
    }

    /// The node that is written as `y,z = Split x _ axis=1`. It has no name.
    pub fn parse(text: &str) -> Self {
        let (outputs, call) = text.split_once(" = ").expect("a node has ` = `");
        let outputs: Vec<_> = outputs.split([',', ' ']).collect();
        let mut words = call.split(' ');
        let operator = words.next().unwrap_or_default();
        let mut inputs = Vec::new();
        let mut attributes = Vec::new();
        for word in words {
            match word.split_once('=') {
                Some(attribute) => attributes.push(attribute),
                None if word == "_" => inputs.push(""),
                None => inputs.push(word),
            }
        }

        let mut node = Self::new(operator, &inputs, &outputs);
        for (name, value) in attributes {
            node = node.attribute(parse_attribute(name, value));
        }
        node
    }

    /// Gives the node a name.
    pub fn named(self, name: &str) -> Self {
        Self(self.0.bytes(NAME, name))
    }

    /// Notes the module and the line of `net.py` that the node comes from, as PyTorch's exporter does.
    pub fn exported_from(self, module: &str, line: u32, code: &str) -> Self {
        let scopes = format!("['', '{module}', 'op']");
        let trace = format!("File \"/src/net.py\", line {line}, in forward\n    {code}");
        self.metadata("pkg.torch.onnx.name_scopes", &scopes)
            .metadata("pkg.torch.onnx.stack_trace", &trace)
    }

    fn metadata(self, key: &str, value: &str) -> Self {
        let entry = Message::new().bytes(KEY, key).bytes(VALUE, value);
        Self(self.0.nested(METADATA, entry))
    }

    /// Adds an attribute that is one float.
    pub fn float_attribute(self, name: &str, value: f32) -> Self {
        let kind = AttributeKind::Float;
        self.attribute(kind.start(name).float(kind.tag(), value))
    }

    pub(crate) fn graph_attribute(self, name: &str, graph: Message) -> Self {
        let kind = AttributeKind::Graph;
        self.attribute(kind.start(name).nested(kind.tag(), graph))
    }

    fn attribute(self, attribute: Message) -> Self {
        Self(self.0.nested(ATTRIBUTE, attribute))
    }
}

fn parse_attribute(name: &str, value: &str) -> Message {
    use AttributeKind::{Float, Int, String, Tensor};

    if let Some(target) = value.strip_prefix('@') {
        Message::new()
            .bytes(ATTRIBUTE_NAME, name)
            .bytes(REFERENCE, target)
    } else if let Ok(integer) = value.parse() {
        Int.start(name).int(Int.tag(), integer)
    } else if let Ok(float) = value.parse() {
        Float.start(name).float(Float.tag(), float)
    } else if let Some(list) = value.strip_prefix('[') {
        parse_list_attribute(name, list.trim_end_matches(']'))
    } else if value.contains('[') {
        let tensor = TensorWriter::new("", &parse_tensor(value));
        Tensor.start(name).nested(Tensor.tag(), tensor.0)
    } else {
        String.start(name).bytes(String.tag(), value)
    }
}

/// A list is of floats if it has a decimal point anywhere.
fn parse_list_attribute(name: &str, list: &str) -> Message {
    let has_floats = list.contains('.');
    let kind = if has_floats {
        AttributeKind::Floats
    } else {
        AttributeKind::Ints
    };
    let mut message = kind.start(name);
    for item in list.split_terminator(',') {
        message = if has_floats {
            message.float(kind.tag(), item.parse().expect("the item is a float"))
        } else {
            message.int(kind.tag(), item.parse().expect("the item is an integer"))
        };
    }
    message
}
