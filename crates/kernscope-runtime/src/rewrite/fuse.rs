//! Fuses elementwise ops with each other, and into the ops before and after them.

use kernscope_graph::{Arg, Expr, Node, Op, ValueId, View};
use kernscope_tensor::{Layout, Result, Shape};

use super::{Matcher, Replacement, Site};

/// With its output, a fused kernel stays within WebGPU's eight storage buffers.
pub(super) const MAX_OPERANDS: usize = 7;
/// The inputs of one expression.
pub(super) const MAX_INPUTS: usize = 5;
/// A product inlines its epilogue once for each result of a thread, so a long one is slow to compile.
pub(super) const MAX_TERMS: usize = 24;

/// Absorbs an elementwise producer.
pub(super) fn merge_maps(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::Map(outer) = &node.op else {
        return None;
    };
    let mut maps =
        private_inputs(matcher, node).filter(|(_, producer)| matches!(producer.op, Op::Map(_)));
    maps.find_map(|(value, producer)| extend(producer, value, (outer, &node.inputs)))
}

/// Becomes the end of a producer's epilogue.
pub(super) fn into_epilogue(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::Map(outer) = &node.op else {
        return None;
    };
    private_inputs(matcher, node)
        .find_map(|(value, producer)| extend(producer, value, (outer, &node.inputs)))
}

/// Takes the elementwise producer of a norm's input as its prologue.
pub(super) fn into_prologue(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let mut op = node.op.clone();
    let Op::Norm { prologue, .. } = &mut op else {
        return None;
    };
    let Node {
        op: Op::Map(expr),
        inputs,
        ..
    } = matcher.private(node.inputs[0])?
    else {
        return None;
    };
    let fits = prologue.terms().is_empty()
        && expr.arity() == inputs.len()
        && inputs.len() + node.inputs.len() - 1 <= MAX_OPERANDS;
    *prologue = expr.clone();
    fits.then(|| (op, [inputs, &node.inputs[1..]].concat()))
}

/// Fuses with a producer behind reshapes, by working in that producer's shape and reshaping afterwards.
pub(super) fn across_reshapes(site: &mut Site<'_>) -> Result<()> {
    let Op::Map(outer) = site.node().op.clone() else {
        return Ok(());
    };
    let matcher = site.matcher();
    let node = site.node();
    let found = private_inputs(matcher, node).find_map(|(value, _)| {
        let result = before_reshapes(matcher, value)?;
        let from = matcher.shape(value);
        let to = matcher.shape(result);
        let moved = |&input: &ValueId| match input == value {
            true => Some((result, to.clone())),
            false => Some((input, shape_beside(matcher, input, from, to)?)),
        };
        Some((
            result,
            node.inputs.iter().map(moved).collect::<Option<Vec<_>>>()?,
        ))
    });
    let Some((result, inputs)) = found else {
        return Ok(());
    };
    let inputs = inputs
        .into_iter()
        .map(|(input, shape)| site.reshape(input, shape))
        .collect::<Result<Vec<_>>>()?;
    let fused = site
        .matcher()
        .producer(result)
        .and_then(|producer| extend(producer, result, (&outer, &inputs)));
    fused.map_or(Ok(()), |(op, inputs)| site.compute(op, inputs))
}

/// The result that `value` reshapes and is the only use of, if more work can be fused into its producer.
fn before_reshapes(matcher: Matcher<'_>, mut value: ValueId) -> Option<ValueId> {
    while let Node {
        op: Op::View(View::Reshape(_)),
        inputs,
        ..
    } = matcher.producer(value)?
    {
        value = inputs[0];
        let op = &matcher.private(value)?.op;
        if matches!(op, Op::Map(_)) || op.epilogue().is_some() {
            return Some(value);
        }
    }
    None
}

/// The shape in which `input` broadcasts to `to` as it did to `from`, if it can take that without a copy.
fn shape_beside(matcher: Matcher<'_>, input: ValueId, from: &Shape, to: &Shape) -> Option<Shape> {
    let spread = Layout::contiguous(matcher.shape(input))
        .broadcast(from)
        .ok()?
        .reshape(to)
        .ok()??;
    let sizes = to
        .iter()
        .zip(spread.strides())
        .map(|(&size, &stride)| if stride == 0 { 1 } else { size });
    let shape: Shape = sizes.collect();
    matcher.layout(input)?.reshape(&shape).ok()?.map(|_| shape)
}

/// The producer of `value`, followed by `outer`.
fn extend(producer: &Node, value: ValueId, outer: (&Expr, &[ValueId])) -> Option<Replacement> {
    if let Op::Map(inner) = &producer.op {
        let (expr, inputs) = compose((inner, &producer.inputs), outer, value)?;
        return Some((Op::Map(expr), inputs));
    }
    let (own, extra) = producer.op.split_inputs(&producer.inputs);
    // `value` holds the place of the epilogue's input 0, which is no input of the op.
    let (expr, inputs) = compose(
        (producer.op.epilogue()?, &[&[value], extra].concat()),
        outer,
        value,
    )?;
    let inputs = [own, &inputs[1..]].concat();
    Some((producer.op.with_epilogue(expr)?, inputs))
        .filter(|(_, inputs)| inputs.len() <= MAX_OPERANDS)
}

/// The inputs that nothing else uses and that are not broadcast, so that fusing computes nothing twice.
fn private_inputs<'a>(
    matcher: Matcher<'a>,
    node: &'a Node,
) -> impl Iterator<Item = (ValueId, &'a Node)> {
    let graph = matcher.graph;
    let is_private = move |value: &ValueId| {
        graph.uses(*value) == node.inputs.iter().filter(|input| *input == value).count()
            && graph.ty(*value).shape == graph.ty(node.outputs[0]).shape
    };
    node.inputs
        .iter()
        .copied()
        .filter(is_private)
        .filter_map(move |value| Some((value, matcher.producer(value)?)))
}

/// `outer` with `inner` in place of `value`. The inputs come without repeats, those of `inner` first.
pub(super) fn compose(
    inner: (&Expr, &[ValueId]),
    outer: (&Expr, &[ValueId]),
    value: ValueId,
) -> Option<(Expr, Vec<ValueId>)> {
    let mut inputs = Vec::new();
    for &input in inner
        .1
        .iter()
        .chain(outer.1.iter().filter(|&&input| input != value))
    {
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    let arg =
        |wanted: ValueId| Arg::Input(inputs.iter().take_while(|&&input| input != wanted).count());
    let mut expr = Expr::IDENTITY;
    let result = expr.append(inner.0, |input| arg(inner.1[input]));
    expr.append(outer.0, |input| {
        if outer.1[input] == value {
            result
        } else {
            arg(outer.1[input])
        }
    });
    (inputs.len() <= MAX_INPUTS && expr.terms().len() <= MAX_TERMS).then_some((expr, inputs))
}
