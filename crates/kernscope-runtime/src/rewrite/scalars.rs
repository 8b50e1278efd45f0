//! Turns one-element constants into constants of the expressions that use them.

use kernscope_graph::{Arg, Node, Op, Origin};
use kernscope_tensor::Shape;

use super::{Matcher, Replacement};

/// Inlines one such input, unless the node needs it to have an input at all, or to reach its rank.
pub(super) fn inline(Matcher { graph, .. }: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let Op::Map(expr) = &node.op else { return None };
    node.inputs
        .iter()
        .enumerate()
        .find_map(|(inlined, &input)| {
            let Origin::Constant(constant) = graph.origin(input) else {
                return None;
            };
            let value = constant
                .get(0)
                .filter(|_| constant.shape().elements() == 1 && !expr.terms().is_empty())?;
            let mut others = node.inputs.clone();
            others.remove(inlined);
            let rank = |&input| Shape::rank(&graph.ty(input).shape);
            if others.iter().map(rank).max()? < constant.shape().rank() {
                return None;
            }
            let expr = expr.rebind(|input| match input.cmp(&inlined) {
                std::cmp::Ordering::Less => Arg::Input(input),
                std::cmp::Ordering::Equal => Arg::Constant(value, constant.dtype()),
                std::cmp::Ordering::Greater => Arg::Input(input - 1),
            });
            Some((Op::Map(expr), others))
        })
}
