//! Gathers a value for each of a model's inputs.

mod conversion;
mod files;
mod input;
mod options;
mod positional;

use anyhow::{Result, bail};
pub use conversion::convert as convert_inputs;
pub(crate) use files::read_archive;
pub use input::Input;
use kernscope::{HostTensor, MadeUpInputs, Port};
pub use options::{InputFile, InputOptions};
pub(crate) use positional::name_outputs;

use crate::config_files;
use crate::listener::Listener;
use crate::loading::LoadedModel;

/// Takes each input from the user's tensors and files, or else from `saved` or the model's test data, or else makes it up.
///
/// The notices wait until the inputs are known to suit the model, so that an error stands alone. Besides the
/// inputs, it returns what explains a failure on those that were made up.
pub(crate) fn gather(
    loaded: &LoadedModel,
    options: &InputOptions,
    saved: &[(String, HostTensor)],
    listener: &Listener,
) -> Result<(Vec<Input>, MadeUpInputs)> {
    let model = &loaded.model;
    let ports = model.inputs();
    if let Some(port) = required_sequence(ports) {
        bail!(
            "input '{}' is a sequence, which only {}",
            port.name.escape_debug(),
            listener.spelled("the library can give", "Model.run takes")
        );
    }
    let accepted_ports = [ports, model.overridable_inputs()].concat();
    let mut make_up = options.make_up.clone();
    let mut notices = Vec::new();

    let given = files::read_given(options, &accepted_ports)?;
    let mut inputs = options.tensors.clone();
    inputs.extend(given.named);
    notices.extend(positional::assign(
        given.unnamed,
        ports,
        &mut inputs,
        listener,
    )?);
    for (name, value) in saved {
        let is_input = ports.iter().any(|port| port.name == *name);
        let is_given = inputs.iter().any(|input| input.name == *name);
        if is_input && !is_given && !make_up.sets_input(name) {
            inputs.push(Input {
                name: name.clone(),
                value: value.clone(),
            });
        }
    }
    notices.extend(conversion::convert(&accepted_ports, &mut inputs)?);

    let files = loaded.source.files();
    if let Some(folder) = files.and_then(|files| files.test_data.as_deref()) {
        let mut test_data = files::read_test_data(folder, ports, &inputs, listener)?;
        test_data.retain(|input| !make_up.sets_input(&input.name));
        inputs.extend(test_data);
    }
    if let Some(files) = files {
        make_up = config_files::add_to(make_up, &files.model, listener);
    }
    let given: Vec<_> = inputs
        .iter()
        .map(|input| (input.name.as_str(), &input.value))
        .collect();
    let mut made_up = model.make_up_inputs(&given, &make_up)?;
    notices.extend_from_slice(&made_up.notices);
    for (name, value) in made_up.tensors.drain(..) {
        inputs.push(Input { name, value });
    }

    let types: Vec<_> = inputs
        .iter()
        .map(|input| (input.name.as_str(), input.value.ty()))
        .collect();
    model.check_inputs(&types)?;
    for notice in notices {
        listener.notice(notice);
    }
    Ok((inputs, made_up))
}

/// The first input that must be given, and that no file or flag can give.
pub(crate) fn required_sequence(ports: &[Port]) -> Option<&Port> {
    ports
        .iter()
        .find(|port| port.is_sequence && !port.is_optional)
}
