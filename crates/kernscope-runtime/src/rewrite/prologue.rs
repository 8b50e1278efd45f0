//! Makes the producer of an op's first input that op's prologue.

use kernscope_graph::{Node, Op, ValueId};
use kernscope_tensor::DType;

use super::elementwise::MAX_KERNEL_INPUTS;
use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// Every workgroup of a matmul computes the whole row, and keeps it within WebGPU's least workgroup memory.
const MAX_ROW_LENGTH: usize = 2048;

/// Lets a norm compute its input, if that is elementwise work.
pub(super) fn into_norm(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    let Op::Norm(_) = node.op.core() else {
        return Err(NoMatch);
    };
    let producer = matcher.exclusive_producer(node.inputs[0]).ok_or(NoMatch)?;
    match &producer.op {
        Op::Map(expr) if expr.arity() == producer.inputs.len() => absorb(matcher, node, producer),
        _ => Err(NoMatch),
    }
}

/// Lets a matmul of one row compute that row, if it comes from a norm or from elementwise work.
///
/// Every workgroup then repeats that work, which in decoding costs less than a dispatch.
pub(super) fn into_matmul(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    if node.op.prologue().is_some() {
        return Err(NoMatch);
    }
    let has_simple_weights = match node.op.core() {
        Op::MatMul(_) => matcher.shape(node.inputs[1]).rank() == 2,
        // Each block of packed weights is whole 32-bit words.
        Op::QuantisedMatMul(_) => matcher.shape(node.inputs[1])[2].is_multiple_of(4),
        _ => false,
    };
    if !has_simple_weights {
        return Err(NoMatch);
    }

    let row = node.inputs[0];
    let shape = matcher.shape(row);
    let last_axis = shape.rank() - 1;
    let length = shape[last_axis];
    let is_one_short_row = shape.elements() == length && (1..=MAX_ROW_LENGTH).contains(&length);

    let producer = matcher.exclusive_producer(row).ok_or(NoMatch)?;
    let works_on_rows = match producer.op.core() {
        Op::Map(_) => true,
        Op::Norm(norm) => norm.axis == last_axis,
        _ => false,
    };
    let computes_in_f32 =
        |&value: &ValueId| matcher.graph.ty(value).dtype.arithmetic() == DType::F32;
    let is_all_f32 = computes_in_f32(&row) && producer.inputs.iter().all(computes_in_f32);
    if !(is_one_short_row && works_on_rows && is_all_f32) {
        return Err(NoMatch);
    }
    absorb(matcher, node, producer)
}

fn absorb(matcher: Matcher<'_>, node: &Node, producer: &Node) -> Outcome<Replacement> {
    let inputs = [&producer.inputs, &node.inputs[1..]].concat();
    if node.op.prologue().is_some() || inputs.len() > MAX_KERNEL_INPUTS {
        return Err(NoMatch);
    }
    match node
        .op
        .with_prologue(producer.op.clone(), producer.inputs.len())
    {
        Some(op) if matcher.registry.handles(&op) => Ok(Replacement::new(op, inputs)),
        _ => Err(NoMatch),
    }
}
