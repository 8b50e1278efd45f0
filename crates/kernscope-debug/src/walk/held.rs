//! A tensor's value during a walk.

use kernscope_graph::{Op, Tensor, TensorStatistics};
use kernscope_tensor::{HostTensor, Result, TensorType};

/// Constants stay on the host, so that each node is planned around them as it is in the whole model.
#[derive(Clone)]
pub(crate) enum Held {
    Known(HostTensor),
    Computed(Tensor),
}

impl Held {
    pub(crate) fn ty(&self) -> &TensorType {
        match self {
            Self::Known(value) => value.ty(),
            Self::Computed(tensor) => tensor.ty(),
        }
    }

    pub(crate) fn to_host(&self) -> Result<HostTensor> {
        match self {
            Self::Known(value) => Ok(value.clone()),
            Self::Computed(tensor) => tensor.to_host(),
        }
    }

    /// Another value, held where this one is.
    pub(crate) fn replaced(&self, value: HostTensor) -> Result<Self> {
        match self {
            Self::Known(_) => Ok(Self::Known(value)),
            Self::Computed(tensor) => tensor.beside(value).map(Self::Computed),
        }
    }

    /// Surveys the value where it is.
    pub(crate) fn survey(&self) -> Result<TensorStatistics> {
        match self {
            Self::Known(value) => survey_host(value),
            Self::Computed(tensor) if tensor.dtype().is_float() => TensorStatistics::from_words(
                &Tensor::apply(Op::TensorStatistics, &[tensor])?[0].to_vec()?,
                tensor.dtype(),
            ),
            Self::Computed(_) => Ok(TensorStatistics::default()),
        }
    }
}

/// Integers have nothing to find, and get an empty survey.
pub(crate) fn survey_host(value: &HostTensor) -> Result<TensorStatistics> {
    if !value.dtype().is_float() {
        return Ok(TensorStatistics::default());
    }
    let words = kernscope_cpu::evaluate(&Op::TensorStatistics, std::slice::from_ref(value))?;
    TensorStatistics::from_words(&words[0].to_vec()?, value.dtype())
}
