//! ONNX Runtime's operators on images whose channels are their last axis.

use kernscope_graph::{Pooling, Tensor};
use kernscope_tensor::{Result, ensure};

use super::LoweringFn::One;
use super::convolution::convolve;
use super::pooling::PoolWindow;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    (
        "com.microsoft::NhwcConv",
        One(|node| on_channels_last(node, conv)),
    ),
    (
        "com.microsoft::NhwcMaxPool",
        One(|node| on_channels_last(node, max_pool)),
    ),
];

/// A view of `[batch, ..., channels]` as `[batch, channels, ...]`.
pub(super) fn to_channels_first(x: &Tensor) -> Result<Tensor> {
    ensure!(x.rank() >= 2, "{} has no channels", x.ty());
    let last = x.rank() - 1;
    x.permute([0, last].into_iter().chain(1..last).collect::<Vec<_>>())
}

/// The inverse of [`to_channels_first`].
pub(super) fn to_channels_last(x: &Tensor) -> Result<Tensor> {
    let order: Vec<_> = [0].into_iter().chain(2..x.rank()).chain([1]).collect();
    x.permute(order)
}

/// Applies a lowering that takes and gives images with their channels first. Only views lie around it.
fn on_channels_last(node: &OnnxNode, lower: fn(&OnnxNode) -> Result<Tensor>) -> Result<Tensor> {
    let x = to_channels_first(node.input(0)?)?;
    to_channels_last(&node.with_first_input(x, lower)?)
}

/// Like [`on_channels_last`], if the attribute `channels_last` is set.
pub(super) fn in_declared_layout(
    node: &OnnxNode,
    lower: fn(&OnnxNode) -> Result<Tensor>,
) -> Result<Tensor> {
    if node.flag("channels_last")?.unwrap_or(false) {
        on_channels_last(node, lower)
    } else {
        lower(node)
    }
}

/// The filter has its channels last too.
fn conv(node: &OnnxNode) -> Result<Tensor> {
    let filter = to_channels_first(node.input(1)?)?;
    convolve(node, node.input(0)?, &filter, node.optional_input(2))
}

fn max_pool(node: &OnnxNode) -> Result<Tensor> {
    PoolWindow::of(node)?.apply(node.input(0)?, Pooling::Max)
}
