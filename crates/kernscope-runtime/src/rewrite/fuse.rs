//! Fuses elementwise ops with each other, and into the epilogues of the ops that feed them.

use kernscope_graph::{Arg, Expr, Node, Op, ValueId};

use super::{Matcher, Replacement};

/// With its output and a product's two operands, a fused kernel stays within WebGPU's eight storage buffers.
const MAX_INPUTS: usize = 5;
/// A product inlines its epilogue once for each result of a thread, so a long one is slow to compile.
const MAX_TERMS: usize = 24;

/// Absorbs an elementwise producer.
pub(super) fn merge_maps(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::Map(outer) = &node.op else { return None };
    private_inputs(matcher, node).find_map(|(value, producer)| {
        let Op::Map(inner) = &producer.op else { return None };
        let (expr, inputs) = compose((inner, &producer.inputs), (outer, &node.inputs), value)?;
        Some((Op::Map(expr), inputs))
    })
}

/// Becomes the end of a producer's epilogue.
pub(super) fn into_epilogue(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::Map(outer) = &node.op else { return None };
    private_inputs(matcher, node).find_map(|(value, producer)| {
        let (own, extra) = producer.op.split_inputs(&producer.inputs);
        // `value` holds the place of the epilogue's input 0, which is no input of the op.
        let (expr, inputs) =
            compose((producer.op.epilogue()?, &[&[value], extra].concat()), (outer, &node.inputs), value)?;
        Some((producer.op.with_epilogue(expr)?, [own, &inputs[1..]].concat()))
    })
}

/// The inputs that nothing else uses and that are not broadcast, so that fusing computes nothing twice.
fn private_inputs<'a>(matcher: Matcher<'a>, node: &'a Node) -> impl Iterator<Item = (ValueId, &'a Node)> {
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
fn compose(
    inner: (&Expr, &[ValueId]),
    outer: (&Expr, &[ValueId]),
    value: ValueId,
) -> Option<(Expr, Vec<ValueId>)> {
    let mut inputs = Vec::new();
    for &input in inner.1.iter().chain(outer.1.iter().filter(|&&input| input != value)) {
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    let arg = |wanted: ValueId| Arg::Input(inputs.iter().take_while(|&&input| input != wanted).count());
    let mut expr = Expr::IDENTITY;
    let result = expr.append(inner.0, |input| arg(inner.1[input]));
    expr.append(outer.0, |input| if outer.1[input] == value { result } else { arg(outer.1[input]) });
    (inputs.len() <= MAX_INPUTS && expr.terms().len() <= MAX_TERMS).then_some((expr, inputs))
}
