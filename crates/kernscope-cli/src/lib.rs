//! The `kernscope` command. `docs/command.md` is its manual.
//!
//! It is a library too, so that the Python package can install it.

mod archive;
mod arguments;
mod commands;
mod console;
mod examples;
mod options;
mod overwrite_guard;
mod prompting;
mod signals;

use std::ffi::OsString;

use arguments::Command;
use kernscope_workload::temporary_file;

const SUCCESS: u8 = 0;
/// A finding has a status of its own, so that a script can tell one from a failure.
const FINDING: u8 = 1;
const FAILURE: u8 = 2;

/// Runs the command on the words of a command line, of which the first is the program, and returns its exit status.
///
/// It acts as the whole process: it may handle signals, and it exits after printing the help.
pub fn run(words: Vec<OsString>) -> u8 {
    temporary_file::guard_with(signals::handle);
    match execute(arguments::parse(words)) {
        Ok(false) => SUCCESS,
        Ok(true) => FINDING,
        Err(error) => {
            console::error(&error);
            FAILURE
        }
    }
}

/// Runs the command, and returns whether it has a finding.
fn execute(command: Command) -> anyhow::Result<bool> {
    overwrite_guard::check(&command)?;
    let mut has_finding = false;
    match command {
        Command::Devices { test: false, .. } => commands::devices()?,
        Command::Devices {
            test: true,
            choice,
            portable,
            disabled,
        } => has_finding = commands::test_device(choice, portable, disabled)?,
        Command::Inspect { workload } => commands::inspect(&workload)?,
        Command::Run {
            workload,
            outputs,
            kept,
        } => commands::run(&workload, &kept, outputs.as_deref())?,
        Command::Generate { arguments } => commands::generate(&arguments)?,
        Command::Bench {
            workload,
            seconds,
            outputs,
            json,
            prompt,
        } => commands::bench(
            &workload,
            &prompt,
            seconds,
            outputs.as_deref(),
            json.as_deref(),
        )?,
        Command::Profile {
            workload,
            by,
            what_if,
            seconds,
            files,
            prompt,
        } => commands::profile(&workload, &prompt, by, what_if, seconds, &files)?,
        Command::Diff {
            before,
            after,
            fail_above,
            html,
        } => has_finding = commands::diff(&before, &after, fail_above, html.as_deref())?,
        Command::Check {
            arguments,
            quick,
            files,
            prompt,
        } => has_finding = commands::check(&arguments, &prompt, quick, &files)?,
        Command::Compare {
            arguments,
            against,
            files,
            prompt,
        } => has_finding = commands::compare(&arguments, &prompt, &against, &files)?,
        Command::Reduce {
            arguments,
            against,
            to,
        } => commands::reduce(&arguments, against.as_deref(), &to)?,
        Command::Repair {
            workload,
            to,
            tolerance,
        } => commands::repair(&workload, &to, tolerance)?,
        Command::Completions { shell } => commands::completions(shell)?,
    }
    Ok(has_finding)
}
