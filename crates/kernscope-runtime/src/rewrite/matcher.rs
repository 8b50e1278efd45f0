//! The vocabulary in which rules describe what they look for.

use kernscope_graph::{Arg, Function, Graph, Node, Op, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{Layout, Shape};

use self::Argument::{Number, Value};

/// An argument of an elementwise function.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Argument {
    Value(ValueId),
    Number(f64),
}

/// A float tensor times a constant.
pub(super) struct Scaled {
    pub(super) value: ValueId,
    pub(super) factor: f64,
}

/// Looks at a graph, except for the nodes that a user's kernel overrides, which must stay as they are.
#[derive(Clone, Copy)]
pub(super) struct Matcher<'a> {
    pub(super) graph: &'a Graph,
    pub(super) registry: &'a Registry,
}

impl<'a> Matcher<'a> {
    pub(super) fn producer(self, value: ValueId) -> Option<&'a Node> {
        let node = self.graph.producer(value)?;
        (!self.registry.is_overridden(&node.op)).then_some(node)
    }

    /// The producer of a value that has just one use. A rewrite of that use therefore removes it.
    pub(super) fn exclusive_producer(self, value: ValueId) -> Option<&'a Node> {
        self.producer(value).filter(|_| self.graph.uses(value) == 1)
    }

    /// Whether nothing but this node reads the value.
    pub(super) fn is_only_user(self, node: &Node, value: ValueId) -> bool {
        let own_uses = node.inputs.iter().filter(|&&input| input == value).count();
        self.graph.uses(value) == own_uses
    }

    /// The view that gives a value, and what it is a view of.
    pub(super) fn view(self, value: ValueId) -> Option<(&'a View, ValueId)> {
        let node = self.graph.producer(value)?;
        match &node.op {
            Op::View(view) => Some((view, node.inputs[0])),
            _ => None,
        }
    }

    /// The value behind any views, and those views in the order in which they apply.
    pub(super) fn behind_views(self, mut value: ValueId) -> (ValueId, Vec<&'a View>) {
        let mut views = Vec::new();
        while let Some((view, viewed)) = self.view(value) {
            views.push(view);
            value = viewed;
        }
        views.reverse();
        (value, views)
    }

    /// The value whose buffer will hold this value's elements, and their layout in it.
    ///
    /// That is the value behind the views, unless a reshape on the way needs a copy.
    pub(super) fn storage(self, value: ValueId) -> (ValueId, Layout) {
        let mut views = Vec::new();
        let mut data = value;
        while let Some((view, viewed)) = self.view(data) {
            views.push((view, data));
            data = viewed;
        }
        let mut layout = Layout::contiguous(self.shape(data));
        for (view, result) in views.into_iter().rev() {
            if let Ok(Some(viewed)) = view.apply(&layout) {
                layout = viewed;
            } else {
                data = result;
                layout = Layout::contiguous(self.shape(result));
            }
        }
        (data, layout)
    }

    pub(super) fn shape(self, value: ValueId) -> &'a Shape {
        &self.graph.ty(value).shape
    }

    /// Matches a multiplication by a number or a division by one, if the factor is a normal `f32`.
    pub(super) fn scaled(self, result: ValueId) -> Option<Scaled> {
        let scaled = match self.arguments(Function::Mul, Value(result)) {
            Some([Value(value), Number(factor)] | [Number(factor), Value(value)]) => {
                Scaled { value, factor }
            }
            _ => match self.arguments(Function::Div, Value(result))? {
                [Value(value), Number(divisor)] => Scaled {
                    value,
                    factor: divisor.recip(),
                },
                _ => return None,
            },
        };
        let is_float = self.graph.ty(scaled.value).dtype.is_float();
        (is_float && (scaled.factor as f32).is_normal()).then_some(scaled)
    }

    /// The arguments, if `result` comes from a node that applies just `function`.
    pub(super) fn arguments<const ARITY: usize>(
        self,
        function: Function,
        result: Argument,
    ) -> Option<[Argument; ARITY]> {
        let Value(result) = result else { return None };
        let node = self.producer(result)?;
        let Op::Map(expr) = &node.op else { return None };
        let [term] = expr.terms() else { return None };
        if term.function != function {
            return None;
        }
        let argument = |arg: &Arg| match *arg {
            Arg::Input(input) => Some(Value(node.inputs[input])),
            Arg::Constant(value, _) => Some(Number(value.to_f64())),
            Arg::Term(_) => None,
        };
        let arguments: Vec<_> = term.args.iter().map(argument).collect::<Option<_>>()?;
        arguments.try_into().ok()
    }

    /// Tries `test` on the arguments of a commutative function in both orders.
    pub(super) fn in_either_order<T>(
        self,
        function: Function,
        result: Argument,
        test: impl Fn(Argument, Argument) -> Option<T>,
    ) -> Option<T> {
        let [a, b] = self.arguments(function, result)?;
        test(a, b).or_else(|| test(b, a))
    }
}
