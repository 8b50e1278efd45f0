//! The tiny models that the tests give to the command.

use std::path::{Path, PathBuf};

use kernscope::DType;
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};

/// A graph with these inputs, weights and named nodes, in the writer's notation. Its output is `y`.
pub(crate) fn graph(inputs: &[&str], weights: &[&str], nodes: &[(&str, &str)]) -> GraphWriter {
    let mut graph = GraphWriter::new().output("y");
    for input in inputs {
        graph = graph.input(input);
    }
    for weight in weights {
        graph = graph.weight(TensorWriter::parse(weight));
    }
    for (name, node) in nodes {
        graph = graph.node(NodeWriter::parse(node).named(name));
    }
    graph
}

/// The file of a model whose graph [`graph`] makes.
pub(crate) fn model(inputs: &[&str], weights: &[&str], nodes: &[(&str, &str)]) -> Vec<u8> {
    graph(inputs, weights, nodes).model(OPSET)
}

pub(crate) const OPSET: i64 = 17;

/// The contents of a `.pb` file, for a tensor in the writer's notation.
pub(crate) fn tensor_file(tensor: &str) -> Vec<u8> {
    TensorWriter::parse(tensor).file()
}

/// `y = relu(x × [[1, 2], [3, -4]])`.
pub(crate) fn dense() -> Vec<u8> {
    model(
        &["x f32[batch,2]"],
        &["w f32[2,2] 1 2 3 -4"],
        &[
            ("/dense/MatMul", "h = MatMul x w"),
            ("/dense/Relu", "y = Relu h"),
        ],
    )
}

/// `y = [[10], [20], [30]][ids]`. It also takes a mask.
pub(crate) fn embedding() -> Vec<u8> {
    model(
        &["ids i32[batch,length]", "mask i64[batch,length]"],
        &["table f32[3,1] 10 20 30"],
        &[("lookup", "y = Gather table ids")],
    )
}

/// `y = -x`, for an image whose sizes are all open.
pub(crate) fn takes_image() -> Vec<u8> {
    model(
        &["x f32[batch,channels,height,width]"],
        &[],
        &[("negate", "y = Neg x")],
    )
}

/// `y = erf(x)` in `f64`, for which no GPU has a kernel.
pub(crate) fn double_precision() -> Vec<u8> {
    model(&["x f64[2]"], &[], &[("wide", "y = Erf x")])
}

/// `y = sqrt(x²)` in `f16`, whose square overflows long before its result would.
pub(crate) fn half_precision() -> Vec<u8> {
    let nodes = [
        ("square", "s = MatMul x x"),
        ("turn", "t = Transpose s"),
        ("root", "y = Sqrt t"),
    ];
    model(&["x f16[1,1]"], &[], &nodes)
}

/// Three nodes of two operators that do not exist.
pub(crate) fn unsupported() -> Vec<u8> {
    let nodes = [
        ("first", "a = Frob x"),
        ("second", "b = Twiddle a"),
        ("third", "y = Frob b"),
    ];
    model(&["x f32[1]"], &[], &nodes)
}

/// The positions of the elements of `x` that are not zero, whose number only a run can tell.
pub(crate) fn non_zero() -> Vec<u8> {
    model(&["x f32[4]"], &[], &[("find", "y = NonZero x")])
}

/// The length of a sequence `xs`.
pub(crate) fn takes_sequence() -> Vec<u8> {
    graph(&[], &[], &[("count", "y = SequenceLength xs")])
        .sequence_input("xs", DType::F32)
        .model(OPSET)
}

/// The sequence `[x, x]`.
pub(crate) fn gives_sequence() -> Vec<u8> {
    model(&["x i32[1]"], &[], &[("pair", "y = SequenceConstruct x x")])
}

/// `y = -w`, for a weight that is named `w`.
pub(crate) fn negation_of(weight: TensorWriter) -> Vec<u8> {
    graph(&[], &[], &[("n", "y = Neg w")])
        .weight(weight)
        .model(OPSET)
}

/// `y = -w`, for a weight `w: f32[1]` at this offset of another file.
pub(crate) fn with_external_data(location: &str, offset: u64) -> Vec<u8> {
    let entries = [("location", location), ("offset", &offset.to_string())];
    negation_of(TensorWriter::without_data("w", DType::F32, &[1]).external_data(&entries))
}

/// The folder of tiny language models, which `cargo xtask fixtures` fills.
pub(crate) fn exports() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/fixtures/exports")
}
