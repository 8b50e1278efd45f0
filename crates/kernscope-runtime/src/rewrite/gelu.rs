//! Recognises GELU where a model spells it out, with the error function or as its approximation by tanh.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use kernscope_graph::{Arg, Expr, Function, Node, ValueId};

use super::matcher::Argument::{self, Number, Value};
use super::matcher::Matcher;
use super::outcome::Decline::NoMatch;
use super::outcome::{Outcome, Replacement};

/// The most nodes between `x` and its cubic.
const MAX_STEPS: usize = 5;

/// The coefficients of a polynomial, from the constant up to the cube.
type Cubic = [f64; 4];

/// Matches the product of `x`, `0.5` and a gate, in any order and grouping.
///
/// The gate is `1 + erf(x / √2)` or `1 + tanh(a x + b x³)`.
pub(super) fn recognise(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    let [left, right] = factors(matcher, Value(node.outputs[0])).ok_or(NoMatch)?;
    for (pair, third) in [(left, right), (right, left)] {
        let Some([first, second]) = factors(matcher, pair) else {
            continue;
        };
        let ([Number(0.5), a, b] | [a, Number(0.5), b] | [a, b, Number(0.5)]) =
            [first, second, third]
        else {
            continue;
        };
        if let Some(gelu) = gated(matcher, a, b).or_else(|| gated(matcher, b, a)) {
            return Ok(gelu);
        }
    }
    Err(NoMatch)
}

/// The two factors of a multiplication. A division by two counts as one.
fn factors(matcher: Matcher<'_>, result: Argument) -> Option<[Argument; 2]> {
    match matcher.arguments(Function::Div, result) {
        Some([dividend, Number(2.0)]) => Some([dividend, Number(0.5)]),
        _ => matcher.arguments(Function::Mul, result),
    }
}

/// The op for `x × gate / 2`.
fn gated(matcher: Matcher<'_>, x: Argument, gate: Argument) -> Option<Replacement> {
    let Value(x) = x else { return None };
    let ([Number(1.0), curve] | [curve, Number(1.0)]) = matcher.arguments(Function::Add, gate)?
    else {
        return None;
    };
    let expr = match matcher.arguments(Function::Erf, curve) {
        Some([scaled]) if is_over_root_two(matcher, scaled, x) => Expr::unary(Function::Gelu),
        Some(_) => return None,
        None => with_sigmoid(matcher, curve, x)?,
    };
    Some(Replacement::new(expr, vec![x]))
}

/// Whether `scaled` is `x / √2`, as nearly as a model of that type can spell it.
fn is_over_root_two(matcher: Matcher<'_>, scaled: Argument, x: ValueId) -> bool {
    let is_half_precision = matcher.graph.ty(x).dtype.size() == 2;
    let tolerance = if is_half_precision { 1e-3 } else { 1e-6 };
    let is_near = |found: f64, wanted: f64| (found - wanted).abs() <= tolerance * wanted;
    if let Some([Value(dividend), Number(divisor)]) = matcher.arguments(Function::Div, scaled) {
        return dividend == x && is_near(divisor, SQRT_2);
    }
    match matcher.arguments(Function::Mul, scaled) {
        Some([Value(value), Number(factor)] | [Number(factor), Value(value)]) => {
            value == x && is_near(factor, FRAC_1_SQRT_2)
        }
        _ => false,
    }
}

/// `(1 + tanh(y)) / 2` is `sigmoid(2 y)`, which is cheaper and does not cancel. The model's constants stay.
fn with_sigmoid(matcher: Matcher<'_>, curve: Argument, x: ValueId) -> Option<Expr> {
    let [argument] = matcher.arguments(Function::Tanh, curve)?;
    let [0.0, linear, 0.0, cubic] = polynomial(matcher, argument, x, MAX_STEPS)? else {
        return None;
    };
    if cubic == 0.0 {
        return None;
    }
    let dtype = matcher.graph.ty(x).dtype;
    let twice = |number: f64| Arg::Constant((2.0 * number).into(), dtype);
    let input = Arg::Input(0);
    let doubled_argument = Expr::IDENTITY
        .then(Function::Mul, input)
        .then(Function::Mul, twice(cubic))
        .then(Function::Add, twice(linear))
        .then(Function::Mul, input);
    let gate = Expr::unary(Function::Sigmoid).after(doubled_argument);
    Some(gate.then(Function::Mul, input))
}

/// `argument` as a polynomial in `x`, through at most `steps` sums and products.
fn polynomial(matcher: Matcher<'_>, argument: Argument, x: ValueId, steps: usize) -> Option<Cubic> {
    if let Number(number) = argument {
        return Some([number, 0.0, 0.0, 0.0]);
    }
    if argument == Value(x) {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    match matcher.arguments(Function::Pow, argument) {
        Some([Value(base), Number(2.0)]) if base == x => return Some([0.0, 0.0, 1.0, 0.0]),
        Some([Value(base), Number(3.0)]) if base == x => return Some([0.0, 0.0, 0.0, 1.0]),
        _ => {}
    }
    let steps_left = steps.checked_sub(1)?;
    let expand = |argument| polynomial(matcher, argument, x, steps_left);
    if let Some([a, b]) = matcher.arguments(Function::Add, argument) {
        return Some(add(expand(a)?, expand(b)?));
    }
    let [a, b] = matcher.arguments(Function::Mul, argument)?;
    multiply(expand(a)?, expand(b)?)
}

fn add(a: Cubic, b: Cubic) -> Cubic {
    std::array::from_fn(|power| a[power] + b[power])
}

/// The product, unless it has a power above the cube.
fn multiply(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut product = [0.0; 7];
    for (a_power, a) in a.iter().enumerate() {
        for (b_power, b) in b.iter().enumerate() {
            product[a_power + b_power] += a * b;
        }
    }
    match product {
        [cubic @ .., 0.0, 0.0, 0.0] => Some(cubic),
        _ => None,
    }
}
