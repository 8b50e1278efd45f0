//! Matches tensors that have no names, such as a lone `.npy` file, to a model's inputs or outputs.

use anyhow::{Result, bail};
use kernscope::{HostTensor, Port};

use super::files::{Unnamed, position_in_key};
use super::input::{Input, by_name};
use crate::listener::Listener;

/// Adds the unnamed tensors to `inputs`, as the values of the ports that have none yet, in the model's order.
///
/// There must be one for each such port, or for each that is required. Any other number would need a guess.
/// Returns a notice of the pairs, unless only one pair was possible.
pub(super) fn assign(
    unnamed: Vec<Unnamed>,
    ports: &[Port],
    inputs: &mut Vec<Input>,
    listener: &Listener,
) -> Result<Option<String>> {
    if unnamed.is_empty() {
        return Ok(None);
    }
    let named = by_name(inputs);
    let mut open_ports: Vec<_> = ports.iter().collect();
    open_ports.retain(|port| !named.contains_key(port.name.as_str()));
    if unnamed.len() < open_ports.len() {
        open_ports.retain(|port| !port.is_optional);
    }
    if unnamed.len() != open_ports.len() {
        let origins: Vec<_> = unnamed.iter().map(|tensor| &*tensor.origin).collect();
        bail!(
            "cannot tell which input {} is for, as the model takes {}; name each tensor, as in \
             {} or np.savez(file, NAME=array)",
            origins.join(" or "),
            describe(&open_ports, inputs.is_empty()),
            listener.spelled("--input NAME=FILE", "a dict")
        );
    }

    let mut pairs = Vec::new();
    for (tensor, port) in unnamed.into_iter().zip(open_ports) {
        pairs.push(format!(
            "{} as '{}'",
            tensor.origin,
            port.name.escape_debug()
        ));
        inputs.push(Input {
            name: port.name.clone(),
            value: tensor.value,
        });
    }
    if ports.len() == 1 {
        return Ok(None);
    }
    Ok(Some(format!("took {}", pairs.join(", "))))
}

/// Names the tensors of an archive that `np.savez(file, *outputs)` wrote after the model's outputs, in order.
///
/// There must be one for each output. Any other number would need a guess.
pub(crate) fn name_outputs(saved: &mut [(String, HostTensor)], outputs: &[Port]) -> Result<()> {
    let position =
        |key: &str| position_in_key(key).filter(|_| outputs.iter().all(|port| port.name != key));
    let mut positions: Vec<_> = saved.iter().filter_map(|(key, _)| position(key)).collect();
    if positions.is_empty() {
        return Ok(());
    }
    positions.sort_unstable();
    if !positions.iter().copied().eq(0..outputs.len()) {
        bail!(
            "cannot tell which output each unnamed array is, as the archive has {} and the model gives {}; \
             name each, as in np.savez(file, NAME=array)",
            positions.len(),
            outputs.len()
        );
    }
    for (key, _) in saved {
        if let Some(position) = position(key) {
            key.clone_from(&outputs[position].name);
        }
    }
    Ok(())
}

/// Describes the ports that still need a value. `are_all` tells that no input was given by name.
fn describe(ports: &[&Port], are_all: bool) -> String {
    let more = if are_all { "" } else { " more" };
    let described: Vec<_> = ports
        .iter()
        .map(|port| format!("'{}' {port}", port.name.escape_debug()))
        .collect();
    match ports.len() {
        0 => format!("no{more} inputs"),
        1 => format!("1{more} input, {}", described[0]),
        count => format!("{count}{more} inputs, {}", described.join(", ")),
    }
}
