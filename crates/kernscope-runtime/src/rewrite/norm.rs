//! Recognises layer norm and RMS norm where a model spells them out.
//!
//! Only the normalising is matched. The scale and the bias that follow become an epilogue like any other.

use kernscope_graph::{Expr, Function, Node, Op, Reduction};

use super::matcher::Operand::{self, Number, Value};
use super::{Matcher, Replacement};

/// Matches `d / sqrt(mean(d²) + ε)`, where `d` is `x - mean(x)` or just `x`.
pub(super) fn recognise(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let result = Value(node.outputs[0]);
    let by_reciprocal = |deviation, factor| match matcher.call(Function::Div, factor)? {
        [Number(1.0), root] => Some([deviation, root]),
        _ => None,
    };
    let [deviation, root] = matcher
        .call(Function::Div, result)
        .or_else(|| matcher.either_way(Function::Mul, result, by_reciprocal))?;
    let [padded] = matcher.call(Function::Sqrt, root)?;
    let (epsilon, (square, axis)) =
        matcher.either_way(Function::Add, padded, |variance, epsilon| match epsilon {
            Number(epsilon) => Some((epsilon, trailing_mean(matcher, variance)?)),
            Value(_) => None,
        })?;
    let is_square = matcher.call(Function::Pow, square) == Some([deviation, Number(2.0)])
        || matcher.call(Function::Mul, square) == Some([deviation, deviation]);

    let centered = matcher
        .call(Function::Sub, deviation)
        .filter(|&[x, mean]| trailing_mean(matcher, mean) == Some((x, axis)));
    let Value(x) = centered.map_or(deviation, |[x, _]| x) else {
        return None;
    };
    let centered = centered.is_some();
    let epsilon = epsilon.into();
    let op = Op::Norm {
        axis,
        centered,
        epsilon,
        prologue: Expr::IDENTITY,
        epilogue: Expr::IDENTITY,
    };
    is_square.then(|| (op, vec![x]))
}

/// The input and the first axis, if `result` is a mean over trailing axes that keeps them.
fn trailing_mean(matcher: Matcher<'_>, result: Operand) -> Option<(Operand, usize)> {
    let Value(result) = result else { return None };
    let node = matcher.producer(result)?;
    let Op::Reduce {
        reduction: Reduction::Mean,
        axes,
        keep_dims: true,
    } = &node.op
    else {
        return None;
    };
    let first = *axes.first()?;
    (first + axes.len() == matcher.graph.ty(result).shape.rank())
        .then_some((Value(node.inputs[0]), first))
}
