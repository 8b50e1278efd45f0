//! Explains, for profiles, the kernels that fusion could not remove.

use kernscope_graph::{Graph, Node, Op, ValueId, View};
use kernscope_registry::Registry;

use super::Matcher;
use super::attention::MAX_DEPTH;
use super::fuse::{MAX_INPUTS, MAX_OPERANDS, MAX_TERMS};

/// Why a node of a rewritten graph still needs a kernel of its own, if it is of a kind that often does not.
pub(crate) fn why_unfused(graph: &Graph, registry: &Registry, node: &Node) -> Option<String> {
    let matcher = Matcher { graph, registry };
    match &node.op {
        Op::View(_) => Some("a reshape or an output needs this view as a dense copy".to_owned()),
        Op::Map(_) => {
            // The largest input is the one whose way through memory would be worth saving.
            let made = node
                .inputs
                .iter()
                .filter_map(|&input| Some((input, producer(matcher, input)?)));
            let (input, producer) =
                made.min_by_key(|&(input, _)| !matcher.shape(input).elements())?;
            Some(elementwise(matcher, node, input, producer))
        }
        Op::Softmax { axis } => {
            let mut scores = producer(matcher, node.inputs[0])?;
            if let Op::Map(_) = scores.op {
                scores = producer(matcher, *scores.inputs.first()?)?;
            }
            // A classifier's product has a matrix of weights on its right, and attention's has computed keys.
            let keys = *scores
                .inputs
                .get(1)
                .filter(|_| matches!(scores.op, Op::MatMul { .. }))?;
            producer(matcher, keys).map(|_| attention(matcher, node, *axis, scores))
        }
        _ => None,
    }
}

fn producer(matcher: Matcher<'_>, value: ValueId) -> Option<&Node> {
    matcher.graph.producer(matcher.behind_views(value).0)
}

fn elementwise(matcher: Matcher<'_>, node: &Node, input: ValueId, producer: &Node) -> String {
    let graph = matcher.graph;
    let name = producer.op.name();
    let (data, views) = matcher.behind_views(input);
    let own_uses = node.inputs.iter().filter(|&&other| other == input).count();
    if [node, producer]
        .iter()
        .any(|node| matcher.registry.is_overridden(&node.op))
    {
        format!("a registered kernel computes either it or the {name} before it")
    } else if !matches!(producer.op, Op::Map(_)) && producer.op.epilogue().is_none() {
        format!("the {name} before it takes no further work")
    } else if graph.uses(input) > own_uses || data != input && graph.uses(data) > 1 {
        format!("the result of the {name} before it is also used elsewhere")
    } else if views.iter().any(|view| !matches!(view, View::Reshape(_))) {
        format!("the result of the {name} before it is first transposed, sliced or broadcast")
    } else if matcher.shape(input) != matcher.shape(node.outputs[0]) {
        format!(
            "it broadcasts the result of the {name} before it, which would be computed many times"
        )
    } else if data != input {
        format!("the result of the {name} before it is first reshaped")
    } else {
        format!(
            "with the {name} before it, it would pass {MAX_TERMS} functions, {MAX_INPUTS} elementwise inputs \
             or {MAX_OPERANDS} inputs in all"
        )
    }
}

fn attention(matcher: Matcher<'_>, softmax: &Node, axis: usize, scores: &Node) -> String {
    let weights = softmax.outputs[0];
    let depth = matcher.shape(scores.inputs[0]).last().copied().unwrap_or(0);
    let cause = if [softmax, scores]
        .iter()
        .any(|node| matcher.registry.is_overridden(&node.op))
    {
        "no registered kernel computes a part".to_owned()
    } else if depth > MAX_DEPTH {
        format!("a head has at most {MAX_DEPTH} elements, and this has {depth}")
    } else if axis + 1 != matcher.shape(weights).rank() {
        "the softmax is along the last axis".to_owned()
    } else {
        "the scores and their softmax lead to a product with the values, and nowhere else"
            .to_owned()
    };
    format!("attention becomes one kernel only if {cause}")
}
