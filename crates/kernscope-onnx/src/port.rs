//! What a model declares about its inputs and outputs.

use std::{fmt, path::Path};

use kernscope_graph::Value;
use kernscope_tensor::{DType, HostTensor, Result, TensorType, bail};
use prost::Message;

use crate::external::ExternalData;
use crate::file::{not_onnx, parse_file};
use crate::proto::{
    ContainerProto, ContainerTypeProto, DimensionProto, TensorTypeProto, TypeValue, ValueInfoProto,
};
use crate::tensor;

/// An input or an output of a model. It prints as its type, such as `f32[batch, 3]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The name.
    pub name: String,
    /// The element type, unless the model leaves it open.
    pub dtype: Option<DType>,
    /// The size of each axis, unless the model leaves even their number open.
    pub dims: Option<Vec<Dim>>,
    /// Whether it is a list of such tensors, and not one.
    pub is_sequence: bool,
    /// Whether it may be absent.
    pub is_optional: bool,
    /// For an integer input that picks entries of a table, as token ids do, the length of the shortest
    /// such table. Values from zero up to it, but not including it, are in range.
    pub index_bound: Option<usize>,
}

/// The size of one axis of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// Exactly this size.
    Fixed(usize),
    /// Any size, which is meant to be the same wherever the model's inputs use this name.
    Named(String),
    /// Any size. It prints as `?`.
    Unknown,
}

impl Port {
    /// Reads a `.pb` file that holds a value for this port, as ONNX's test data does.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Value<HostTensor>> {
        if !self.is_sequence && !self.is_optional {
            let (_, value) = tensor::read_tensor(path)?;
            return Ok(value.into());
        }
        parse_file(path.as_ref(), |contents| {
            let decoded = ContainerProto::decode(contents.clone());
            let outer =
                decoded.map_err(|fault| not_onnx("sequence or optional", &contents, fault))?;
            let protos = if !self.is_optional {
                Some(Value::Sequence(outer.tensors))
            } else if self.is_sequence {
                let inner = outer.sequences.into_iter().next();
                inner.map(|inner| Value::Sequence(inner.tensors))
            } else {
                outer.tensors.into_iter().next().map(Value::Tensor)
            };
            protos
                .unwrap_or(Value::Absent)
                .try_map(|proto| tensor::decode(proto, &ExternalData::default()))
        })
    }

    /// A port with a name, and no declared type.
    pub(crate) fn untyped(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            dtype: None,
            dims: None,
            is_sequence: false,
            is_optional: false,
            index_bound: None,
        }
    }

    pub(crate) fn decode(proto: &ValueInfoProto) -> Result<Self> {
        let inside =
            |container: Box<ContainerTypeProto>| container.elem_type.and_then(|ty| ty.value);
        let (is_optional, ty) = match proto.r#type.clone().and_then(|ty| ty.value) {
            Some(TypeValue::Optional(container)) => (true, inside(container)),
            ty => (false, ty),
        };
        let (is_sequence, ty) = match ty {
            Some(TypeValue::Sequence(container)) => (true, inside(container)),
            ty => (false, ty),
        };
        let TensorTypeProto { elem_type, shape } = match ty {
            None => TensorTypeProto::default(),
            Some(TypeValue::Tensor(ty)) => ty,
            Some(TypeValue::Map(_)) => bail!(Unsupported, "maps are not supported"),
            Some(TypeValue::SparseTensor(_)) => {
                bail!(Unsupported, "sparse tensors are not supported")
            }
            Some(_) => bail!(
                Unsupported,
                "sequences of anything but tensors are not supported"
            ),
        };
        let dtype = match elem_type {
            0 => None,
            code => Some(tensor::dtype(code.into())?),
        };
        Ok(Self {
            name: proto.name.clone(),
            dtype,
            dims: shape.map(|shape| shape.dim.into_iter().map(Dim::decode).collect()),
            is_sequence,
            is_optional,
            index_bound: None,
        })
    }

    /// Whether a value is of the port's kind and type. The shapes in a sequence are left to its nodes.
    pub(crate) fn accepts(&self, value: &Value<TensorType>) -> bool {
        match value {
            Value::Tensor(ty) => !self.is_sequence && self.accepts_tensor(ty),
            Value::Sequence(types) => {
                self.is_sequence
                    && types
                        .iter()
                        .all(|ty| self.dtype.is_none_or(|dtype| dtype == ty.dtype))
            }
            _ => self.is_optional,
        }
    }

    fn accepts_tensor(&self, ty: &TensorType) -> bool {
        let allows =
            |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
        let suits = |dims: &Vec<Dim>| {
            dims.len() == ty.shape.rank() && dims.iter().zip(&*ty.shape).all(allows)
        };
        self.dtype.is_none_or(|dtype| dtype == ty.dtype) && self.dims.as_ref().is_none_or(suits)
    }
}

impl Dim {
    pub(crate) fn fixed_or_zero(&self) -> usize {
        match self {
            Self::Fixed(size) => *size,
            Self::Named(_) | Self::Unknown => 0,
        }
    }

    /// Some exporters write an unknown size as `-1` or as `?`, and mean no relation between two of them.
    fn decode(proto: DimensionProto) -> Self {
        if let Some(Ok(size)) = proto.dim_value.map(usize::try_from) {
            return Self::Fixed(size);
        }
        match proto.dim_param.as_str() {
            "" | "?" | "-1" => Self::Unknown,
            _ => Self::Named(proto.dim_param),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self
            .dtype
            .map_or_else(|| "?".to_owned(), |dtype| dtype.to_string());
        let dims = self.dims.as_ref().map(|dims| {
            dims.iter()
                .map(Dim::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        });
        let optional = if self.is_optional { "optional " } else { "" };
        let sequence = if self.is_sequence { "sequence of " } else { "" };
        write!(
            f,
            "{optional}{sequence}{dtype}[{}]",
            dims.as_deref().unwrap_or("...")
        )
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Named(name) => write!(f, "{}", name.escape_debug()),
            Self::Unknown => f.write_str("?"),
        }
    }
}
