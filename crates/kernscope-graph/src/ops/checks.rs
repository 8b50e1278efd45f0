//! The checks that the type inference of several ops shares.

use kernscope_tensor::{Error, Result, TensorType, ensure, error};

/// The inputs as an array, if there are as many as the op takes.
pub(super) fn exactly<'a, const COUNT: usize>(
    op_name: &str,
    inputs: &'a [TensorType],
) -> Result<&'a [TensorType; COUNT]> {
    inputs.try_into().map_err(|_| wrong_count(op_name, inputs))
}

pub(super) fn wrong_count(op_name: &str, inputs: &[TensorType]) -> Error {
    error!(Invalid, "{op_name} cannot take {} inputs", inputs.len())
}

pub(super) fn ensure_axis(x: &TensorType, axis: usize) -> Result<()> {
    ensure!(axis < x.shape.rank(), "axis {axis} is out of range for {x}");
    Ok(())
}

pub(super) fn ensure_floats(x: &TensorType) -> Result<()> {
    ensure!(x.dtype.is_float(), "it takes floats, not {x}");
    Ok(())
}
