//! Refuses a file that would be too deep or too large in memory, by a pass over its bytes before it is decoded.
//!
//! Two bytes of a file can stand for a message that takes hundreds in memory.

use kernscope_tensor::{Result, bail};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::limits::{MAX_DEPTH, too_deep};
use crate::proto::{
    AttributeProto, DimensionProto, FunctionProto, MetadataEntry, NodeProto, SparseTensorProto,
    TensorProto, ValueInfoProto,
};

/// The memory that the decoded messages may take, without the weights' values.
const MAX_BYTES: usize = 1 << 30;

/// What a field of the file holds.
#[derive(Clone, Copy, PartialEq)]
enum MessageKind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    SparseTensor,
    Port,
    Metadata,
    /// Text, numbers, or a message that is small or is not read.
    Other,
}

/// A file that is malformed passes, since the decoder stops at the same place and can say more.
pub(crate) fn check(contents: &[u8]) -> Result<()> {
    measure(MessageKind::Model, contents, 0, &mut 0)
}

/// Adds a message's decoded size to `total_bytes`. `depth` counts the graphs and functions around it.
fn measure(
    kind: MessageKind,
    mut contents: &[u8],
    mut depth: usize,
    total_bytes: &mut usize,
) -> Result<()> {
    if matches!(kind, MessageKind::Graph | MessageKind::Function) {
        depth += 1;
    }
    if depth > MAX_DEPTH + 1 {
        return Err(too_deep());
    }
    *total_bytes = total_bytes.saturating_add(kind.bytes(contents.len()));
    if *total_bytes > MAX_BYTES {
        bail!(
            Unsupported,
            "its nodes, attributes and names are past the limit of 1 GiB when decoded"
        );
    }
    if matches!(
        kind,
        MessageKind::Port | MessageKind::Metadata | MessageKind::Other
    ) {
        return Ok(());
    }
    while let Some((tag, field)) = next_field(&mut contents) {
        measure(kind.child(tag), field, depth, total_bytes)?;
    }
    Ok(())
}

/// The tag and the contents of the next field that has a length.
fn next_field<'a>(contents: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    while !contents.is_empty() {
        let (tag, wire_type) = decode_key(contents).ok()?;
        if wire_type == WireType::LengthDelimited {
            let length = decode_varint(contents).ok()?.try_into().ok()?;
            return Some((tag, contents.split_off(..length)?));
        }
        skip_field(wire_type, tag, contents, DecodeContext::default()).ok()?;
    }
    None
}

impl MessageKind {
    /// The kind of this message's field. The tags are those of `proto.rs`.
    fn child(self, tag: u32) -> Self {
        match (self, tag) {
            (Self::Model, 25) => Self::Function,
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Graph | Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 15) | (Self::Attribute, 22) => Self::SparseTensor,
            (Self::Graph, 11 | 12) => Self::Port,
            (Self::Node, 9) => Self::Metadata,
            _ => Self::Other,
        }
    }

    /// About what the message itself takes in memory, if it has this length in the file.
    fn bytes(self, length: usize) -> usize {
        match self {
            Self::Model | Self::Graph => 0,
            Self::Function => size_of::<FunctionProto>(),
            Self::Node => size_of::<NodeProto>(),
            Self::Attribute => size_of::<AttributeProto>(),
            Self::Tensor => size_of::<TensorProto>(),
            Self::SparseTensor => size_of::<SparseTensorProto>(),
            Self::Port => {
                size_of::<ValueInfoProto>()
                    + (length / 2).saturating_mul(size_of::<DimensionProto>())
            }
            Self::Metadata => size_of::<MetadataEntry>(),
            Self::Other => size_of::<String>(),
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use crate::Model;
    use crate::fixture::{model, nest, run_proto, tensors};

    fn field(tag: u32, contents: Vec<u8>) -> Vec<u8> {
        let mut field = Vec::new();
        prost::encoding::bytes::encode(tag, &contents, &mut field);
        field
    }

    fn refusal(graph: Vec<u8>) -> String {
        Model::from_bytes([vec![8, 8], field(7, graph)].concat())
            .unwrap_err()
            .to_string()
    }

    /// Tests run on threads with 2 MiB of stack.
    #[test]
    fn subgraphs_nest_up_to_the_limit_and_no_further() {
        let nested = |depth: usize| {
            let mut leaf = model(17, &[], &["y = Not c"], &[]);
            leaf.graph.as_mut().unwrap().output =
                model(17, &["y bool[1]"], &[], &[]).graph.unwrap().input;
            (0..depth).rev().fold(leaf, |inner, level| {
                let outer = model(
                    17,
                    if level == 0 { &["c bool[1]"] } else { &[] },
                    &["y = If c"],
                    &["y"],
                );
                nest(
                    nest(outer, "then_branch", inner),
                    "else_branch",
                    model(17, &[], &[], &["c"]),
                )
            })
        };
        assert_eq!(
            run_proto(&nested(30), "bool[1] 1"),
            Ok(tensors("bool[1] 0"))
        );
        let too_deep = "functions and subgraphs may nest at most 30 deep";
        assert_eq!(
            Model::from_bytes(nested(31).encode_to_vec())
                .unwrap_err()
                .to_string(),
            too_deep
        );
        let endless = (0..10_000).fold(Vec::new(), |graph, _| field(1, field(5, field(6, graph))));
        assert_eq!(refusal(endless), too_deep);
    }

    #[test]
    fn a_small_file_cannot_decode_to_gigabytes() {
        let attributes = field(5, Vec::new()).repeat(3_000_000);
        assert!(refusal(field(1, attributes)).ends_with("past the limit of 1 GiB when decoded"));
    }

    #[test]
    fn a_false_length_is_not_believed() {
        for tag in [1, 5, 11] {
            let claim = [&[tag << 3 | 2], &[0xff; 8][..], &[0x3f]].concat();
            assert!(refusal(claim).contains("truncated or damaged"));
        }
    }
}
