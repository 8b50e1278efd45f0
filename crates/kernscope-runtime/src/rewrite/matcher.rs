//! The vocabulary in which rules describe what they look for.

use kernscope_graph::{Arg, Function, Graph, Node, Op, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{Layout, Shape};

use self::Operand::{Number, Value};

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
        self.graph
            .producer(value)
            .filter(|node| !self.registry.is_overridden(&node.op))
    }

    /// The node that defines a value with just one use, which a rewrite of that use therefore kills.
    pub(super) fn private(self, value: ValueId) -> Option<&'a Node> {
        self.producer(value).filter(|_| self.graph.uses(value) == 1)
    }

    /// The value behind any views, and those views in the order in which they apply.
    pub(super) fn behind_views(self, mut value: ValueId) -> (ValueId, Vec<&'a View>) {
        let mut views = Vec::new();
        while let Some(Node {
            op: Op::View(view),
            inputs,
            ..
        }) = self.graph.producer(value)
        {
            views.insert(0, view);
            value = inputs[0];
        }
        (value, views)
    }

    /// The layout that planning will give a value, if the data behind it is dense.
    pub(super) fn layout(self, value: ValueId) -> Option<Layout> {
        let (data, views) = self.behind_views(value);
        views
            .iter()
            .try_fold(Layout::contiguous(self.shape(data)), |layout, view| {
                view.apply(&layout)
                    .ok()?
                    .or_else(|| view.apply(&Layout::contiguous(layout.shape())).ok()?)
            })
    }

    pub(super) fn shape(self, value: ValueId) -> &'a Shape {
        &self.graph.ty(value).shape
    }

    /// The other factor and the number, if `result` is a product with a number or a quotient by one.
    pub(super) fn scaled(self, result: Operand) -> Option<(ValueId, f64)> {
        let found = match (
            self.call(Function::Mul, result),
            self.call(Function::Div, result),
        ) {
            (Some([Value(x), Number(factor)] | [Number(factor), Value(x)]), _) => (x, factor),
            (_, Some([Value(x), Number(divisor)])) => (x, divisor.recip()),
            _ => return None,
        };
        (self.graph.ty(found.0).dtype.is_float() && (found.1 as f32).is_normal()).then_some(found)
    }

    /// The arguments, if `result` comes from a node that applies just `function`.
    pub(super) fn call<const ARITY: usize>(
        self,
        function: Function,
        result: Operand,
    ) -> Option<[Operand; ARITY]> {
        let Operand::Value(result) = result else {
            return None;
        };
        let node = self.producer(result)?;
        let Op::Map(expr) = &node.op else { return None };
        let [term] = expr.terms() else { return None };
        let operand = |arg: &Arg| match *arg {
            Arg::Input(input) => Some(Operand::Value(node.inputs[input])),
            Arg::Constant(value, _) => Some(Operand::Number(value.to_f64())),
            Arg::Term(_) => None,
        };
        let operands = term.args.iter().map(operand).collect::<Option<Vec<_>>>()?;
        operands
            .try_into()
            .ok()
            .filter(|_| term.function == function)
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
