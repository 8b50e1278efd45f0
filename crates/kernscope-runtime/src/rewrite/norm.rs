//! Recognises layer norm and RMS norm where a model spells them out, and the channels in a group norm.
//!
//! Only the normalising is matched. The scale and the bias that follow become an epilogue like any other.

use kernscope_graph::{Function, Node, Op, Reduction, ValueId, View, ops};

use super::editor::NodeEditor;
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

/// Gives the channels and the pixels an axis each, in a norm of images that were reshaped to `[batch, groups, rest]`.
///
/// That is how exporters spell group norm. With the two apart, the scale of each channel can join the epilogue, and
/// the reshape needs no copy of an image whose channels are last.
pub(super) fn separate_channels(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let matcher = editor.matcher();
    let node = editor.node().clone();
    let Op::Norm(ops::Norm {
        axis: 2,
        centered: true,
        ..
    }) = node.op.core()
    else {
        return Err(NoMatch);
    };
    let Some((View::Reshape(grouped), image)) = matcher.view(node.inputs[0]) else {
        return Err(NoMatch);
    };
    let (&[batch, groups, _], &[images, channels, ref sides @ ..]) =
        (&grouped[..], &matcher.shape(image)[..])
    else {
        return Err(NoMatch);
    };
    let groups_channels = batch == images && groups < channels && channels.is_multiple_of(groups);
    let is_per_group = |&input: &ValueId| matcher.shape(input).last().is_none_or(|&size| size == 1);
    let epilogue_inputs = &node.inputs[1..];
    if !groups_channels
        || sides.is_empty()
        || node.op.prologue().is_some()
        || !epilogue_inputs.iter().all(is_per_group)
    {
        return Err(NoMatch);
    }

    let separated = [batch, groups, channels / groups, sides.iter().product()];
    let mut inputs = vec![editor.reshape(image, separated)?];
    for &input in epilogue_inputs {
        let shape = [&editor.shape(input)[..], &[1]].concat();
        inputs.push(editor.reshape(input, shape)?);
    }
    editor.replace_and_reshape(Replacement::new(node.op, inputs))?;
    Ok(())
}
