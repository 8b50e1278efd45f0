//! The vocabulary in which rules describe what they look for.

use kernscope_graph::{Arg, Function, Graph, Node, Op, ValueId};
use kernscope_registry::Registry;

/// An argument of an elementwise function.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Value(ValueId),
    Number(f64),
}

impl Operand {
    /// Whether this is the number, as nearly as a model can spell it. Half precision is the coarsest.
    pub(super) fn is_about(self, number: f64, coarse: bool) -> bool {
        let slack = if coarse { 1e-3 } else { 1e-6 };
        matches!(self, Self::Number(found) if (found - number).abs() <= slack * number.abs())
    }
}

/// Looks at a graph, except for the nodes that a user's kernel overrides, which must stay as they are.
#[derive(Clone, Copy)]
pub(super) struct Matcher<'a> {
    pub(super) graph: &'a Graph,
    pub(super) registry: &'a Registry,
}

impl<'a> Matcher<'a> {
    pub(super) fn producer(self, value: ValueId) -> Option<&'a Node> {
        self.graph.producer(value).filter(|node| !self.registry.is_overridden(&node.op))
    }

    /// The arguments, if `result` comes from a node that applies just `function`.
    pub(super) fn call<const ARITY: usize>(
        self,
        function: Function,
        result: Operand,
    ) -> Option<[Operand; ARITY]> {
        let Operand::Value(result) = result else { return None };
        let node = self.producer(result)?;
        let Op::Map(expr) = &node.op else { return None };
        let [term] = expr.terms() else { return None };
        let operand = |arg: &Arg| match *arg {
            Arg::Input(input) => Some(Operand::Value(node.inputs[input])),
            Arg::Constant(value, _) => Some(Operand::Number(value.to_f64())),
            Arg::Term(_) => None,
        };
        let operands = term.args.iter().map(operand).collect::<Option<Vec<_>>>()?;
        operands.try_into().ok().filter(|_| term.function == function)
    }

    /// Tries `test` on the arguments of a commutative function in both orders.
    pub(super) fn either_way<T>(
        self,
        function: Function,
        result: Operand,
        test: impl Fn(Operand, Operand) -> Option<T>,
    ) -> Option<T> {
        let [a, b] = self.call(function, result)?;
        test(a, b).or_else(|| test(b, a))
    }
}
