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
    match execute(arguments::parse()) {
        Ok(has_finding) => ExitCode::from(if has_finding { FINDING } else { 0 }),
        Err(error) => {
            console::error(&error);
            ExitCode::from(FAILURE)
        }
    }
}

/// Tells whether the command has a finding.
fn execute(command: Command) -> anyhow::Result<bool> {
    match command {
        Command::Completions { shell } => commands::completions(shell),
        Command::Devices => commands::devices(),
        Command::Inspect { workload } => commands::inspect(&workload),
        Command::Run {
            workload,
            outputs,
            kept,
        } => commands::run(&workload, &kept, outputs.as_deref()),
        Command::Bench {
            workload,
            seconds,
            outputs,
            json,
        } => commands::bench(&workload, seconds, outputs.as_deref(), json.as_deref()),
        Command::Profile {
            workload,
            by,
            seconds,
            files,
        } => commands::profile(&workload, by, seconds, &files),
        Command::Reduce {
            arguments,
            against,
            to,
        } => commands::reduce(&arguments, against.as_deref(), &to),
        Command::Diff {
            before,
            after,
            fail_above,
        } => return commands::diff(&before, &after, fail_above),
        Command::Check {
            arguments,
            quick,
            files,
        } => return commands::check(&arguments, quick, &files),
        Command::Compare {
            arguments,
            against,
            files,
        } => {
            return commands::compare(&arguments, &against, &files);
        }
    }?;
    Ok(false)
}
