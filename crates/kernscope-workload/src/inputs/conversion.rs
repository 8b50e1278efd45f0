//! Converts inputs whose type the user did not choose to the type that the model takes.
//!
//! NumPy makes `float64` and `int64` arrays unless it is told otherwise, and a comparison makes a `bool` mask.

use std::collections::HashMap;

use anyhow::{Result, bail};
use kernscope::{DType, Port, Scalar};

use super::input::Input;

/// Converts the inputs in place, and returns a notice for each that it changed.
pub fn convert(ports: &[Port], inputs: &mut [Input]) -> Result<Vec<String>> {
    let declared: HashMap<_, _> = ports
        .iter()
        .filter_map(|port| Some((&port.name, port.dtype?)))
        .collect();
    let mut notices = Vec::new();
    for input in inputs {
        let Some(&wanted) = declared.get(&input.name) else {
            continue;
        };
        if !should_convert(input.value.dtype(), wanted) {
            continue;
        }
        let misfit = input.value.scalars().find(|&value| !fits(value, wanted));
        if let Some(value) = misfit {
            bail!(
                "input {input} holds {value}, which does not fit the {wanted} that the model takes"
            );
        }
        notices.push(format!(
            "converted input {input} to the {wanted} that the model takes"
        ));
        input.value = input.value.cast(wanted)?;
    }
    Ok(notices)
}

/// Any other mismatch, such as `uint8` pixels where floats are wanted, is more likely a mistake, so it is left
/// for the model to refuse.
fn should_convert(given: DType, wanted: DType) -> bool {
    match given {
        _ if given == wanted => false,
        // Before version 2, NumPy's default integer on Windows had 32 bits.
        DType::F64 | DType::I64 | DType::I32 => true,
        // NumPy's files hold a narrow integer as a byte.
        DType::I8 | DType::U8 => wanted.is_narrow() && wanted.is_integer(),
        // A mask of floats may be one that is added, in which 0 means the opposite of false.
        DType::Bool => !wanted.is_float(),
        _ => given.is_float() && wanted.is_float(),
    }
}

/// A float may be rounded to another. Every other value must stay exactly what it is.
fn fits(value: Scalar, wanted: DType) -> bool {
    match value {
        Scalar::Float(_) => value.fits(wanted),
        Scalar::Int(whole) => value.cast(wanted).to_i128() == whole,
    }
}
