//! The `kernscope` command. `docs/command.md` is its manual.

mod arguments;
mod commands;
mod console;
mod device;
mod examples;
mod hub;
mod inputs;
mod output_file;
mod source;
mod workload;

use std::process::ExitCode;

use arguments::Command;

/// A finding has a status of its own, so that a script can tell one from a failure.
const FINDING: u8 = 1;
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    let result = match arguments::parse() {
        Command::Completions { shell } => commands::completions(shell),
        Command::Devices => commands::devices(),
        Command::Inspect { workload } => commands::inspect(&workload),
        Command::Run { workload, outputs } => commands::run(&workload, outputs.as_deref()),
        Command::Bench { workload, seconds, outputs, json } => {
            commands::bench(&workload, seconds, outputs.as_deref(), json.as_deref())
        }
        Command::Profile { workload, by, seconds, files } => {
            commands::profile(&workload, by, seconds, &files)
        }
        Command::Diff { before, after, fail_above } => match commands::diff(&before, &after, fail_above) {
            Ok(true) => return ExitCode::from(FINDING),
            other => other.map(drop),
        },
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(&error);
            ExitCode::from(FAILURE)
        }
    }
}
