//! The `kernscope` command as a program of its own.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    ExitCode::from(kernscope_cli::run(env::args_os().collect()))
}
