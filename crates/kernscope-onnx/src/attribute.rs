//! The values of a node's attributes.

use kernscope_tensor::{Error, HostTensor, Result, bail};

use crate::proto::{AttributeProto, AttributeType};
use crate::tensor;

pub(crate) enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    /// It is decoded once, so that every lowering sees its data at one address and shares its upload.
    Tensor(HostTensor),
    /// The error waits until the attribute is used, so that the model's operators can still be listed.
    Unreadable(Error),
}

impl From<AttributeProto> for Attribute {
    fn from(proto: AttributeProto) -> Self {
        Self::decode(proto).unwrap_or_else(Self::Unreadable)
    }
}

impl Attribute {
    fn decode(proto: AttributeProto) -> Result<Self> {
        Ok(match proto.r#type() {
            AttributeType::Int => Self::Int(proto.i),
            AttributeType::Float => Self::Float(proto.f),
            AttributeType::String => Self::Text(String::from_utf8_lossy(&proto.s).into_owned()),
            AttributeType::Ints => Self::Ints(proto.ints),
            AttributeType::Floats => Self::Floats(proto.floats),
            AttributeType::Tensor => Self::Tensor(tensor::decode(&proto.t.unwrap_or_default())?),
            AttributeType::Undefined => bail!(Invalid, "it has no type"),
            other => bail!(Unsupported, "the type {other:?} is not supported"),
        })
    }

    /// The value in the form in which a custom op receives it.
    pub(crate) fn for_custom_op(&self) -> Result<kernscope_graph::Attribute> {
        Ok(match self {
            Self::Int(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Ints(values) => kernscope_graph::Attribute::Ints(values.clone()),
            Self::Floats(values) => kernscope_graph::Attribute::Floats(values.clone()),
            Self::Tensor(_) => bail!(Unsupported, "a custom op takes a tensor only as an input"),
            Self::Unreadable(error) => return Err(error.clone()),
        })
    }
}
