//! Keeps a driver from simplifying across the terms of a fused expression.
//!
//! Shader compilers treat floats as real numbers. They turn `(x + m) - m` into `x` and `x + (-x)` into 0, so a
//! fused kernel would differ from its nodes. WGSL has no way to forbid that. Instead, a float passes through
//! `opaque_f32` or `opaque_f64` on its way to the next term. That is an optimisation barrier: one exclusive or with
//! a zero that is known only at run time.

use kernscope_graph::{Arg, Expr, Function, Term};

use super::Placement;

/// Whether the value of the term at `index`, if it is a float, must be hidden from whatever reads it.
pub(super) fn hides_term(expr: &Expr, index: usize, placement: Placement) -> bool {
    let terms = expr.terms();
    if index + 1 == terms.len() {
        return placement == Placement::Prologue;
    }
    let mut readers = terms
        .iter()
        .filter(|term| term.args.contains(&Arg::Term(index)));
    match (readers.next(), readers.next()) {
        (Some(only_reader), None) => !is_multiply_add(&terms[index], only_reader),
        _ => true,
    }
}

/// Whether a term's second argument must be hidden, because `x - x` and `x / x` are NaN for some `x`.
pub(super) fn hides_second_argument(term: &Term) -> bool {
    matches!(term.function, Function::Sub | Function::Div) && term.args[0] == term.args[1]
}

/// Whether `reader` adds an unrelated input or constant to `product`. All that a compiler can then do is contract
/// the two into one instruction, which is allowed, and faster.
fn is_multiply_add(product: &Term, reader: &Term) -> bool {
    let is_unrelated = |arg: &Arg| match arg {
        // Each constant is a parameter of its own, whatever its value.
        Arg::Constant(..) => true,
        Arg::Input(_) => !product.args.contains(arg),
        Arg::Term(_) => false,
    };
    product.function == Function::Mul
        && matches!(reader.function, Function::Add | Function::Sub)
        && reader.args.iter().any(is_unrelated)
}
