//! What a function of tensors can take and give besides single tensors.

use kernscope_tensor::{Result, bail};

use crate::tensor::Tensor;

/// A tensor, a list of tensors, or nothing. `T` is how a tensor is held: on a device, on the host, or as
/// only its type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value<T = Tensor> {
    /// One tensor.
    Tensor(T),
    /// Any number of tensors, whose shapes may differ.
    Sequence(Vec<T>),
    /// An optional value that is not there. One that is there is just that value.
    Absent,
}

impl<T> Value<T> {
    /// All the tensors in the value.
    pub fn tensors(&self) -> &[T] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Sequence(tensors) => tensors,
            Self::Absent => &[],
        }
    }

    /// The value with each tensor converted.
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Value<U> {
        match self {
            Self::Tensor(tensor) => Value::Tensor(convert(tensor)),
            Self::Sequence(tensors) => Value::Sequence(tensors.iter().map(convert).collect()),
            Self::Absent => Value::Absent,
        }
    }

    /// The value with each tensor converted, or the first error.
    pub fn try_map<U>(&self, mut convert: impl FnMut(&T) -> Result<U>) -> Result<Value<U>> {
        Ok(match self {
            Self::Tensor(tensor) => Value::Tensor(convert(tensor)?),
            Self::Sequence(tensors) => {
                Value::Sequence(tensors.iter().map(convert).collect::<Result<_>>()?)
            }
            Self::Absent => Value::Absent,
        })
    }

    /// The tensor, or an error if the value is anything else.
    pub fn into_tensor(self) -> Result<T> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Sequence(_) => bail!(Invalid, "it is a sequence, not a tensor"),
            Self::Absent => bail!(Invalid, "it is an absent value, not a tensor"),
        }
    }
}

impl<T> From<T> for Value<T> {
    fn from(tensor: T) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Tensor> for Value {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}
