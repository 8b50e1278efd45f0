//! Gathers a value for each of a model's inputs.

mod conversion;
mod files;
mod input;
mod made_up;
mod positional;

use std::path::Path;

use anyhow::{Result, bail};
pub(crate) use files::read_archive;
pub(crate) use input::Input;
use kernscope::{HostTensor, Model, Port};
pub(crate) use positional::name_outputs;

use crate::arguments::InputArguments;
use crate::console;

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
    let accepted_ports = [ports, model.overridable_inputs()].concat();
    let mut notices = Vec::new();

    let given = files::read_given(arguments, &accepted_ports)?;
    let mut inputs = given.named;
    notices.extend(positional::assign(given.unnamed, ports, &mut inputs)?);
    for (name, value) in saved {
        let is_input = ports.iter().any(|port| port.name == *name);
        if is_input && inputs.iter().all(|input| input.name != *name) {
            inputs.push(Input {
                name: name.clone(),
                value: value.clone(),
            });
        }
    }
    notices.extend(conversion::convert(&accepted_ports, &mut inputs)?);

    if let Some(folder) = test_data {
        inputs.extend(files::read_test_data(folder, ports, &inputs)?);
    }
    let made_up = made_up::complete(ports, &inputs, &arguments.dims)?;
    notices.extend(made_up.notice);
    inputs.extend(made_up.inputs);

    let types: Vec<_> = inputs
        .iter()
        .map(|input| (input.name.as_str(), input.value.ty()))
        .collect();
    model.check_inputs(&types)?;
    notices.iter().for_each(console::notice);
    Ok(inputs)
}

/// The first input that must be given, and that no file or flag can give.
pub(crate) fn required_sequence(ports: &[Port]) -> Option<&Port> {
    ports
        .iter()
        .find(|port| port.is_sequence && !port.is_optional)
}
