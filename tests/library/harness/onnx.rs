//! Writes small ONNX files. The numbers are those of the fields in `onnx.proto`.

use std::path::{Path, PathBuf};

use prost::encoding::{bytes, float, int64};

/// A protobuf message that is being written.
#[derive(Default)]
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
    let (mut graph, mut value) = (new(), "x");
    for &(name, operator, attributes) in nodes {
        let (domain, op) = operator.split_once("::").unwrap_or(("", operator));
        let mut node = new().text(1, value).text(2, name).text(3, name).text(4, op).text(7, domain);
        for &(name, number) in attributes {
            node = node.nested(5, new().text(1, name).float(2, number).int(20, FLOAT));
        }
        (graph, value) = (graph.nested(1, node), name);
    }
    let vector = new().int(1, FLOAT).nested(2, new().nested(1, new().text(2, "n")));
    let input = new().text(1, "x").nested(2, new().nested(1, vector));
    let graph = graph.nested(11, input).nested(12, new().text(1, value));
    new().int(1, 8).nested(7, graph).nested(8, new().int(2, 17)).0
}

/// The folder that `cargo xtask fixtures` fills.
pub(crate) fn fixtures() -> PathBuf {
    let in_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/fixtures");
    std::env::var_os("KERNSCOPE_FIXTURES").map_or_else(in_checkout, PathBuf::from)
}
