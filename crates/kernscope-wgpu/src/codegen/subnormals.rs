//! Decides which terms of an expression must keep subnormal numbers.
//!
//! GPUs flush `f32` numbers below 2^-126 to zero. That is mostly far below any rounding error, but not in
//! `log(x + 1e-45)`, where the subnormal number is all that stands between a finite result and infinity. The
//! functions in `subnormals.wgsl` keep such numbers, for up to 30 more instructions each, so they are used only where
//! the difference can show:
//!
//! - in a function that magnifies it, such as a logarithm or a large factor, and in the terms that lead up to that;
//! - throughout an expression that has a subnormal constant;
//! - in the last term of an elementwise kernel, since the logarithm may be in the next kernel. Such a kernel waits
//!   for memory, so one term more costs it nothing.

use kernscope_graph::{Arg, Expr, Function, Term};
use kernscope_tensor::Scalar;

use super::Placement;

/// Beside a number of this size, a subnormal one is lost in rounding. It is just over 2^-100.
const ABSORBS_SUBNORMALS: f64 = 1e-30;

/// A subnormal number times a smaller constant than this is still below 1e-30.
const LARGE_FACTOR: f64 = 1e8;

/// For each term, whether it should use its function from `subnormals.wgsl`, if there is one.
pub(super) fn terms_that_keep_them(expr: &Expr, placement: Placement) -> Vec<bool> {
    let terms = expr.terms();
    let mut constants = terms
        .iter()
        .flat_map(|term| &term.args)
        .filter_map(constant);
    if constants.any(|value| is_subnormal(value.into())) {
        return vec![true; terms.len()];
    }

    let mut keeps = vec![false; terms.len()];
    let mut is_magnified_later = vec![false; terms.len()];
    for (index, term) in terms.iter().enumerate().rev() {
        if absorbs_subnormals(term) {
            continue;
        }
        let is_magnified = is_magnified_later[index]
            || magnifies_subnormals(term)
            || scales_up_underflow(term, terms, placement);
        let is_stored = placement == Placement::Map && index + 1 == terms.len();
        keeps[index] = is_magnified || is_stored;
        for arg in &term.args {
            if let Arg::Term(earlier) = *arg {
                is_magnified_later[earlier] |= is_magnified;
            }
        }
    }
    keeps
}

/// Whether the value is subnormal as an `f32`.
pub(super) fn is_subnormal(value: Scalar) -> bool {
    (value.to_f64() as f32).is_subnormal()
}

/// Whether the result for a subnormal argument can be far from the result for zero.
fn magnifies_subnormals(term: &Term) -> bool {
    let second = term.args.get(1).and_then(constant);
    match term.function {
        Function::Log | Function::Sqrt => true,
        Function::Div => second.is_none_or(|divisor| divisor.abs() < ABSORBS_SUBNORMALS),
        Function::Pow => second.is_none_or(|exponent| exponent < 1.0),
        _ => false,
    }
}

/// Whether the term multiplies a result that may have underflowed by a factor that may bring it back, as in
/// `exp(-100) * exp(90)`.
fn scales_up_underflow(term: &Term, terms: &[Term], placement: Placement) -> bool {
    if term.function != Function::Mul {
        return false;
    }
    if let Some(factor) = term.args.iter().find_map(constant) {
        return factor.abs() >= LARGE_FACTOR;
    }
    let may_underflow = |arg: &Arg| match *arg {
        Arg::Term(index) => match terms[index].function {
            Function::Exp => true,
            // These underflow only from extreme arguments, and other kernels have no time to spare for that.
            Function::Mul | Function::Div | Function::Pow => placement == Placement::Map,
            _ => false,
        },
        Arg::Input(_) | Arg::Constant(..) => false,
    };
    term.args.iter().any(may_underflow)
}

/// Whether the term is an ordinary guard, such as `x + 1e-5`, which gives the same for a subnormal `x` as for zero.
fn absorbs_subnormals(term: &Term) -> bool {
    let mut constants = term.args.iter().filter_map(constant);
    match term.function {
        Function::Add | Function::Sub => constants.any(|value| value.abs() >= ABSORBS_SUBNORMALS),
        Function::Maximum => constants.any(|value| value >= ABSORBS_SUBNORMALS),
        _ => false,
    }
}

fn constant(arg: &Arg) -> Option<f64> {
    match arg {
        Arg::Constant(value, _) => Some(value.to_f64()),
        Arg::Input(_) | Arg::Term(_) => None,
    }
}
