//! The `kernscope` command. `docs/command.md` is its manual.

mod archive;
mod arguments;
mod commands;
mod console;
mod device;
mod examples;
mod hub;
mod inputs;
mod model_files;
mod output_file;
mod overwrite_guard;
mod temporary_file;
mod workload;

use std::process::ExitCode;

use arguments::Command;

/// A finding has a status of its own, so that a script can tell one from a failure.
const FINDING: u8 = 1;
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    match execute(arguments::parse()) {
        Ok(false) => ExitCode::SUCCESS,
        Ok(true) => ExitCode::from(FINDING),
        Err(error) => {
            console::error(&error);
            ExitCode::from(FAILURE)
        }
    }
}

/// Runs the command, and returns whether it has a finding.
fn execute(command: Command) -> anyhow::Result<bool> {
    overwrite_guard::check(&command)?;
    let mut has_finding = false;
    match command {
        Command::Devices => commands::devices()?,
        Command::Inspect { workload } => commands::inspect(&workload)?,
        Command::Run {
            workload,
            outputs,
            kept,
        } => commands::run(&workload, &kept, outputs.as_deref())?,
        Command::Bench {
            workload,
            seconds,
            outputs,
            json,
        } => commands::bench(&workload, seconds, outputs.as_deref(), json.as_deref())?,
        Command::Profile {
            workload,
            by,
            seconds,
            files,
        } => commands::profile(&workload, by, seconds, &files)?,
        Command::Diff {
            before,
            after,
            fail_above,
        } => has_finding = commands::diff(&before, &after, fail_above)?,
        Command::Check {
            arguments,
            quick,
            files,
        } => has_finding = commands::check(&arguments, quick, &files)?,
        Command::Compare {
            arguments,
            against,
            files,
        } => has_finding = commands::compare(&arguments, &against, &files)?,
        Command::Reduce {
            arguments,
            against,
            to,
        } => commands::reduce(&arguments, against.as_deref(), &to)?,
        Command::Completions { shell } => commands::completions(shell)?,
    }
    Ok(has_finding)
}
