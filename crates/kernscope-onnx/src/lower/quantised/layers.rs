//! The layers of ONNX Runtime's static quantiser. Each is a float operator between codes and codes.

use kernscope_graph::{Function, Reduction, Tensor};
use kernscope_tensor::{DType, Result};

use super::conversion::{Quantised, encode};
use crate::lower::activation::leaky;
use crate::lower::node::required;
use crate::lower::positions::filled;
use crate::lower::{Node, pooling, reduction, softmax};

pub(super) fn binary(node: &Node, function: Function) -> Result<Tensor> {
    to_codes(
        node,
        6,
        &Tensor::map(
            function,
            &[to_floats(node, 0)?.into(), to_floats(node, 3)?.into()],
        )?,
    )
}

pub(super) fn unary(
    node: &Node,
    formula: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    to_codes(node, 3, &formula(&to_floats(node, 0)?)?)
}

pub(super) fn leaky_relu(node: &Node) -> Result<Tensor> {
    unary(node, |x| leaky(x, node.float("alpha")?.unwrap_or(0.01)))
}

pub(super) fn softmax(node: &Node) -> Result<Tensor> {
    let opset = required("opset", node.int("opset")?)?;
    unary(node, |x| {
        softmax::along_axis(node, x, opset, Tensor::softmax)
    })
}

pub(super) fn average_pool(node: &Node) -> Result<Tensor> {
    node.supports_only("channels_last", 0)?;
    unary(node, |x| pooling::average_pool(node, x))
}

pub(super) fn global_average_pool(node: &Node) -> Result<Tensor> {
    node.supports_only("channels_last", 0)?;
    unary(node, |x| reduction::global_pool(x, Reduction::Mean))
}

/// The result's scale and zero point come first, and then the parts.
pub(super) fn concat(node: &Node) -> Result<Tensor> {
    let parts = (2..node.values().len())
        .step_by(3)
        .map(|first| to_floats(node, first));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    to_codes(
        node,
        0,
        &Tensor::concat(
            &parts.iter().collect::<Vec<_>>(),
            required("axis", node.axis()?)?,
        )?,
    )
}

/// Input `first` and the next two are codes, their scale, and perhaps a zero point.
fn to_floats(node: &Node, first: usize) -> Result<Tensor> {
    let zero = node.optional_scalar(first + 2)?;
    Quantised::new(node.input(first)?, &node.scalar(first + 1)?, zero.as_ref())?.floats()
}

/// Input `first` is the scale. Without a zero point after it, the codes have the type of input 0.
fn to_codes(node: &Node, first: usize, x: &Tensor) -> Result<Tensor> {
    let zero = node
        .optional_scalar(first + 1)?
        .map_or_else(|| filled(x, 0, node.input(0)?.dtype(), []), Ok)?;
    encode(&x.div(node.scalar(first)?.cast(DType::F32)?)?, &zero)
}
