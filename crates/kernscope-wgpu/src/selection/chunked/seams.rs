//! The axes along which a call falls into calls of the same op that do not depend on each other.

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

/// For each input and then the output, the axis that a cut goes through. With none, every piece takes all of it.
pub(super) type Seam = Vec<Option<usize>>;

/// For operands of one shape.
pub(super) fn elementwise(operands: usize, rank: usize) -> Vec<Seam> {
    (0..rank).map(|axis| vec![Some(axis); operands]).collect()
}

/// Every axis of a gather is a seam. The pieces of the gathered axis share an output, and each fills in its picks.
pub(super) fn gather(axis: usize, table_rank: usize, indices_rank: usize) -> Vec<Seam> {
    let of_table = (0..table_rank).map(|at| {
        let in_output = if at < axis {
            at
        } else {
            (at + indices_rank).saturating_sub(1)
        };
        vec![Some(at), None, (at != axis).then_some(in_output)]
    });
    of_table
        .chain((0..indices_rank).map(|at| vec![None, Some(at), Some(axis + at)]))
        .collect()
}

/// For any other call, a seam for each axis of the output that the op does not work along.
pub(super) fn of(call: &Call) -> Result<Vec<Seam>> {
    if let Op::Chain { ops, inputs: count } = call.op() {
        let (first, others) = call.inputs().split_at(*count);
        let row = Input::dense(&Call::new(ops[0].clone(), first.to_vec())?.outputs()[0]);
        let seams = of(&Call::new(ops[1].clone(), [&[row], others].concat())?)?.into_iter();
        let sparing_the_row = seams.filter(|seam| seam[0].is_none());
        return Ok(sparing_the_row
            .map(|seam| [&vec![None; *count], &seam[1..]].concat())
            .collect());
    }
    let shape = &call.outputs()[0].shape;
    let (own, extra) = call.op().split_inputs(call.inputs());
    let seam = |axis| {
        let mut seam = own_axes(call.op(), own, axis, shape.rank())?;
        seam.extend(
            extra
                .iter()
                .map(|input| broadcast_axis(input, axis, shape.rank()))
                .chain([Some(axis)]),
        );
        Some(seam)
    };
    Ok((0..shape.rank())
        .filter(|&axis| shape[axis] > 1)
        .filter_map(seam)
        .collect())
}

/// The axis of each of an op's own inputs that becomes `axis` of its output, if that is a seam.
fn own_axes(op: &Op, inputs: &[Input], axis: usize, rank: usize) -> Option<Seam> {
    let broadcast = |input| broadcast_axis(input, axis, rank);
    let is_last = axis + 1 == rank;
    let each = || inputs.iter().map(broadcast).collect();
    let first_only = |own| {
        (0..inputs.len())
            .map(|at| (at == 0).then_some(own))
            .collect()
    };
    match *op {
        Op::MatMul { .. } => Some(vec![
            broadcast(&inputs[0]).filter(|_| !is_last),
            broadcast(&inputs[1]).filter(|_| axis + 2 != rank),
        ]),
        Op::QuantisedMatMul { .. } if is_last => {
            Some((0..inputs.len()).map(|at| (at > 0).then_some(0)).collect())
        }
        Op::QuantisedMatMul { .. } => Some(first_only(axis)),
        Op::Conv { .. } | Op::ConvTranspose { .. } | Op::Pool { .. } => {
            (axis == 0).then(|| first_only(0))
        }
        Op::Softmax { axis: along } | Op::Scan { axis: along, .. } => (axis != along).then(each),
        Op::Norm { axis: from, .. } => (axis < from).then(each),
        Op::Attention { heads, .. } if axis + heads + 2 < rank => Some(each()),
        // These axes of heads come before the queries in the inputs.
        Op::Attention { heads, .. } if axis + heads + 2 > rank && !is_last => Some(
            inputs
                .iter()
                .map(|input| broadcast_axis(input, axis - 1, rank))
                .collect(),
        ),
        Op::Reduce {
            keep_dims: true, ..
        } => Some(first_only(axis)),
        Op::Reduce { ref axes, .. } => (0..)
            .filter(|own| !axes.contains(own))
            .nth(axis)
            .map(first_only),
        Op::ArgReduce { axis: along, .. } => Some(first_only(axis + usize::from(axis >= along))),
        _ => None,
    }
}

/// The axis of an input that is broadcast to `axis` of `rank`, unless it is repeated along that.
fn broadcast_axis(input: &Input, axis: usize, rank: usize) -> Option<usize> {
    (axis + input.shape().rank())
        .checked_sub(rank)
        .filter(|&own| input.shape()[own] > 1)
}
