//! Recognises layer norm and RMS norm where a model spells them out.
//!
//! Only the normalising is matched. The scale and the bias that follow become an epilogue like any other.

use kernscope_graph::{Function, Node, Op, Reduction, ops};

use super::matcher::Argument::{self, Number, Value};
use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// A mean over the trailing axes, which keeps them.
#[derive(PartialEq)]
struct RowMean {
    input: Argument,
    first_axis: usize,
}

/// Matches `d / sqrt(mean(d²) + ε)`, where the deviation `d` is `x - mean(x)` or just `x`.
pub(super) fn recognise(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    find(matcher, Value(node.outputs[0])).ok_or(NoMatch)
}

fn find(matcher: Matcher<'_>, result: Argument) -> Option<Replacement> {
    let [deviation, root] = quotient(matcher, result)?;
    let [padded_variance] = matcher.arguments(Function::Sqrt, root)?;
    let ([Number(epsilon), variance] | [variance, Number(epsilon)]) =
        matcher.arguments(Function::Add, padded_variance)?
    else {
        return None;
    };
    let RowMean {
        input: square,
        first_axis,
    } = row_mean(matcher, variance)?;
    let is_square = matcher.arguments(Function::Pow, square) == Some([deviation, Number(2.0)])
        || matcher.arguments(Function::Mul, square) == Some([deviation, deviation]);
    if !is_square {
        return None;
    }

    let uncentered = match matcher.arguments(Function::Sub, deviation) {
        Some([input, mean]) if row_mean(matcher, mean) == Some(RowMean { input, first_axis }) => {
            Some(input)
        }
        _ => None,
    };
    let Value(x) = uncentered.unwrap_or(deviation) else {
        return None;
    };
    let norm = ops::Norm {
        axis: first_axis,
        centered: uncentered.is_some(),
        epsilon: epsilon.into(),
    };
    Some(Replacement::new(norm, vec![x]))
}

/// The dividend and the divisor of a division, or of a multiplication by a reciprocal.
fn quotient(matcher: Matcher<'_>, result: Argument) -> Option<[Argument; 2]> {
    let by_reciprocal = |dividend, factor| match matcher.arguments(Function::Div, factor)? {
        [Number(1.0), divisor] => Some([dividend, divisor]),
        _ => None,
    };
    matcher
        .arguments(Function::Div, result)
        .or_else(|| matcher.in_either_order(Function::Mul, result, by_reciprocal))
}

fn row_mean(matcher: Matcher<'_>, result: Argument) -> Option<RowMean> {
    let Value(result) = result else { return None };
    let node = matcher.producer(result)?;
    let Op::Reduce(reduce) = &node.op else {
        return None;
    };
    let first_axis = *reduce.axes.first()?;
    let is_trailing = first_axis + reduce.axes.len() == matcher.shape(result).rank();
    let is_row_mean = reduce.reduction == Reduction::Mean && reduce.keep_dims && is_trailing;
    is_row_mean.then(|| RowMean {
        input: Value(node.inputs[0]),
        first_axis,
    })
}
