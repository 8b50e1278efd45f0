//! The layers of ONNX Runtime's static quantiser. Each dequantises, applies a float operator, and quantises.

use kernscope_graph::{Function, Pooling, Reduction, Tensor};
use kernscope_tensor::{DType, Result};

use super::conversion::{Quantised, encode};
use crate::lower::activation::leaky;
use crate::lower::checks::same_type;
use crate::lower::node::required;
use crate::lower::positions::filled;
use crate::lower::{OnnxNode, pooling, reduction, softmax};

pub(super) fn binary(node: &OnnxNode, function: Function) -> Result<Tensor> {
    let a = dequantise(node, 0)?;
    let b = dequantise(node, 3)?;
    let y = function.apply(&[a.into(), b.into()])?;
    OutputScale::at(node, 6, node.input(0)?)?.shift_then_round(&y)
}

pub(super) fn unary(
    node: &OnnxNode,
    formula: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let y = formula(&dequantise(node, 0)?)?;
    OutputScale::at(node, 3, node.input(0)?)?.round_then_shift(&y)
}

pub(super) fn leaky_relu(node: &OnnxNode) -> Result<Tensor> {
    unary(node, |x| leaky(x, node.float("alpha")?.unwrap_or(0.01)))
}

/// It follows `Softmax` of the opset that it names, except that its axis is always the last by default.
pub(super) fn softmax(node: &OnnxNode) -> Result<Tensor> {
    let opset = required("opset", node.int("opset")?)?;
    let axis = node.axis()?.unwrap_or(-1);
    unary(node, |x| {
        softmax::along_axis(x, axis, opset, Tensor::softmax)
    })
}

pub(super) fn average_pool(node: &OnnxNode) -> Result<Tensor> {
    let x = dequantise(node, 0)?;
    let pool = pooling::PoolWindow::of(node)?;
    let y = if node.flag("count_include_pad")?.unwrap_or(false) {
        // Unlike `AveragePool`, it also counts the taps that `ceil_mode` puts past the padding.
        let tap_count: f64 = pool.taps.iter().map(|&size| size as f64).product();
        pool.apply(&x, Pooling::Sum)?.div(tap_count)?
    } else {
        pool.apply(&x, Pooling::Average)?
    };
    OutputScale::at(node, 3, node.input(0)?)?.shift_then_round(&y)
}

pub(super) fn global_average_pool(node: &OnnxNode) -> Result<Tensor> {
    unary(node, |x| reduction::global_pool(x, Reduction::Mean))
}

/// The result's scale and zero point come first, and then the parts, each with its own.
pub(super) fn concat(node: &OnnxNode) -> Result<Tensor> {
    let mut parts = Vec::new();
    for first in (2..node.values().len()).step_by(3) {
        parts.push(dequantise(node, first)?);
    }
    let axis = required("axis", node.axis()?)?;
    let joined = Tensor::concat(&parts.iter().collect::<Vec<_>>(), axis)?;
    OutputScale::at(node, 0, node.input(2)?)?.round_then_shift(&joined)
}

pub(super) fn select(node: &OnnxNode) -> Result<Tensor> {
    let y = node
        .input(0)?
        .select(dequantise(node, 1)?, dequantise(node, 4)?)?;
    OutputScale::at(node, 7, node.input(1)?)?.round_then_shift(&y)
}

/// Input `first` and the next two are codes, their scale, and perhaps a zero point.
fn dequantise(node: &OnnxNode, first: usize) -> Result<Tensor> {
    let zero_point = node.optional_scalar(first + 2)?;
    Quantised::new(
        node.input(first)?,
        &node.scalar(first + 1)?,
        zero_point.as_ref(),
    )?
    .floats()
}

/// The scale and the zero point of a layer's result.
///
/// Ties round to even, so with an odd zero point it matters whether that is added before or after. Each layer
/// takes the order of its kernel in ONNX Runtime.
struct OutputScale {
    scale: Tensor,
    zero_point: Tensor,
}

impl OutputScale {
    /// Input `first` is the scale, and the next may be the zero point. The result has the type of `codes`.
    fn at(node: &OnnxNode, first: usize, codes: &Tensor) -> Result<Self> {
        let scale = node.scalar(first)?.cast(DType::F32)?;
        let zero_point = match node.optional_scalar(first + 1)? {
            Some(given) => same_type("the result's zero point", &given, codes)?.clone(),
            None => filled(codes, 0, codes.dtype(), [])?,
        };
        Ok(Self { scale, zero_point })
    }

    fn round_then_shift(&self, y: &Tensor) -> Result<Tensor> {
        encode(&y.div(&self.scale)?, &self.zero_point)
    }

    fn shift_then_round(&self, y: &Tensor) -> Result<Tensor> {
        let shifted = y.div(&self.scale)?.add(self.zero_point.cast(DType::F32)?)?;
        shifted.round()?.cast(self.zero_point.dtype())
    }
}
