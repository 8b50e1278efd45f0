//! How each op is divided into sub-calls. [`Chunking::of`] is all that the chunked dispatch knows of ops.

use std::cmp::Ordering;

use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, bail};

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
    /// As calls of the same op, split along these axes. With none, each operand must fit a chunk once it is copied.
    Split(Vec<SplitAxis>),
    /// It is left to the other kernels, or to the host.
    Never,
}

impl Chunking {
    pub(super) fn of(call: &Call) -> Result<Self> {
        let (inputs, _) = call.op().split_inputs(call.inputs());
        let rank = call.outputs()[0].shape.rank();
        let is_last = |axis| axis + 1 == rank;
        // Two ways in which an axis of the output may run through the op's own inputs.
        let through_all = |axis| -> SplitAxis {
            inputs
                .iter()
                .map(|input| broadcast_axis(input, axis, rank))
                .collect()
        };
        let through_first = |input_axis| -> SplitAxis {
            let mut axes = vec![None; inputs.len()];
            axes[0] = Some(input_axis);
            axes
        };

        Ok(match *call.op() {
            Op::Map(ref expr) => Self::Elementwise(expr.clone()),
            Op::Bitcast(_) => Self::Elementwise(Expr::IDENTITY),
            Op::Concat { axis } => Self::Concat { axis },
            Op::Gather { axis } => Self::Gather { axis },
            Op::MatMul { .. } => split(call, |axis| {
                let mut axes = through_all(axis);
                if is_last(axis) {
                    // Every column of the result needs all of the left operand.
                    axes[0] = None;
                } else if is_last(axis + 1) {
                    // Every row needs all of the right operand.
                    axes[1] = None;
                }
                Some(axes)
            }),
            Op::QuantisedMatMul { .. } => split(call, |axis| {
                if !is_last(axis) {
                    return Some(through_first(axis));
                }
                // The weights, scales and zero points have a row for each column of the result.
                let mut axes = vec![Some(0); inputs.len()];
                axes[0] = None;
                Some(axes)
            }),
            Op::Conv { .. } | Op::ConvTranspose { .. } | Op::Pool { .. } => {
                split(call, |axis| (axis == 0).then(|| through_first(0)))
            }
            Op::Softmax { axis: along } | Op::Scan { axis: along, .. } => {
                split(call, |axis| (axis != along).then(|| through_all(axis)))
            }
            Op::Norm {
                axis: first_normalised,
                ..
            } => split(call, |axis| {
                (axis < first_normalised).then(|| through_all(axis))
            }),
            Op::Attention { heads, .. } => split(call, |axis| {
                // The output's axes are the batch, the queries, `heads` axes of heads, and the depth. In the
                // inputs, those heads come before the queries.
                let queries = rank - heads - 2;
                if axis < queries {
                    Some(through_all(axis))
                } else if axis > queries && !is_last(axis) {
                    Some(through_all(axis - 1))
                } else {
                    None
                }
            }),
            Op::Reduce {
                keep_dims: true, ..
            } => split(call, |axis| Some(through_first(axis))),
            Op::Reduce { ref axes, .. } => split(call, |axis| {
                let mut kept_axes = (0..).filter(|input_axis| !axes.contains(input_axis));
                kept_axes.nth(axis).map(through_first)
            }),
            Op::ArgReduce { axis: reduced, .. } => split(call, |axis| {
                let input_axis = if axis < reduced { axis } else { axis + 1 };
                Some(through_first(input_axis))
            }),
            Op::Chain {
                ref ops,
                inputs: row_inputs,
            } => split_chain(call, ops, row_inputs)?,
            Op::Range { .. }
            | Op::Scatter { .. }
            | Op::DynamicUpdateSlice { .. }
            | Op::ArgSort { .. }
            | Op::NonMaxSuppression { .. } => Self::Split(Vec::new()),
            // Statistics are left to the host, so that observing a run never makes it fail.
            Op::TensorStatistics => Self::Never,
            // These have no built-in kernel.
            Op::View(_) | Op::Custom(..) => Self::Never,
            ref op => bail!(
                Unsupported,
                "the chunked dispatch has no rule for {}",
                op.name()
            ),
        })
    }
}

/// Splits along each axis of the output for which `own_axes` gives the matching axes of the op's own inputs. The
/// inputs of an epilogue are broadcast to the output.
fn split(call: &Call, own_axes: impl Fn(usize) -> Option<SplitAxis>) -> Chunking {
    let shape = &call.outputs()[0].shape;
    let (_, epilogue_inputs) = call.op().split_inputs(call.inputs());
    let mut split_axes = Vec::new();
    for axis in 0..shape.rank() {
        if shape[axis] > 1
            && let Some(mut axes) = own_axes(axis)
        {
            for input in epilogue_inputs {
                axes.push(broadcast_axis(input, axis, shape.rank()));
            }
            axes.push(Some(axis));
            split_axes.push(axes);
        }
    }
    Chunking::Split(split_axes)
}

/// A chain computes a row from its first `row_inputs` inputs, and multiplies it. It splits as the matmul does,
/// wherever that leaves the row whole.
fn split_chain(call: &Call, [row_op, matmul]: &[Op; 2], row_inputs: usize) -> Result<Chunking> {
    let (of_row, of_matmul) = call.inputs().split_at(row_inputs);
    let row_call = Call::new(row_op.clone(), of_row.to_vec())?;
    let row = Input::dense(&row_call.outputs()[0]);
    let matmul_call = Call::new(matmul.clone(), [&[row], of_matmul].concat())?;
    let mut split_axes = Vec::new();
    if let Chunking::Split(matmul_axes) = Chunking::of(&matmul_call)? {
        for axes in matmul_axes {
            if let [None, others @ ..] = &axes[..] {
                split_axes.push([&vec![None; row_inputs], others].concat());
            }
        }
    }
    Ok(Chunking::Split(split_axes))
}

/// The axis of an input that is broadcast to `axis` of `rank`, unless the input is repeated along that.
fn broadcast_axis(input: &Input, axis: usize, rank: usize) -> Option<usize> {
    let input_axis = (axis + input.shape().rank()).checked_sub(rank)?;
    (input.shape()[input_axis] > 1).then_some(input_axis)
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
