//! Writes settings as the command's flags, in a form that can be pasted into a shell.

use kernscope_tensor::Scalar;

pub(super) fn dim(name: &str, size: usize) -> String {
    format!("--dim {}={size}", quote(name))
}

pub(super) fn shape(input: &str, sizes: &[usize]) -> String {
    let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
    format!("--shape {}={}", quote(input), sizes.join("x"))
}

pub(super) fn value(input: &str, values: &[Scalar]) -> String {
    let values: Vec<_> = values.iter().map(Scalar::to_string).collect();
    format!("--value {}={}", quote(input), values.join(","))
}

/// A name comes from the model's file, so it must neither run in a shell nor steer a terminal.
fn quote(name: &str) -> String {
    let mut printable = String::new();
    for character in name.chars() {
        if character.is_control() {
            printable.extend(character.escape_debug());
        } else {
            printable.push(character);
        }
    }
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(&printable).unwrap_or_default().into_owned()
}
