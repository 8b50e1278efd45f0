//! What the debugger derives from the properties that each op states.

use kernscope_graph::{Expr, Function, Op, OpKind, Rounding, Term};
use kernscope_tensor::TensorType;

/// The op with another expression in place of its own, or of its epilogue.
pub(crate) fn with_expression(op: &Op, replace: impl FnOnce(&Expr) -> Expr) -> Op {
    if let Op::Map(expr) = op {
        return Op::Map(replace(expr));
    }
    op.with_epilogue(replace(op.epilogue()))
        .unwrap_or_else(|| op.clone())
}

/// Whether an element of the result belongs with the elements at the same index in the inputs.
pub(crate) fn keeps_positions(op: &Op) -> bool {
    *op == Op::COPY || matches!(op.kind(), OpKind::Elementwise | OpKind::Normalisation)
}

/// Whether the op rounds to whole numbers or to narrow floats, so that the least change of an input can move a result by a step.
pub(crate) fn quantises(op: &Op) -> bool {
    let rounds_to_steps = |term: &&Term| match term.function {
        Function::Floor | Function::Ceil | Function::Round => true,
        Function::Cast(target) => target.is_integer() || target.is_narrow(),
        _ => false,
    };
    match op {
        Op::DynamicQuantise(_) => true,
        Op::Recurrence(recurrence) => recurrence.quantised,
        _ => op.terms().iter().any(rounds_to_steps),
    }
}

/// Whether the op has a function that drivers and other runtimes compute only to an absolute accuracy, so that its
/// results near zero have few correct digits.
pub(crate) fn has_absolute_accuracy(op: &Op) -> bool {
    op.terms().iter().any(|term| is_absolute(term.function))
}

/// Whether such a function comes last in the op, so that nothing scales its error.
pub(crate) fn ends_with_absolute_accuracy(op: &Op) -> bool {
    let terms = op.terms();
    let last = terms.last();
    last.is_some_and(|term| is_absolute(term.function))
}

fn is_absolute(function: Function) -> bool {
    use Function::*;
    const TRIGONOMETRIC: [Function; 5] = [Sin, Cos, Asin, Acos, Atan];
    const HYPERBOLIC: [Function; 5] = [Sinh, Tanh, Asinh, Acosh, Atanh];
    const OTHERS: [Function; 6] = [Log, Log1p, Expm1, Sigmoid, Erf, Gelu];
    TRIGONOMETRIC.contains(&function)
        || HYPERBOLIC.contains(&function)
        || OTHERS.contains(&function)
}

/// How many terms are combined in one element of the op's first result, or `None` if the op never rounds.
pub(crate) fn sum_length(op: &Op, inputs: &[TensorType], outputs: &[TensorType]) -> Option<u64> {
    let shared = match op.rounding(inputs) {
        Rounding::Exact => return None,
        Rounding::PerElement => 1,
        Rounding::SharedSum(length) => length as u64,
    };
    let elements = outputs[0].shape.elements().max(1) as u64;
    Some(shared.max(op.cost(inputs, outputs).flops / elements))
}
