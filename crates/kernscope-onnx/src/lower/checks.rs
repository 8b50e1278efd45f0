//! Checks of operands and settings, for the operators that have many.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure, error};

use super::OnnxNode;
use super::node::required;
use super::positions::positions;

/// Steps run one after another.
const MAX_STEPS: usize = 100_000;

/// The sizes of a tensor that must have `N` axes.
pub(super) fn dims<const N: usize>(name: &str, x: &Tensor) -> Result<[usize; N]> {
    x.shape()[..]
        .try_into()
        .map_err(|_| error!(Invalid, "{name} is {}, but must have {N} axes", x.ty()))
}

/// Returns `x` if it has the element type of `other`.
pub(super) fn same_type<'t>(name: &str, x: &'t Tensor, other: &Tensor) -> Result<&'t Tensor> {
    ensure!(
        x.dtype() == other.dtype(),
        "{name} is {}, but must hold {}",
        x.ty(),
        other.dtype()
    );
    Ok(x)
}

/// Returns `x` if it has this shape.
pub(super) fn shaped<'t>(name: &str, x: &'t Tensor, shape: &[usize]) -> Result<&'t Tensor> {
    ensure!(
        x.shape()[..] == *shape,
        "{name} is {}, but must have the shape {shape:?}",
        x.ty()
    );
    Ok(x)
}

/// An attribute that must be given and be positive. Its limit keeps products of two from overflowing.
pub(super) fn count(node: &OnnxNode, name: &str) -> Result<usize> {
    let value = required(name, node.int(name)?)?;
    ensure!(
        (1..1 << 31).contains(&value),
        "'{name}' is {value}, but must be positive and below 2^31"
    );
    Ok(value as usize)
}

/// Like [`count`], for an attribute that has a default.
pub(super) fn count_or(node: &OnnxNode, name: &str, default: usize) -> Result<usize> {
    match node.int(name)? {
        Some(_) => count(node, name),
        None => Ok(default),
    }
}

/// A size that an attribute gives, unless it is absent or zero.
pub(super) fn optional_count(node: &OnnxNode, name: &str) -> Result<Option<usize>> {
    match node.int(name)? {
        None | Some(0) => Ok(None),
        Some(_) => count(node, name).map(Some),
    }
}

/// Refuses optional inputs by name. They are numbered from `first`.
pub(super) fn refuse_inputs(node: &OnnxNode, first: usize, names: &[&str]) -> Result<()> {
    for (index, name) in (first..).zip(names) {
        if node.optional_input(index).is_some() {
            bail!(Unsupported, "the input '{name}' is not supported");
        }
    }
    Ok(())
}

/// An attribute that is 0 or 1. ONNX Runtime takes any other value for 0 in some operators and for 1 in others.
pub(super) fn switch(node: &OnnxNode, name: &str) -> Result<Option<bool>> {
    match node.int(name)? {
        None => Ok(None),
        Some(value @ (0 | 1)) => Ok(Some(value == 1)),
        Some(value) => bail!(Invalid, "'{name}' is {value}, but must be 0 or 1"),
    }
}

/// Indices for an operator in which a negative one is out of range, and does not count from the end.
pub(super) fn as_unsigned_indices(indices: &Tensor) -> Result<Tensor> {
    ensure!(
        indices.dtype().is_integer(),
        "the indices {} are not integers",
        indices.ty()
    );
    indices.clamp(i32::MIN, i32::MAX)?.cast(DType::U32)
}

/// Integers as `i32`, such that the run fails unless all are in `0..end`.
///
/// Looking them up in a list of that range leaves the check to the device, so nothing waits for them.
pub(super) fn checked_below(values: &Tensor, end: usize) -> Result<Tensor> {
    positions(values, end, DType::I32)?.gather(&as_unsigned_indices(values)?, 0)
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
