//! Reads just the operators of a model, so that a case is filed under one even if Kernscope refuses the file.

use prost::{Message, bytes::Bytes};

use crate::Result;

const RANDOM: [&str; 6] = [
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
];

#[derive(Message)]
struct ModelProto {
    #[prost(message, optional, tag = "7")]
    graph: Option<Operators>,
}

#[derive(Message)]
pub(crate) struct Operators {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<NodeProto>,
}

#[derive(Message)]
struct NodeProto {
    #[prost(string, repeated, tag = "1")]
    input: Vec<String>,
    #[prost(string, tag = "4")]
    op_type: String,
}

impl Operators {
    pub(crate) fn decode(contents: Vec<u8>) -> Result<Self> {
        Ok(ModelProto::decode(Bytes::from(contents))?
            .graph
            .unwrap_or_default())
    }

    /// The operator that a case is about. Any nodes before the last only prepare its inputs.
    pub(crate) fn subject(&self) -> &str {
        self.nodes.last().map_or("none", |node| &node.op_type)
    }

    /// Whether it draws random numbers, whatever its inputs are.
    pub(crate) fn draws(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| RANDOM.contains(&node.op_type.as_str()))
    }

    /// Whether some inputs make it draw. Dropout does so if it is told to train with a ratio above zero.
    pub(crate) fn may_draw(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.op_type == "Dropout" && node.input.len() == 3)
    }

    #[cfg(test)]
    pub(crate) fn of_one(op_type: &str, inputs: usize) -> Self {
        Self {
            nodes: vec![NodeProto {
                input: vec![String::new(); inputs],
                op_type: op_type.to_owned(),
            }],
        }
    }
}
