//! How a call is divided into sub-calls. Each op says where it can be cut, and a few have a better way here.

use std::cmp::Ordering;

use kernscope_graph::ops::ExpertMatMul;
use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Layout;

/// An axis along which a call can be split into independent calls of the same op.
///
/// It lists the matching axis of each input, and then of the output. An operand with `None` goes whole to every
/// sub-call.
pub(super) type SplitAxis = Vec<Option<usize>>;

/// How a call on tensors of several chunks is run.
pub(super) enum Chunking {
    /// As this expression, which can read and write any views.
    Elementwise(Expr),
    /// As a copy of each input to its place in the output.
    Concat { axis: usize },
    /// As gathers from each part of the table, which fill in the picks that they hold.
    Gather { axis: usize },
    /// As calls on the experts of each chunk, which fill in the rows that chose them.
    Experts(ExpertMatMul),
    /// As calls of the same op, split along these axes. With none, each operand must fit a chunk once it is copied.
    Split(Vec<SplitAxis>),
    /// It is left to the host.
    Never,
}

impl Chunking {
    pub(super) fn of(call: &Call, chunk_bytes: usize) -> Self {
        match call.op() {
            Op::Map(expr) => Self::Elementwise(expr.clone()),
            Op::Bitcast(_) => Self::Elementwise(Expr::IDENTITY),
            Op::Concat(concat) => Self::Concat { axis: concat.axis },
            Op::Gather(gather) => Self::Gather { axis: gather.axis },
            Op::ExpertMatMul(op) if has_only_many_experts(op, call, chunk_bytes) => {
                Self::Experts(op.clone())
            }
            // Statistics are left to the host, so that observing a run never makes it fail.
            Op::TensorStatistics(_) => Self::Never,
            // A sub-call has only one output.
            Op::DynamicQuantise(_) => Self::Never,
            _ => Self::Split(split_axes(call)),
        }
    }
}

/// Whether the rows, the choices, the result and each single expert fit a chunk, and the experts lie one after another.
fn has_only_many_experts(op: &ExpertMatMul, call: &Call, chunk_bytes: usize) -> bool {
    let inputs = call.inputs();
    let fits = |input: &Input| input.layout.span() * input.dtype.size() <= chunk_bytes;
    let has_small_experts = |input: &Input| {
        input.layout == Layout::contiguous(input.shape())
            && input.ty().bytes() / input.shape()[0] <= chunk_bytes
    };
    call.outputs()[0].bytes() <= chunk_bytes
        && fits(&inputs[0])
        && fits(&inputs[op.choices_input()])
        && inputs[1..op.choices_input()]
            .iter()
            .all(|input| fits(input) || has_small_experts(input))
}

/// Each axis of the output along which the op says that it can be cut.
fn split_axes(call: &Call) -> Vec<SplitAxis> {
    let inputs: Vec<_> = call.inputs().iter().map(Input::ty).collect();
    let shape = &call.outputs()[0].shape;
    let mut split_axes = Vec::new();
    for axis in 0..shape.rank() {
        if shape[axis] > 1
            && let Some(mut axes) = call.op().cut(&inputs, shape, axis)
        {
            axes.push(Some(axis));
            split_axes.push(axes);
        }
    }
    split_axes
}

/// Every axis of operands that have one shape.
pub(super) fn elementwise_axes(operands: usize, rank: usize) -> Vec<SplitAxis> {
    (0..rank).map(|axis| vec![Some(axis); operands]).collect()
}

/// Every axis of a gather's table and indices. The sub-calls along the gathered axis share their output.
pub(super) fn gather_axes(
    gathered: usize,
    table_rank: usize,
    indices_rank: usize,
) -> Vec<SplitAxis> {
    let mut split_axes = Vec::new();
    for axis in 0..table_rank {
        let in_output = match axis.cmp(&gathered) {
            Ordering::Less => Some(axis),
            Ordering::Equal => None,
            Ordering::Greater => Some(axis - 1 + indices_rank),
        };
        split_axes.push(vec![Some(axis), None, in_output]);
    }
    for axis in 0..indices_rank {
        split_axes.push(vec![None, Some(axis), Some(gathered + axis)]);
    }
    split_axes
}
