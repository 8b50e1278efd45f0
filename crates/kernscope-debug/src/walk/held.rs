//! A tensor's value during a walk.

use kernscope_graph::{Op, Tensor, TensorStatistics, ops};
use kernscope_tensor::{HostTensor, Result, TensorType};

/// A value, held on the host or on the device.
#[derive(Clone)]
pub(crate) enum Held {
    /// A weight or a folded result. It stays on the host, so that each node is planned around it as in the whole model.
    Constant(HostTensor),
    /// An input, or the result of a kernel.
    Computed(Tensor),
}

impl Held {
    pub(crate) fn ty(&self) -> &TensorType {
        match self {
            Self::Constant(value) => value.ty(),
            Self::Computed(tensor) => tensor.ty(),
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_))
    }

    pub(crate) fn to_host(&self) -> Result<HostTensor> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Computed(tensor) => tensor.to_host(),
        }
    }

    /// Another value, held where this one is.
    pub(crate) fn replaced(&self, value: HostTensor) -> Result<Self> {
        match self {
            Self::Constant(_) => Ok(Self::Constant(value)),
            Self::Computed(tensor) => tensor.beside(value).map(Self::Computed),
        }
    }

    /// Gathers the value's statistics where it is, so that only they are read back.
    pub(crate) fn statistics(&self) -> Result<TensorStatistics> {
        match self {
            Self::Constant(value) => statistics_of(value),
            Self::Computed(tensor) if tensor.dtype().is_float() => {
                let words = Op::from(ops::ComputeStatistics).apply(&[tensor])?;
                TensorStatistics::from_words(&words[0].to_vec()?, tensor.dtype())
            }
            Self::Computed(_) => Ok(TensorStatistics::default()),
        }
    }
}

/// The statistics of a tensor on the host. Those of integers are empty, since they are always finite.
pub(crate) fn statistics_of(value: &HostTensor) -> Result<TensorStatistics> {
    if !value.dtype().is_float() {
        return Ok(TensorStatistics::default());
    }
    let words = kernscope_cpu::evaluate(
        &Op::from(ops::ComputeStatistics),
        std::slice::from_ref(value),
    )?;
    TensorStatistics::from_words(&words[0].to_vec()?, value.dtype())
}
