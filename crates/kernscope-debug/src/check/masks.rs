//! Tells an infinity that is meant from one that is a fault.

use std::sync::Arc;

use kernscope_graph::{Arg, Function, Op, TensorStatistics};
use kernscope_runtime::Watched;
use kernscope_tensor::{DType, HostTensor, Result, bf16, f16};
use parking_lot::Mutex;

use crate::case::watcher;
use crate::terms::terms;
use crate::walk::{Held, Node, Ran, Setting, survey_host};

/// Models that avoid -Inf mask with this, or with something lower.
const FINITE_MASK: f64 = -1e4;

/// Whether a tensor holds only -Inf and zero, as a mask that is added does.
pub(super) fn is_mask(survey: &TensorStatistics) -> bool {
    survey.nans.count + survey.positive.count == 0
        && survey.range.is_none_or(|range| range == (0.0, 0.0))
}

/// Whether a constant is wrong whatever reads it: it has NaN or +Inf among ordinary numbers. One with no
/// finite value may be a bound or a marker, as in `clip(x, 0, inf)`.
pub(super) fn is_damaged(survey: &TensorStatistics) -> bool {
    survey.range.is_some() && survey.nans.count + survey.positive.count > 0
}

/// Whether a constant that is not damaged does harm in the node that reads it.
pub(super) fn does_harm(
    constant: &TensorStatistics,
    ran: &Ran,
    outputs: &[TensorStatistics],
) -> bool {
    if constant.nans.count + constant.positive.count > 0 {
        return outputs
            .iter()
            .any(|output| output.nans.count + output.positive.count > 0);
    }
    let multiplies = |op: &Op| match op {
        Op::Map(expr) => expr
            .terms()
            .iter()
            .any(|term| matches!(term.function, Function::Mul | Function::Div)),
        _ => op.epilogue().is_some(),
    };
    !is_mask(constant) && ran.calls.iter().any(|call| multiplies(call.op()))
}

/// Whether a new -Inf is only a finite mask that has overflowed: the lowest number of a type plus anything,
/// or a mask in a type too narrow for it.
pub(super) fn is_overflowed_mask(
    inputs: &[(&Held, &TensorStatistics)],
    ran: &Ran,
    output: &TensorStatistics,
) -> Result<bool> {
    let applies_only = |allowed: fn(Function) -> bool| {
        let suits = |op: &Op| matches!(op, Op::Map(expr) if expr.terms().iter().all(|term| allowed(term.function)));
        ran.calls.iter().all(|call| suits(call.op()))
    };
    let adds = |function| {
        matches!(
            function,
            Function::Add | Function::Select | Function::Cast(_)
        )
    };
    if output.nans.count + output.positive.count > 0 || !applies_only(adds) {
        return Ok(false);
    }
    for (input, survey) in inputs {
        let Some((least, _)) = survey.range.filter(|range| range.0 <= FINITE_MASK) else {
            continue;
        };
        let is_two_valued = || {
            input
                .to_host()
                .map(|x| x.scalars().all(|x| [0.0, least].contains(&x.to_f64())))
        };
        if is_lowest(least, input.ty().dtype)
            || applies_only(|function| matches!(function, Function::Cast(_))) && is_two_valued()?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a node has its infinities from a mask that is part of its operator, as causal attention does.
pub(super) fn has_own_mask(node: &Node<'_>) -> Result<bool> {
    let verdicts = Arc::new(Mutex::new(Vec::new()));
    let watcher = Some(watcher(&verdicts, |verdicts, step| {
        applies_mask(step).map(|it| verdicts.extend(it))
    }));
    node.run_on(
        &node.inputs,
        Setting {
            watcher,
            ..Setting::default()
        },
    )?;
    let verdicts = verdicts.lock();
    Ok(!verdicts.is_empty() && !verdicts.contains(&false))
}

/// For a step with infinite results, whether they are all -Inf, and it was handed that in an input or a constant.
pub(super) fn applies_mask(step: &Watched<'_>) -> Result<Option<bool>> {
    let surveys =
        |tensors: &[HostTensor]| tensors.iter().map(survey_host).collect::<Result<Vec<_>>>();
    let (inputs, outputs) = step.read()?;
    let inputs = surveys(&inputs)?;
    let outputs = surveys(&outputs)?;
    let mut arguments = terms(step.call.op())
        .into_iter()
        .flat_map(|term| &term.args);
    let is_handed = inputs.iter().any(|input| input.negative.count > 0)
        || arguments.any(
            |arg| matches!(arg, Arg::Constant(value, _) if value.to_f64() == f64::NEG_INFINITY),
        );
    let is_negative = outputs
        .iter()
        .all(|output| output.nans.count + output.positive.count == 0);
    Ok(outputs
        .iter()
        .any(|output| !output.is_finite())
        .then_some(is_handed && is_negative))
}

fn is_lowest(value: f64, dtype: DType) -> bool {
    let lowest = match dtype {
        DType::F16 => f16::MIN.to_f64(),
        DType::BF16 => bf16::MIN.to_f64(),
        _ => f32::MIN.into(),
    };
    value <= lowest
}
