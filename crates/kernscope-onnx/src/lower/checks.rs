//! Checks of operands and settings, for the operators that have many.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure, error};

use super::Node;
use super::node::required;
use super::positions::positions;

/// A recurrence is recorded step by step, so its length decides the size of the plan.
const MAX_STEPS: usize = 100_000;

/// The sizes of a tensor that must have `N` axes.
pub(super) fn dims<const N: usize>(name: &str, x: &Tensor) -> Result<[usize; N]> {
    x.shape()[..]
        .try_into()
        .map_err(|_| error!(Invalid, "{name} is {}, but must have {N} axes", x.ty()))
}

pub(super) fn shaped<'t>(name: &str, x: &'t Tensor, shape: &[usize]) -> Result<&'t Tensor> {
    ensure!(
        x.shape()[..] == *shape,
        "{name} is {}, but must have the shape {shape:?}",
        x.ty()
    );
    Ok(x)
}

/// An attribute that must be given and be positive. Its limit keeps products of two from overflowing.
pub(super) fn count(node: &Node, name: &str) -> Result<usize> {
    let value = required(name, node.int(name)?)?;
    ensure!(
        (1..1 << 31).contains(&value),
        "'{name}' is {value}, but must be positive and below 2^31"
    );
    Ok(value as usize)
}

/// Refuses optional inputs by name. They are numbered from `first`.
pub(super) fn refuse_inputs(node: &Node, first: usize, names: &[&str]) -> Result<()> {
    match (first..)
        .zip(names)
        .find(|&(index, _)| node.optional_input(index).is_some())
    {
        Some((_, name)) => bail!(Unsupported, "the input '{name}' is not supported"),
        None => Ok(()),
    }
}

/// Integers as `i32`, such that the run fails unless all are in `0..end`.
///
/// Looking them up in a list of that range leaves the check to the device, so nothing waits for them.
pub(super) fn below(values: &Tensor, end: usize) -> Result<Tensor> {
    // As an unsigned index, a negative value cannot count from the end.
    let indices = values.clamp(i32::MIN, i32::MAX)?.cast(DType::U32)?;
    positions(values, end, DType::I32)?.gather(&indices, 0)
}

pub(super) fn check_steps(steps: usize) -> Result<()> {
    if steps > MAX_STEPS {
        bail!(
            Unsupported,
            "a recurrence of {steps} steps is not supported; the limit is {MAX_STEPS}"
        );
    }
    Ok(())
}
