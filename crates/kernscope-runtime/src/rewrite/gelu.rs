//! Recognises GELU where a model spells it out with the error function.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use kernscope_graph::{Expr, Function, Node, Op};

use super::matcher::Operand::{self, Number, Value};
use super::{Matcher, Replacement};

/// Matches the product of `x`, `0.5` and `1 + erf(x / √2)`, in any order and grouping.
pub(super) fn recognise(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let result = Value(node.outputs[0]);
    let split = |product| match matcher.call(Function::Div, product) {
        Some([half_of, Number(2.0)]) => Some([half_of, Number(0.5)]),
        _ => matcher.call(Function::Mul, product),
    };
    let [left, right] = split(result)?;
    let x = [(left, right), (right, left)].into_iter().find_map(|(pair, third)| {
        let [first, second] = split(pair)?;
        let factors = [first, second, third];
        let x = factors.iter().find_map(|&factor| gate_argument(matcher, factor))?;
        (factors.contains(&Value(x)) && factors.contains(&Number(0.5))).then_some(x)
    })?;
    Some((Op::Map(Expr::unary(Function::Gelu)), vec![x]))
}

/// `x`, if `gate` is `1 + erf(x / √2)`.
fn gate_argument(matcher: Matcher<'_>, gate: Operand) -> Option<kernscope_graph::ValueId> {
    let [scaled] = matcher.either_way(Function::Add, gate, |erf, one| {
        matcher.call(Function::Erf, erf).filter(|_| one == Number(1.0))
    })?;
    let with_factor = |x: Operand, factor: Operand, wanted: f64| match x {
        Value(x) if factor.is_about(wanted, matcher.graph.ty(x).dtype.size() == 2) => Some(x),
        _ => None,
    };
    match matcher.call(Function::Div, scaled) {
        Some([x, divisor]) => with_factor(x, divisor, SQRT_2),
        None => matcher.either_way(Function::Mul, scaled, |x, factor| with_factor(x, factor, FRAC_1_SQRT_2)),
    }
}
