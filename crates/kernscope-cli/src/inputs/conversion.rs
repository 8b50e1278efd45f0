//! NumPy makes `float64` and `int64` arrays unless it is told otherwise, whatever the model takes.

use std::collections::HashMap;

use anyhow::{Result, bail};
use kernscope::{DType, Port, Scalar};

use super::Input;

/// Converts inputs to the types that the model takes, with a notice for each.
pub(super) fn convert(ports: &[Port], inputs: &mut [Input]) -> Result<Vec<String>> {
    let declared: HashMap<_, _> = ports
        .iter()
        .filter_map(|port| Some((&port.name, port.dtype?)))
        .collect();
    let mut notices = Vec::new();
    for input in inputs {
        let wanted = declared
            .get(&input.name)
            .filter(|&&wanted| converts(input.value.dtype(), wanted));
        let Some(&wanted) = wanted else { continue };
        if let Some(value) = input
            .value
            .scalars()
            .find(|&value| !survives(value, wanted))
        {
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

/// Whether the type is one that nobody chose, or differs only in precision. Any other, such as `uint8` pixels
/// where floats are wanted, is more likely a mistake, so it is left for the model to refuse.
fn converts(given: DType, wanted: DType) -> bool {
    // Before version 2, NumPy's default integer on Windows had 32 bits.
    let is_default = matches!(given, DType::F64 | DType::I64 | DType::I32);
    given != wanted && (is_default || given.is_float() && wanted.is_float())
}

/// A float may be rounded to another. Every other value must stay exactly what it is.
fn survives(value: Scalar, wanted: DType) -> bool {
    match value {
        Scalar::Float(_) => value.fits(wanted),
        Scalar::Int(whole) => value.cast(wanted).to_i128() == whole,
    }
}
