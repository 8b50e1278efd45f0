//! Makes the swap of halves in a rotary embedding elementwise, so that the whole embedding fuses.

use kernscope_graph::{Arg, Expr, Function, Node, Op, ValueId, View};
use kernscope_tensor::{Bytes, DType, HostTensor, Result, TensorType};

use super::matcher::Operand::Value;
use super::{Matcher, Site};

/// -1 and 1 as `i8`. Weights are known by their address, so all uses share one upload.
static SIGNS: [u8; 2] = [u8::MAX, 1];

/// Turns `concat(-second half, first half)` into a view that swaps the halves, times their signs.
pub(super) fn swap_by_view(site: &mut Site<'_>) -> Result<()> {
    let Some(x) = rotated(site.matcher(), site.node()) else {
        return Ok(());
    };
    let TensorType { dtype, shape } = site.graph.ty(x).clone();
    let axis = shape.rank() - 1;
    let halves = site.reshape(x, [&shape[..axis], &[2, shape[axis] / 2]].concat())?;
    let swapped = site.view(
        halves,
        View::Slice {
            axis,
            start: 1,
            size: 2,
            step: -1,
        },
    )?;
    let signs = HostTensor::from_bytes(
        TensorType::new(DType::I8, [2, 1]),
        Bytes::from_static(&SIGNS),
    )?;
    let signs = site.graph.constant(signs);
    site.compute(
        Op::Map(Expr::unary(Function::Cast(dtype)).then(Function::Mul, Arg::Input(1))),
        vec![signs, swapped],
    )
}

fn rotated(matcher: Matcher<'_>, node: &Node) -> Option<ValueId> {
    let (&Op::Concat { axis }, &[negated, first]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let [Value(second)] = matcher.call(Function::Neg, Value(negated))? else {
        return None;
    };
    let size = matcher.shape(first)[axis];
    let whole = |half, start| {
        let slice = matcher.producer(half)?;
        (slice.op
            == Op::View(View::Slice {
                axis,
                start,
                size,
                step: 1,
            }))
        .then_some(slice.inputs[0])
    };
    let x = whole(first, 0).filter(|&x| whole(second, size) == Some(x))?;
    (matcher.graph.ty(x).dtype.is_float() && matcher.shape(x)[axis..] == [2 * size]).then_some(x)
}
