//! The `kernscope` command. `docs/command.md` is its manual.

mod arguments;
mod commands;
mod console;
mod device;
mod hub;
mod inputs;
mod output_file;
mod source;
mod workload;

use std::process::ExitCode;

use arguments::Command;
use clap::Parser;

/// Status 1 is kept for a finding about the model, so that a script can tell one from a failure.
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Devices => commands::devices(),
        Command::Inspect { workload } => commands::inspect(&workload),
        Command::Run { workload, outputs } => commands::run(&workload, outputs.as_deref()),
        Command::Bench { workload, seconds, outputs, json } => {
            commands::bench(&workload, seconds, outputs.as_deref(), json.as_deref())
        }
        Command::Profile { workload, files } => commands::profile(&workload, &files),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(&error);
            ExitCode::from(FAILURE)
        }
    }
}
