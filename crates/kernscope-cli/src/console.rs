//! Results go to stdout, and all else to stderr. Unlike `println!`, nothing here panics on a closed stream.

use std::io::{self, IsTerminal, Write};
use std::{env, fmt::Display};

use anyhow::{Context, Result};

/// Prints a result. A reader that has seen enough and closed the pipe, as `head` does, is no failure.
pub(crate) fn print(result: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Prints a report or a diff, as wide as `COLUMNS` or else the terminal, and in colour unless `NO_COLOR` is set.
pub(crate) fn print_tables(tables: impl Display) -> Result<()> {
    let coloured =
        io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    // A format's width must fit 16 bits, and its alternate form, `#`, asks for colour.
    let columns = env::var("COLUMNS").unwrap_or_default().parse::<u16>().ok();
    match (columns.map(usize::from), coloured) {
        (Some(width), true) => print(format_args!("{tables:#width$}")),
        (Some(width), false) => print(format_args!("{tables:width$}")),
        (None, true) => print(format_args!("{tables:#}")),
        (None, false) => print(tables),
    }
}

/// Tells the user why a result may mislead.
pub(crate) fn warning(message: impl Display) {
    report("warning", message);
}

/// Tells the user of something that was decided for them.
pub(crate) fn notice(message: impl Display) {
    report("note", message);
}

/// Prints an error and its causes on one line.
pub(crate) fn error(error: &anyhow::Error) {
    report("error", format_args!("{error:#}"));
}

/// Escapes control characters, so that a name from a file cannot steer the terminal.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if letter.is_control() {
            escaped.extend(letter.escape_debug());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

fn report(label: &str, message: impl Display) {
    // If stderr is closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr().lock(), "{label}: {message}");
}
