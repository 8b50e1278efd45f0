//! Writes small ONNX files. The numbers are those of the fields in `onnx.proto`.

use std::path::{Path, PathBuf};

use kernscope::{DType, HostTensor, TensorType};
use prost::encoding::{bytes, float, int64};

/// A protobuf message that is being written.
#[derive(Clone, Default)]
struct Message(Vec<u8>);

impl Message {
    fn int(mut self, field: u32, value: i64) -> Self {
        int64::encode(field, &value, &mut self.0);
        self
    }

    fn float(mut self, field: u32, value: f32) -> Self {
        float::encode(field, &value, &mut self.0);
        self
    }

    fn text(self, field: u32, value: &str) -> Self {
        self.nested(field, Self(value.into()))
    }

    fn nested(mut self, field: u32, value: Self) -> Self {
        bytes::encode(field, &value.0, &mut self.0);
        self
    }
}

/// A node's name, its operator as `Log` or `com.example::Scale`, and its attributes.
pub(crate) type Node<'a> = (&'a str, &'a str, &'a [(&'a str, f32)]);

/// A model that passes its `f32` vector `x` through the nodes in turn.
pub(crate) fn chain(nodes: &[Node<'_>]) -> Vec<u8> {
    const FLOAT: i64 = 1;
    let new = Message::default;
    let mut graph = new();
    let mut value = "x";
    for &(name, operator, attributes) in nodes {
        let (domain, op) = operator.split_once("::").unwrap_or(("", operator));
        let mut node = new()
            .text(1, value)
            .text(2, name)
            .text(3, name)
            .text(4, op)
            .text(7, domain);
        for &(name, number) in attributes {
            node = node.nested(5, new().text(1, name).float(2, number).int(20, FLOAT));
        }
        (graph, value) = (graph.nested(1, node), name);
    }
    let vector = new()
        .int(1, FLOAT)
        .nested(2, new().nested(1, new().text(2, "n")));
    let input = new().text(1, "x").nested(2, new().nested(1, vector));
    let graph = graph.nested(11, input).nested(12, new().text(1, value));
    new()
        .int(1, 8)
        .nested(7, graph)
        .nested(8, new().int(2, 17))
        .0
}

/// A graph, together with values for its inputs.
#[derive(Clone)]
pub(crate) struct Graph {
    inputs: Vec<(&'static str, HostTensor)>,
    weights: Vec<(&'static str, HostTensor)>,
    nodes: Vec<Message>,
    outputs: Vec<&'static str>,
    opset: i64,
}

/// The types that a tensor's text may name, with ONNX's codes for them.
const TYPES: [(DType, i64); 4] = [
    (DType::F32, 1),
    (DType::I64, 7),
    (DType::Bool, 9),
    (DType::F16, 10),
];

impl Graph {
    /// Tensors are written as `x f32[1,2] 0.5 -inf`, and nodes as `y = Cast x to=10`. A node has the name of its
    /// first result, and that of the last node is the output.
    pub(crate) fn new(
        inputs: &[&'static str],
        weights: &[&'static str],
        nodes: &[&'static str],
    ) -> Self {
        let tensors = |texts: &[&'static str]| texts.iter().copied().map(tensor).collect();
        let outputs = nodes[nodes.len() - 1].split([' ', ',']).take(1).collect();
        Self {
            inputs: tensors(inputs),
            weights: tensors(weights),
            nodes: nodes.iter().copied().map(node).collect(),
            outputs,
            opset: 17,
        }
    }

    /// GELU as exporters spell it, which planning turns into one op.
    pub(crate) fn spelled_gelu(x: &'static str) -> Self {
        let nodes = [
            "a = Div x root",
            "b = Erf a",
            "c = Add b one",
            "d = Mul x c",
            "y = Mul d half",
        ];
        Self::new(
            &[x],
            &["root f32[] 1.4142135", "one f32[] 1", "half f32[] 0.5"],
            &nodes,
        )
    }

    pub(crate) fn with_outputs(self, outputs: &[&'static str]) -> Self {
        Self {
            outputs: outputs.to_vec(),
            ..self
        }
    }

    pub(crate) fn with_opset(self, opset: i64) -> Self {
        Self { opset, ..self }
    }

    /// Gives the last node a graph as an attribute.
    pub(crate) fn with_subgraph(mut self, name: &str, graph: &Self) -> Self {
        const GRAPH: i64 = 5;
        let attribute = Message::default()
            .text(1, name)
            .nested(6, graph.message())
            .int(20, GRAPH);
        let last = self.nodes.pop().unwrap();
        self.nodes.push(last.nested(5, attribute));
        self
    }

    pub(crate) fn inputs(&self) -> &[(&'static str, HostTensor)] {
        &self.inputs
    }

    pub(crate) fn file(&self) -> Vec<u8> {
        let opset = Message::default().int(2, self.opset);
        Message::default()
            .int(1, 8)
            .nested(7, self.message())
            .nested(8, opset)
            .0
    }

    /// Its ports have no types, which ONNX asks for and the importer does without.
    fn message(&self) -> Message {
        let port = |name| Message::default().text(1, name);
        let weight = |(name, value): &(&str, HostTensor)| {
            let code = TYPES.iter().find(|ty| ty.0 == value.dtype()).unwrap().1;
            let dims = value
                .shape()
                .iter()
                .fold(Message::default(), |dims, &size| dims.int(1, size as i64));
            dims.int(2, code)
                .text(8, name)
                .nested(9, Message(value.bytes().to_vec()))
        };
        let fields = (self.nodes.iter().map(|node| (1, node.clone())))
            .chain(self.weights.iter().map(|named| (5, weight(named))))
            .chain(self.inputs.iter().map(|input| (11, port(input.0))))
            .chain(self.outputs.iter().map(|name| (12, port(name))));
        fields.fold(Message::default(), |graph, (field, value)| {
            graph.nested(field, value)
        })
    }
}

fn tensor(text: &'static str) -> (&'static str, HostTensor) {
    let [name, ty, values @ ..] = &text.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{text} has no type")
    };
    let (dtype, sizes) = ty.trim_end_matches(']').split_once('[').unwrap();
    let dtype = TYPES.iter().find(|ty| ty.0.to_string() == dtype).unwrap().0;
    let shape: Vec<usize> = sizes
        .split_terminator(',')
        .map(|size| size.parse().unwrap())
        .collect();
    let values = values.iter().map(|value| value.parse::<f64>().unwrap());
    (
        name,
        HostTensor::from_scalars(TensorType::new(dtype, shape), values).unwrap(),
    )
}

fn node(text: &str) -> Message {
    const INT: i64 = 2;
    let [outputs, "=", op, words @ ..] = &text.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{text} is no node")
    };
    let named = Message::default()
        .text(3, outputs.split(',').next().unwrap())
        .text(4, op);
    let node = outputs
        .split(',')
        .fold(named, |node, output| node.text(2, output));
    words
        .iter()
        .fold(node, |node, word| match word.split_once('=') {
            Some((name, value)) => node.nested(
                5,
                Message::default()
                    .text(1, name)
                    .int(3, value.parse().unwrap())
                    .int(20, INT),
            ),
            None => node.text(1, word),
        })
}

/// The folder that `cargo xtask fixtures` fills.
pub(crate) fn fixtures() -> PathBuf {
    let in_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/fixtures");
    std::env::var_os("KERNSCOPE_FIXTURES").map_or_else(in_checkout, PathBuf::from)
}
