//! The properties of ops on which the debugger's verdicts depend. A few rules for single elements are in `check/`.

use kernscope_graph::{Expr, Function, Op, Pooling, Reduction, Term};
use kernscope_tensor::TensorType;

/// The scalar arithmetic that is written into an op: its expression, its prologue and its epilogue.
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

/// The op with another expression in place of its own, or of its epilogue.
pub(crate) fn with_expression(op: &Op, replace: impl FnOnce(&Expr) -> Expr) -> Op {
    if let Op::Map(expr) = op {
        return Op::Map(replace(expr));
    }
    op.epilogue()
        .and_then(|epilogue| op.with_epilogue(replace(epilogue)))
        .unwrap_or_else(|| op.clone())
}

/// Whether each element of the result is a copy of an element of an input.
pub(crate) fn only_moves(op: &Op) -> bool {
    match op {
        Op::View(_) | Op::Concat { .. } | Op::Gather { .. } | Op::DynamicUpdateSlice { .. } => true,
        Op::Scatter { reduction, .. } => reduction.is_none(),
        Op::Map(expr) => expr.terms().is_empty(),
        _ => false,
    }
}

/// Whether the op only orders elements: it gives the greatest or the least, or their positions.
pub(crate) fn only_ranks(op: &Op) -> bool {
    match op {
        Op::ArgReduce { .. } | Op::ArgSort { .. } => true,
        Op::Reduce { reduction, .. } => matches!(reduction, Reduction::Max | Reduction::Min),
        Op::Pool { pooling, .. } => matches!(pooling, Pooling::Max | Pooling::ArgMax),
        _ => false,
    }
}

/// Whether the op sums products of its operands, so that one element spreads over a row of the result.
pub(crate) fn is_contraction(op: &Op) -> bool {
    matches!(
        op,
        Op::MatMul { .. } | Op::QuantisedMatMul { .. } | Op::Conv { .. } | Op::ConvTranspose { .. }
    )
}

/// Whether an element of the result belongs with the elements at the same index in the inputs.
pub(crate) fn keeps_positions(op: &Op) -> bool {
    matches!(op, Op::Map(_) | Op::Softmax { .. } | Op::Norm { .. })
}

/// Whether every correct kernel for the op gives the same bits.
pub(crate) fn never_rounds(op: &Op) -> bool {
    match op {
        Op::Map(expr) => expr.terms().iter().all(|term| is_exact(term.function)),
        Op::Bitcast(_) => true,
        _ => only_moves(op) || only_ranks(op),
    }
}

fn is_exact(function: Function) -> bool {
    use Function::*;
    match function {
        Abs | Neg | Sign | Relu | Floor | Ceil | Round | Minimum | Maximum | Select => true,
        IsNan | IsInf | Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual => true,
        Not | And | Or | Xor => true,
        Cast(target) => !target.is_float(),
        _ => false,
    }
}

/// Whether the op rounds to whole numbers, so that the least change of an input can move a result by a step.
pub(crate) fn quantises(op: &Op) -> bool {
    terms(op).iter().any(|term| match term.function {
        Function::Floor | Function::Ceil | Function::Round => true,
        Function::Cast(target) => target.is_integer(),
        _ => false,
    })
}

/// Whether the op has a function that drivers and other runtimes compute only to an absolute accuracy, so that its
/// results near zero have few correct digits.
pub(crate) fn has_absolute_accuracy(op: &Op) -> bool {
    use Function::*;
    const TRIGONOMETRIC: [Function; 5] = [Sin, Cos, Asin, Acos, Atan];
    const HYPERBOLIC: [Function; 5] = [Sinh, Tanh, Asinh, Acosh, Atanh];
    const OTHERS: [Function; 6] = [Log, Log1p, Expm1, Sigmoid, Erf, Gelu];
    terms(op).iter().any(|term| {
        TRIGONOMETRIC.contains(&term.function)
            || HYPERBOLIC.contains(&term.function)
            || OTHERS.contains(&term.function)
    })
}

/// How many terms are combined in one element of the op's first result.
pub(crate) fn sum_length(op: &Op, inputs: &[TensorType], outputs: &[TensorType]) -> u64 {
    let shape = &outputs[0].shape;
    let row = match *op {
        Op::Softmax { axis } | Op::Scan { axis, .. } => shape[axis],
        Op::Norm { axis, .. } => shape[axis..].iter().product(),
        // Nothing tells how much a user's op sums, so it may be all of its first input.
        Op::Custom(..) => inputs[0].shape.elements(),
        _ => 1,
    };
    let flops_per_element = op.cost(inputs, outputs).flops / shape.elements().max(1) as u64;
    flops_per_element.max(row as u64)
}
