//! Constants that depend only on shapes and attributes, such as coordinates and twiddle factors.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, Shape, TensorType, bail};

use super::OnnxNode;

/// A few bytes of a model can ask for a table of any size, and the host would have to fill it.
const MAX_ENTRIES: usize = 1 << 27;

/// A constant whose element at each row-major index is `entry` of that index, rounded once.
pub(super) fn tabulate(
    node: &OnnxNode,
    dtype: DType,
    shape: impl Into<Shape>,
    entry: impl Fn(usize) -> f64,
) -> Result<Tensor> {
    let ty = TensorType::new(dtype, shape);
    let entries = ty.shape.elements();
    if entries > MAX_ENTRIES {
        bail!(
            Unsupported,
            "it needs a table of {ty}, which is past the limit of 2^27 entries"
        );
    }
    node.constant(HostTensor::from_scalars(ty, (0..entries).map(entry))?)
}

/// The numbers from zero up, in a shape that lays them along some axis.
pub(super) fn counting(node: &OnnxNode, dtype: DType, shape: impl Into<Shape>) -> Result<Tensor> {
    tabulate(node, dtype, shape, |at| at as f64)
}
