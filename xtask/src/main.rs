//! The workspace's chores, run as `cargo xtask TASK`.

mod adapter;
mod apt;
mod cargo;
mod examples;
mod fixtures;
#[cfg(test)]
mod layers;
mod process;
mod python;
mod stamp;
mod suite;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::python::Python;

const USAGE: &str = "\
Usage: cargo xtask TASK

Tasks:
  test      Run every check and test, cheapest first
  fixtures  Make the model and the reference outputs that the tests read";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match perform(&arguments.join(" ")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: &str) -> Result<()> {
    match task {
        "test" => suite::run()?,
        "fixtures" => fixtures::ensure(&Python::ensure()?)?,
        "" | "help" | "-h" | "--help" => println!("{USAGE}"),
        _ => bail!("there is no task '{task}'\n\n{USAGE}"),
    }
    Ok(())
}
