//! Turns one-element constants, and their broadcasts, into constants of the expressions that use them.

use std::cmp::Ordering;

use kernscope_graph::{Arg, Node, Op};
use kernscope_tensor::Layout;

use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// Inlines one such input, unless the node needs it to have an input at all, or to reach its shape.
pub(super) fn inline(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    let expr = match &node.op {
        Op::Map(expr) if !expr.terms().is_empty() => expr,
        _ => return Err(NoMatch),
    };
    for (position, &input) in node.inputs.iter().enumerate() {
        let (data, _) = matcher.behind_views(input);
        let Some(constant) = matcher.graph.stored_value(data) else {
            continue;
        };
        let (1, Some(value)) = (constant.shape().elements(), constant.get(0)) else {
            continue;
        };
        let mut others = node.inputs.clone();
        others.remove(position);
        let shape = matcher.shape(input);
        let covers_input = |&other: &_| {
            let layout = Layout::contiguous(shape);
            layout.broadcast(matcher.shape(other)).is_ok()
        };
        if !others.iter().any(covers_input) {
            continue;
        }
        let inlined = expr.rebind(|index| match index.cmp(&position) {
            Ordering::Less => Arg::Input(index),
            Ordering::Equal => Arg::Constant(value, constant.dtype()),
            Ordering::Greater => Arg::Input(index - 1),
        });
        return Ok(Replacement::new(inlined, others));
    }
    Err(NoMatch)
}
