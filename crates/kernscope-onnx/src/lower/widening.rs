//! Computes in `f32` a node that the file declares in a 16-bit float.
//!
//! Its results stay wide, so that a value which does not fit 16 bits can pass from one such node to the next.
//! Any other reader narrows them first, and so an overflow is that reader's.

use kernscope_graph::{Tensor, Value};
use kernscope_tensor::{DType, Result};

/// The value of a name.
#[derive(Clone)]
pub(super) struct Defined {
    pub(super) value: Value,
    /// The 16-bit float that the file gives it, which it may not be held in.
    pub(super) half: Option<DType>,
}

impl Defined {
    pub(super) fn is_widened(&self) -> bool {
        self.half.is_some() && self.half != half_type(&self.value)
    }
}

impl From<Value> for Defined {
    fn from(value: Value) -> Self {
        Self {
            half: half_type(&value),
            value,
        }
    }
}

pub(super) fn half_type(value: &Value) -> Option<DType> {
    let Value::Tensor(tensor) = value else {
        return None;
    };
    Some(tensor.dtype()).filter(|&dtype| dtype != dtype.arithmetic())
}

/// The value in the type that the file gives it.
pub(super) fn narrow(value: &Value, half: Option<DType>) -> Result<Value> {
    value.try_map(|tensor| tensor.cast(half.unwrap_or(tensor.dtype())))
}

/// Lowers again, on wide inputs, a node that has been lowered to `declared`. Only that tells which of its results
/// are 16-bit floats, and it is dead code afterwards.
///
/// A node that has no meaning in `f32`, such as one that takes a float's bits, stays as declared.
pub(super) fn widen(
    inputs: &[Value],
    has_half_input: bool,
    declared: Vec<Value>,
    lower: impl FnOnce(&[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let has_half = has_half_input || declared.iter().any(|output| half_type(output).is_some());
    if !has_half
        || inputs
            .iter()
            .chain(&declared)
            .any(|value| matches!(value, Value::Sequence(_)))
    {
        return Ok(declared);
    }
    let wide = inputs
        .iter()
        .map(|input| input.try_map(|x| x.cast(x.dtype().arithmetic())));
    let outline = |values: &[Value]| {
        let of = |x: &Tensor| (x.dtype().arithmetic(), x.rank());
        values.iter().map(|value| value.map(of)).collect::<Vec<_>>()
    };
    let outputs = lower(&wide.collect::<Result<Vec<_>>>()?).ok();
    Ok(outputs
        .filter(|outputs| outline(outputs) == outline(&declared))
        .unwrap_or(declared))
}
