//! Computes in `f32` a node that the file declares in a 16-bit float.
//!
//! Its results stay wide, so that a value which does not fit 16 bits can pass from one such node to the next.
//! Any other reader narrows them first, and so an overflow is that reader's.

use kernscope_graph::{Tensor, Value};
use kernscope_tensor::{DType, Result};

/// The value of a name, with the type that the file declares for it.
#[derive(Clone)]
pub(super) struct DeclaredValue {
    pub(super) value: Value,
    /// Its declared type, if that is a 16-bit float. The value itself may be held in `f32`.
    pub(super) half: Option<DType>,
}

impl DeclaredValue {
    pub(super) fn is_widened(&self) -> bool {
        self.half.is_some() && self.half != half_type(&self.value)
    }
}

impl From<Value> for DeclaredValue {
    fn from(value: Value) -> Self {
        Self {
            half: half_type(&value),
            value,
        }
    }
}

/// The type of a tensor of 16-bit floats, and `None` for any other value.
pub(super) fn half_type(value: &Value) -> Option<DType> {
    let Value::Tensor(tensor) = value else {
        return None;
    };
    Some(tensor.dtype()).filter(|&dtype| dtype != wide_type(dtype))
}

/// The type that stands for this one in a node that computes in `f32`. Narrower floats are codes, and stay.
pub(super) fn wide_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        _ => dtype,
    }
}

/// The value in the type that the file gives it.
pub(super) fn narrow(value: &Value, half: Option<DType>) -> Result<Value> {
    value.try_map(|tensor| tensor.cast(half.unwrap_or(tensor.dtype())))
}

/// Lowers a node a second time, on inputs in `f32`. `declared` holds its outputs from the first time, which are then
/// dead code.
///
/// A node that has no meaning in `f32`, such as one that takes a float's bits, stays as declared.
pub(super) fn widen(
    inputs: &[Value],
    has_half_input: bool,
    declared: Vec<Value>,
    lower: impl FnOnce(&[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let has_half_output = declared.iter().any(|output| half_type(output).is_some());
    let has_sequence = inputs
        .iter()
        .chain(&declared)
        .any(|value| matches!(value, Value::Sequence(_)));
    if has_sequence || !(has_half_input || has_half_output) {
        return Ok(declared);
    }
    let mut wide_inputs = Vec::new();
    for input in inputs {
        wide_inputs.push(input.try_map(|x| x.cast(wide_type(x.dtype())))?);
    }
    let wide_types_and_ranks = |values: &[Value]| {
        let of = |x: &Tensor| (wide_type(x.dtype()), x.rank());
        values.iter().map(|value| value.map(of)).collect::<Vec<_>>()
    };
    match lower(&wide_inputs) {
        Ok(outputs) if wide_types_and_ranks(&outputs) == wide_types_and_ranks(&declared) => {
            Ok(outputs)
        }
        _ => Ok(declared),
    }
}
