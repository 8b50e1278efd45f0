//! Matches tensors that have no names, such as a lone `.npy` file, to a model's inputs.

use anyhow::{Result, bail};
use kernscope::Port;

use super::files::Unnamed;
use super::input::{Input, by_name};

/// Adds the unnamed tensors to `inputs`, as the values of the ports that have none yet, in the model's order.
///
/// There must be one for each such port, or for each that is required. Any other number would need a guess.
/// Returns a notice of the pairs, unless only one pair was possible.
pub(super) fn assign(
    unnamed: Vec<Unnamed>,
    ports: &[Port],
    inputs: &mut Vec<Input>,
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
             --input NAME=FILE or np.savez(file, NAME=array)",
            origins.join(" or "),
            describe(&open_ports, inputs.is_empty())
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
