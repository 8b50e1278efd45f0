//! Results go to stdout, and all else to stderr. Unlike `println!`, nothing here panics on a closed stream.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

/// Prints a result. A reader that has seen enough and closed the pipe, as `head` does, is no failure.
pub(crate) fn print(result: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Tells the user of something that was decided for them.
pub(crate) fn notice(message: impl Display) {
    report("note", message);
}

/// Prints an error and its causes on one line.
pub(crate) fn error(error: &anyhow::Error) {
    report("error", format_args!("{error:#}"));
}

fn report(label: &str, message: impl Display) {
    // If stderr is closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr().lock(), "{label}: {message}");
}
