//! The values of a node's attributes.

use std::collections::BTreeMap;

use kernscope_tensor::{Bytes, Error, HostTensor, Result, bail};

use super::GraphDef;
use crate::external::ExternalData;
use crate::proto::{AttributeProto, AttributeType};
use crate::{sparse, tensor};

#[derive(Clone)]
pub(crate) enum AttributeValue {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    /// It is decoded once, so that every lowering sees its data at one address and shares its upload.
    Tensor(HostTensor),
    Graph(GraphDef),
    /// In a function's body, the function's attribute of this name.
    Reference(String),
    /// One that could not be decoded. Its error waits until it is used, so that the model's operators can
    /// still be listed.
    Unreadable(Error),
}

/// The attributes of the node or the function that is called `owner`, by name.
pub(crate) fn decode_all(
    protos: Vec<AttributeProto>,
    owner: &str,
    storage: &ExternalData,
) -> BTreeMap<String, AttributeValue> {
    let mut attributes = BTreeMap::new();
    for proto in protos {
        // Such names are reserved for the notes of tools, and never change a result.
        if proto.name.starts_with("__") {
            continue;
        }
        let name = proto.name.clone();
        let value = AttributeValue::decode(proto, owner, storage)
            .unwrap_or_else(AttributeValue::Unreadable);
        attributes.insert(name, value);
    }
    attributes
}

impl AttributeValue {
    fn decode(proto: AttributeProto, owner: &str, storage: &ExternalData) -> Result<Self> {
        let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(match proto.r#type() {
            _ if !proto.ref_attr_name.is_empty() => Self::Reference(proto.ref_attr_name),
            AttributeType::Int => Self::Int(proto.i),
            AttributeType::Float => Self::Float(proto.f),
            AttributeType::String => Self::Text(text(&proto.s)),
            AttributeType::Ints => Self::Ints(proto.ints),
            AttributeType::Floats => Self::Floats(proto.floats),
            AttributeType::Strings => Self::Texts(proto.strings.iter().map(text).collect()),
            AttributeType::Tensor => {
                Self::Tensor(tensor::decode(&proto.t.unwrap_or_default(), storage)?)
            }
            AttributeType::SparseTensor => {
                let stored = proto.sparse_tensor.unwrap_or_default();
                Self::Tensor(sparse::densify(&stored, storage)?)
            }
            AttributeType::Graph => {
                let prefix = format!("{owner}/{}/", proto.name);
                Self::Graph(GraphDef::decode(
                    proto.g.unwrap_or_default(),
                    &prefix,
                    storage,
                )?)
            }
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
            Self::Unreadable(error) => return Err(error.clone()),
            _ => bail!(
                Unsupported,
                "a custom op takes only numbers and text as attributes"
            ),
        })
    }
}
