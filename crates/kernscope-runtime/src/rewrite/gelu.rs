//! Recognises GELU where a model spells it out, with the error function or as its approximation by tanh.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use kernscope_graph::{Arg, Expr, Function, Node, Op, ValueId};

use super::matcher::Operand::{self, Number, Value};
use super::{Matcher, Replacement};

/// The nodes between `x` and its cubic, at most.
const MAX_STEPS: usize = 5;

/// Matches the product of `x`, `0.5` and `1 + erf(x / √2)` or `1 + tanh(a x + b x³)`, in any order and grouping.
pub(super) fn recognise(matcher: Matcher<'_>, node: &Node) -> Option<Replacement> {
    let result = Value(node.outputs[0]);
    let split = |product| match matcher.call(Function::Div, product) {
        Some([half_of, Number(2.0)]) => Some([half_of, Number(0.5)]),
        _ => matcher.call(Function::Mul, product),
    };
    let [left, right] = split(result)?;
    [(left, right), (right, left)]
        .into_iter()
        .find_map(|(pair, third)| {
            let [first, second] = split(pair)?;
            let ([Number(0.5), a, b] | [a, Number(0.5), b] | [a, b, Number(0.5)]) =
                [first, second, third]
            else {
                return None;
            };
            gated(matcher, a, b).or_else(|| gated(matcher, b, a))
        })
}

/// The op for `x × gate / 2`.
fn gated(matcher: Matcher<'_>, x: Operand, gate: Operand) -> Option<Replacement> {
    let Value(x) = x else { return None };
    let curve = matcher.either_way(Function::Add, gate, |curve, one| {
        (one == Number(1.0)).then_some(curve)
    })?;
    let expr = match matcher.call(Function::Erf, curve) {
        Some([scaled]) => is_over_root_two(matcher, scaled, x).then(|| Expr::unary(Function::Gelu)),
        None => by_sigmoid(matcher, curve, x),
    };
    Some((Op::Map(expr?), vec![x]))
}

fn is_over_root_two(matcher: Matcher<'_>, scaled: Operand, x: ValueId) -> bool {
    let coarse = matcher.graph.ty(x).dtype.size() == 2;
    let is = |value, number: Operand, wanted| value == Value(x) && number.is_about(wanted, coarse);
    match (
        matcher.call(Function::Div, scaled),
        matcher.call(Function::Mul, scaled),
    ) {
        (Some([value, divisor]), _) => is(value, divisor, SQRT_2),
        (_, Some([a, b])) => is(a, b, FRAC_1_SQRT_2) || is(b, a, FRAC_1_SQRT_2),
        _ => false,
    }
}

/// `(1 + tanh(y)) / 2` is `sigmoid(2 y)`, which is cheaper and does not cancel. The model's constants stay.
fn by_sigmoid(matcher: Matcher<'_>, curve: Operand, x: ValueId) -> Option<Expr> {
    let [argument] = matcher.call(Function::Tanh, curve)?;
    let [0.0, linear, 0.0, cubic] = polynomial(matcher, argument, x, MAX_STEPS)? else {
        return None;
    };
    let (x, twice) = (Arg::Input(0), |number: f64| {
        Arg::Constant((2.0 * number).into(), matcher.graph.ty(x).dtype)
    });
    let squared = Expr::IDENTITY.then(Function::Mul, x);
    let doubled = squared
        .then(Function::Mul, twice(cubic))
        .then(Function::Add, twice(linear))
        .then(Function::Mul, x);
    (cubic != 0.0).then(|| {
        Expr::unary(Function::Sigmoid)
            .after(doubled)
            .then(Function::Mul, x)
    })
}

/// The coefficients of `operand` as a polynomial in `x`, from the constant up to the cube.
fn polynomial(
    matcher: Matcher<'_>,
    operand: Operand,
    x: ValueId,
    steps: usize,
) -> Option<[f64; 4]> {
    let both = |[a, b]: [Operand; 2]| {
        let steps = steps.checked_sub(1)?;
        Some((
            polynomial(matcher, a, x, steps)?,
            polynomial(matcher, b, x, steps)?,
        ))
    };
    match operand {
        Number(number) => Some([number, 0.0, 0.0, 0.0]),
        _ if operand == Value(x) => Some([0.0, 1.0, 0.0, 0.0]),
        _ if matcher.call(Function::Pow, operand) == Some([Value(x), Number(2.0)]) => {
            Some([0.0, 0.0, 1.0, 0.0])
        }
        _ if matcher.call(Function::Pow, operand) == Some([Value(x), Number(3.0)]) => {
            Some([0.0, 0.0, 0.0, 1.0])
        }
        _ => match matcher.call(Function::Add, operand) {
            Some(terms) => {
                both(terms).map(|(a, b)| std::array::from_fn(|power| a[power] + b[power]))
            }
            None => both(matcher.call(Function::Mul, operand)?).and_then(|(a, b)| multiply(a, b)),
        },
    }
}

fn multiply(a: [f64; 4], b: [f64; 4]) -> Option<[f64; 4]> {
    let mut product = [0.0; 7];
    (0..4).for_each(|i| (0..4).for_each(|j| product[i + j] += a[i] * b[j]));
    let [low @ .., 0.0, 0.0, 0.0] = product else {
        return None;
    };
    Some(low)
}
