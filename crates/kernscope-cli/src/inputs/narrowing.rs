//! NumPy makes `float64` and `int64` arrays unless it is told otherwise, and few models take the former.

use anyhow::{Result, bail};
use kernscope::{DType, Port};

use super::Input;

/// Converts such inputs to the narrower floats or integers that the model takes, with a notice for each.
///
/// Any other difference in type is more likely a mistake, so it is left for the model to refuse.
pub(super) fn narrow(ports: &[Port], inputs: &mut [Input]) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for input in inputs {
        let wanted = ports.iter().find(|port| port.name == input.name).and_then(|port| port.dtype);
        let Some(wanted) = wanted.filter(|&wanted| narrows(input.value.dtype(), wanted)) else { continue };
        if let Some(value) = input.value.scalars().find(|value| !value.fits(wanted)) {
            bail!("input {input} holds {value}, which does not fit the {wanted} that the model takes");
        }
        notices.push(format!("converted input {input} to the {wanted} that the model takes"));
        input.value = input.value.cast(wanted)?;
    }
    Ok(notices)
}

fn narrows(given: DType, wanted: DType) -> bool {
    let same_kind = given == DType::F64 && wanted.is_float() || given == DType::I64 && wanted.is_integer();
    same_kind && given != wanted
}
