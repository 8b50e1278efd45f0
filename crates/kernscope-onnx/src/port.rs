//! What a model declares about its inputs and outputs.

use std::fmt;

use kernscope_tensor::{DType, Result, TensorType, bail};

use crate::proto::{DimensionProto, TensorTypeProto, TypeValue, ValueInfoProto};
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
    /// For an integer input that picks entries of a table, as token ids do, the length of the shortest
    /// such table. Values from zero up to it, but not including it, are in range.
    pub index_bound: Option<usize>,
}

/// The size of one axis of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// Exactly this size.
    Fixed(usize),
    /// Any size, but the same one wherever the model's inputs use this name.
    Named(String),
    /// Any size. It prints as `?`.
    Unknown,
}

impl Port {
    pub(crate) fn decode(proto: &ValueInfoProto) -> Result<Self> {
        let TensorTypeProto { elem_type, shape } = match proto.r#type.clone().and_then(|ty| ty.value) {
            None => TensorTypeProto::default(),
            Some(TypeValue::Tensor(ty)) => ty,
            Some(TypeValue::Sequence(_)) => bail!(Unsupported, "sequences are not supported"),
            Some(TypeValue::Map(_)) => bail!(Unsupported, "maps are not supported"),
            Some(TypeValue::SparseTensor(_)) => bail!(Unsupported, "sparse tensors are not supported"),
            Some(TypeValue::Optional(_)) => bail!(Unsupported, "optional values are not supported"),
        };
        Ok(Self {
            name: proto.name.clone(),
            dtype: (elem_type != 0).then(|| tensor::dtype(elem_type.into())).transpose()?,
            dims: shape.map(|shape| shape.dim.into_iter().map(Dim::decode).collect()),
            index_bound: None,
        })
    }

    /// Whether a tensor has the port's element type, rank and fixed sizes.
    pub(crate) fn accepts(&self, ty: &TensorType) -> bool {
        let allows = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
        let suits =
            |dims: &Vec<Dim>| dims.len() == ty.shape.rank() && dims.iter().zip(&*ty.shape).all(allows);
        self.dtype.is_none_or(|dtype| dtype == ty.dtype) && self.dims.as_ref().is_none_or(suits)
    }
}

impl Dim {
    /// Some exporters write an unknown size as `-1` or as `?`, and mean no relation between two of them.
    fn decode(proto: DimensionProto) -> Self {
        match (proto.dim_value.map(usize::try_from), proto.dim_param.as_str()) {
            (Some(Ok(size)), _) => Self::Fixed(size),
            (_, "" | "?" | "-1") => Self::Unknown,
            _ => Self::Named(proto.dim_param),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype.map_or_else(|| "?".to_owned(), |dtype| dtype.to_string());
        match &self.dims {
            Some(dims) => {
                write!(f, "{dtype}[{}]", dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
            }
            None => write!(f, "{dtype}[...]"),
        }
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
