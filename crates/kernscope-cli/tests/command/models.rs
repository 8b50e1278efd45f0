//! Tiny ONNX files, written field by field. The numbers are the tags of `onnx.proto`.

pub(crate) const FLOAT: u8 = 1;
const INT32: u8 = 6;
pub(crate) const INT64: u8 = 7;
const FLOAT16: u8 = 10;
const DOUBLE: u8 = 11;

/// A field that holds bytes, text or a message.
pub(crate) fn field(tag: u8, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = vec![tag << 3 | 2];
    prost::encode_length_delimiter(contents.as_ref().len(), &mut field).unwrap();
    [&field, contents.as_ref()].concat()
}

pub(crate) fn number(tag: u8, value: impl Into<i64>) -> Vec<u8> {
    let mut field = Vec::new();
    prost::encoding::int64::encode(tag.into(), &value.into(), &mut field);
    field
}

pub(crate) fn node(name: &str, op: &str, inputs: &[&str], output: &str) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|input| field(1, input)).collect();
    field(
        1,
        [inputs, field(2, output), field(3, name), field(4, op)].concat(),
    )
}

pub(crate) fn input(name: &str, dtype: u8, dims: &[&str]) -> Vec<u8> {
    let dim = |dim: &&str| {
        field(
            1,
            dim.parse::<i64>()
                .map_or_else(|_| field(2, dim), |size| number(1, size)),
        )
    };
    let tensor_type = [
        number(1, dtype),
        field(2, dims.iter().flat_map(dim).collect::<Vec<_>>()),
    ]
    .concat();
    field(
        11,
        [field(1, name), field(2, field(1, tensor_type))].concat(),
    )
}

/// An initializer of the given type and shape, with these further fields.
pub(crate) fn weight(name: &str, dtype: u8, dims: &[i64], data: Vec<u8>) -> Vec<u8> {
    let dims = dims.iter().flat_map(|&size| number(1, size)).collect();
    field(5, [dims, number(2, dtype), field(8, name), data].concat())
}

/// A model of opset 17 whose output is `y`.
pub(crate) fn model(graph: &[Vec<u8>]) -> Vec<u8> {
    let graph = [graph.concat(), field(12, field(1, "y"))].concat();
    [number(1, 8), field(7, graph), field(8, number(2, 17))].concat()
}

/// A `TensorProto`, which is also what a `.pb` file holds.
pub(crate) fn matrix(name: &str, [rows, columns]: [u8; 2], values: &[f32]) -> Vec<u8> {
    let data: Vec<_> = values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    [
        number(1, rows),
        number(1, columns),
        number(2, FLOAT),
        field(8, name),
        field(9, data),
    ]
    .concat()
}

/// `y = relu(x × [[1, 2], [3, -4]])` for `x: f32[batch, 2]`.
pub(crate) fn dense() -> Vec<u8> {
    model(&[
        input("x", FLOAT, &["batch", "2"]),
        field(5, matrix("w", [2, 2], &[1.0, 2.0, 3.0, -4.0])),
        node("/dense/MatMul", "MatMul", &["x", "w"], "h"),
        node("/dense/Relu", "Relu", &["h"], "y"),
    ])
}

/// `y = [[10], [20], [30]][ids]` for `ids: i32[batch, length]`. It also takes a `mask` of that shape.
pub(crate) fn embedding() -> Vec<u8> {
    model(&[
        input("ids", INT32, &["batch", "length"]),
        input("mask", INT64, &["batch", "length"]),
        field(5, matrix("table", [3, 1], &[10.0, 20.0, 30.0])),
        node("lookup", "Gather", &["table", "ids"], "y"),
    ])
}

/// `y = erf(x)` in `f64`, for which no GPU has a kernel.
pub(crate) fn double_precision() -> Vec<u8> {
    model(&[input("x", DOUBLE, &["2"]), node("wide", "Erf", &["x"], "y")])
}

/// `y = sqrt(x²)` in `f16`, whose square overflows long before its result would.
pub(crate) fn half_precision() -> Vec<u8> {
    model(&[
        input("x", FLOAT16, &["1", "1"]),
        node("square", "MatMul", &["x", "x"], "s"),
        node("turn", "Transpose", &["s"], "t"),
        node("root", "Sqrt", &["t"], "y"),
    ])
}

/// Three nodes of two operators that do not exist.
pub(crate) fn unsupported() -> Vec<u8> {
    model(&[
        input("x", FLOAT, &["1"]),
        node("first", "Frob", &["x"], "a"),
        node("second", "Twiddle", &["a"], "b"),
        node("third", "Frob", &["b"], "y"),
    ])
}

/// The positions of the elements of `x` that are not zero, whose number only a run can tell.
pub(crate) fn non_zero() -> Vec<u8> {
    model(&[
        input("x", FLOAT, &["4"]),
        node("find", "NonZero", &["x"], "y"),
    ])
}

/// The length of a sequence `xs`.
pub(crate) fn takes_sequence() -> Vec<u8> {
    let sequence_type = field(4, field(1, field(1, number(1, FLOAT))));
    let input = field(11, [field(1, "xs"), field(2, sequence_type)].concat());
    model(&[input, node("count", "SequenceLength", &["xs"], "y")])
}

/// The sequence `[x, x]`.
pub(crate) fn gives_sequence() -> Vec<u8> {
    model(&[
        input("x", INT32, &["1"]),
        node("pair", "SequenceConstruct", &["x", "x"], "y"),
    ])
}

/// `y = -w`, for a weight `w: f32[1]` at this offset of another file.
pub(crate) fn with_external_data(location: &str, offset: u64) -> Vec<u8> {
    let entry = |key, value: &str| field(13, [field(1, key), field(2, value)].concat());
    let data = [
        entry("location", location),
        entry("offset", &offset.to_string()),
        number(14, 1),
    ];
    model(&[
        weight("w", FLOAT, &[1], data.concat()),
        node("n", "Neg", &["w"], "y"),
    ])
}
