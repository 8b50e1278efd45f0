//! Lets a product of one row compute that row itself, since in decoding a kernel costs more than its work.

use kernscope_graph::{Node, Op, ValueId};
use kernscope_tensor::DType;

use super::fuse::MAX_OPERANDS;
use super::{Matcher, Replacement};

/// Every workgroup computes the whole row, and keeps it within WebGPU's least workgroup memory.
const MAX_LENGTH: usize = 2048;

/// Absorbs the norm or the elementwise op that makes the left operand.
pub(super) fn into_product(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let (&row, others) = node.inputs.split_first()?;
    let has_plain_weights = match node.op {
        Op::MatMul { .. } => matcher.shape(others[0]).rank() == 2,
        Op::QuantisedMatMul { .. } => matcher.shape(others[0])[2].is_multiple_of(4),
        _ => false,
    };
    let first = matcher.private(row).filter(|_| has_plain_weights)?;
    let shape = matcher.shape(row);
    let inputs = [&first.inputs, others].concat();
    let last = shape.rank() - 1;
    let length = shape.elements();
    let is_narrow = |&value: &ValueId| matcher.graph.ty(value).dtype.arithmetic() == DType::F32;
    let fits = (matches!(first.op, Op::Map(_))
        || matches!(first.op, Op::Norm { axis, .. } if axis == last))
        && (1..=MAX_LENGTH).contains(&length)
        && shape[last] == length
        && first.inputs.iter().chain([&row]).all(is_narrow)
        && inputs.len() <= MAX_OPERANDS;
    let chain = || Op::Chain {
        ops: Box::new([first.op.clone(), node.op.clone()]),
        inputs: first.inputs.len(),
    };
    fits.then(chain)
        .filter(|op| matcher.registry.handles(op))
        .map(|op| (op, inputs))
}
