//! The scalar arithmetic that is written into an op.

use kernscope_graph::{Expr, Op, Term};

/// The terms of its expression, prologue and epilogue, and of those of its parts.
pub(crate) fn terms(op: &Op) -> Vec<&Term> {
    let own = match op {
        Op::Chain { ops, .. } => return ops.iter().flat_map(terms).collect(),
        Op::Map(expr) | Op::Norm { prologue: expr, .. } => Some(expr),
        Op::Attention { scoring, .. } => Some(&scoring.adjustment),
        _ => None,
    };
    own.into_iter()
        .chain(op.epilogue())
        .flat_map(Expr::terms)
        .collect()
}
