//! Turns one-element constants into constants of the expressions that use them.

use std::cmp::Ordering;

use kernscope_graph::{Arg, Node, Op};

use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// Inlines one such input, unless the node needs it to have an input at all, or to reach its rank.
pub(super) fn inline(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    let expr = match &node.op {
        Op::Map(expr) if !expr.terms().is_empty() => expr,
        _ => return Err(NoMatch),
    };
    for (position, &input) in node.inputs.iter().enumerate() {
        let Some(constant) = matcher.graph.stored_value(input) else {
            continue;
        };
        let (1, Some(value)) = (constant.shape().elements(), constant.get(0)) else {
            continue;
        };
        let mut others = node.inputs.clone();
        others.remove(position);
        let keeps_rank = |&other: &_| matcher.shape(other).rank() >= constant.shape().rank();
        if !others.iter().any(keeps_rank) {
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
