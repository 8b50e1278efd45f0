//! Small ONNX models, in the notation of `kernscope_onnx_writer`.

use std::path::{Path, PathBuf};

use kernscope::HostTensor;
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter, parse_tensor};

const DEFAULT_OPSET: i64 = 17;

/// A node's name, its operator as `Log` or `com.example::Scale`, and its attributes.
pub(crate) type Link<'a> = (&'a str, &'a str, &'a [(&'a str, f32)]);

/// A model that passes its `f32` vector `x` through the nodes in turn.
pub(crate) fn chain(nodes: &[Link<'_>]) -> Vec<u8> {
    let mut graph = GraphWriter::new().input("x f32[n]");
    let mut value = "x";
    for &(name, operator, attributes) in nodes {
        let mut node = NodeWriter::new(operator, &[value], &[name]).named(name);
        for &(attribute, number) in attributes {
            node = node.float_attribute(attribute, number);
        }
        graph = graph.node(node);
        value = name;
    }
    graph.output(value).model(DEFAULT_OPSET)
}

/// A graph, together with values for its inputs. The inputs declare no types.
#[derive(Clone)]
pub(crate) struct Graph {
    inputs: Vec<(&'static str, HostTensor)>,
    weights: Vec<TensorWriter>,
    nodes: Vec<NodeWriter>,
    outputs: Vec<&'static str>,
    opset: i64,
}

impl Graph {
    /// Tensors are written as `x f32[1,2] 0.5 -inf`, and nodes as `y = Cast x to=10`. A node has the name of its
    /// first result, and that of the last node is the output.
    pub(crate) fn new(
        inputs: &[&'static str],
        weights: &[&'static str],
        nodes: &[&'static str],
    ) -> Self {
        let input = |text: &&'static str| {
            let (name, value) = text.split_once(' ').unwrap();
            (name, parse_tensor(value))
        };
        let node = |text: &&str| NodeWriter::parse(text).named(first_result(text));
        Self {
            inputs: inputs.iter().map(input).collect(),
            weights: weights.iter().copied().map(TensorWriter::parse).collect(),
            nodes: nodes.iter().map(node).collect(),
            outputs: vec![first_result(nodes[nodes.len() - 1])],
            opset: DEFAULT_OPSET,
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
        let last = self.nodes.pop().unwrap();
        self.nodes.push(last.subgraph(name, graph.writer()));
        self
    }

    pub(crate) fn inputs(&self) -> &[(&'static str, HostTensor)] {
        &self.inputs
    }

    pub(crate) fn file(&self) -> Vec<u8> {
        self.writer().model(self.opset)
    }

    fn writer(&self) -> GraphWriter {
        let mut graph = GraphWriter::new();
        for node in &self.nodes {
            graph = graph.node(node.clone());
        }
        for weight in &self.weights {
            graph = graph.weight(weight.clone());
        }
        for (name, _) in &self.inputs {
            graph = graph.input(name);
        }
        for name in &self.outputs {
            graph = graph.output(name);
        }
        graph
    }
}

fn first_result(node: &str) -> &str {
    node.split([' ', ',']).next().unwrap()
}

/// The folder that `cargo xtask fixtures` fills.
pub(crate) fn fixtures() -> PathBuf {
    let in_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/fixtures");
    std::env::var_os("KERNSCOPE_FIXTURES").map_or_else(in_checkout, PathBuf::from)
}
