//! Makes the swap of halves in a rotary embedding elementwise, so that the whole embedding fuses.

use std::sync::LazyLock;

use kernscope_graph::{Arg, Expr, Function, Node, Op, ValueId, View};
use kernscope_tensor::{HostTensor, Result, TensorType};

use super::editor::NodeEditor;
use super::matcher::Argument::Value;
use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// The sign of each half. It is made once, so that all uses have one id and share one upload.
static SIGNS: LazyLock<Result<HostTensor>> = LazyLock::new(|| HostTensor::new(&[-1_i8, 1], [2, 1]));

/// Turns `concat(-second half, first half)` into a view that swaps the halves, times their signs.
pub(super) fn swap_by_view(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let x = rotated_value(editor.matcher(), editor.node()).ok_or(NoMatch)?;
    let TensorType { dtype, shape } = editor.graph.ty(x).clone();
    let axis = shape.rank() - 1;
    let halves = editor.reshape(x, [&shape[..axis], &[2, shape[axis] / 2]].concat())?;
    let swapped = editor.view(
        halves,
        View::Slice {
            axis,
            start: 1,
            size: 2,
            step: -1,
        },
    )?;
    let signs = editor.graph.constant(SIGNS.clone()?);
    let multiply = Expr::unary(Function::Cast(dtype)).then(Function::Mul, Arg::Input(1));
    editor.replace_and_reshape(Replacement::new(multiply, vec![signs, swapped]))?;
    Ok(())
}

/// The float tensor whose halves along its last axis the node swaps, with the second negated.
fn rotated_value(matcher: Matcher<'_>, node: &Node) -> Option<ValueId> {
    let (Op::Concat(concat), &[negated, first_half]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let [Value(second_half)] = matcher.arguments(Function::Neg, Value(negated))? else {
        return None;
    };
    let axis = concat.axis;
    let size = matcher.shape(first_half)[axis];
    let sliced_from = |half, start| {
        let (view, whole) = matcher.view(half)?;
        (*view
            == View::Slice {
                axis,
                start,
                size,
                step: 1,
            })
        .then_some(whole)
    };
    let x = sliced_from(first_half, 0)?;
    let is_rotation = sliced_from(second_half, size) == Some(x)
        && matcher.shape(x)[axis..] == [2 * size]
        && matcher.graph.ty(x).dtype.is_float();
    is_rotation.then_some(x)
}
