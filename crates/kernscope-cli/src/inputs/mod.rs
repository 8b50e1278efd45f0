//! Gathers a value for each of a model's inputs.

mod conversion;
mod files;
mod made_up;

use std::{collections::HashMap, fmt, path::Path};

use anyhow::{Result, bail};
pub(crate) use files::read_archive;
use kernscope::{HostTensor, Model, Port};

use crate::arguments::InputArguments;
use crate::console;

/// A value for one of a model's inputs. It prints as its name and type.
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) value: HostTensor,
}

/// Takes each input from the user's files, or else from `saved` or the model's test data, or else makes it up.
///
/// The notices wait until the inputs are known to suit the model, so that an error stands alone.
pub(crate) fn gather(
    model: &Model,
    arguments: &InputArguments,
    saved: &[(String, HostTensor)],
    test_data: Option<&Path>,
) -> Result<Vec<Input>> {
    let ports = model.inputs();
    if let Some(port) = required_sequence(ports) {
        bail!(
            "input '{}' is a sequence, which only the library can give",
            port.name.escape_debug()
        );
    }
    let mut inputs = files::read_given(arguments)?;
    for (name, value) in saved
        .iter()
        .filter(|(name, _)| ports.iter().any(|port| port.name == *name))
    {
        if inputs.iter().all(|input| input.name != *name) {
            inputs.push(Input {
                name: name.clone(),
                value: value.clone(),
            });
        }
    }
    let mut notices =
        conversion::convert(&[ports, model.overridable_inputs()].concat(), &mut inputs)?;
    if let Some(folder) = test_data {
        inputs.extend(files::read_test_data(folder, ports, &inputs)?);
    }
    let made_up = made_up::complete(ports, &inputs, &arguments.dims)?;
    notices.extend(made_up.notice);
    inputs.extend(made_up.inputs);

    model.check_inputs(
        &inputs
            .iter()
            .map(|input| (input.name.as_str(), input.value.ty()))
            .collect::<Vec<_>>(),
    )?;
    notices.iter().for_each(console::notice);
    Ok(inputs)
}

/// The first input that must be given, and that no file or flag can give.
pub(crate) fn required_sequence(ports: &[Port]) -> Option<&Port> {
    ports
        .iter()
        .find(|port| port.is_sequence && !port.is_optional)
}

fn by_name(inputs: &[Input]) -> HashMap<&str, &HostTensor> {
    inputs
        .iter()
        .map(|input| (input.name.as_str(), &input.value))
        .collect()
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' {}", self.name.escape_debug(), self.value.ty())
    }
}
