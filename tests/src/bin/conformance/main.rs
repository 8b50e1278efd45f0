//! Runs folders in the layout of ONNX's tests through the facade, and says which of them pass.
//!
//! It needs nothing but its cases, so it can be copied to a machine with a GPU. `cargo xtask` gives it ONNX's
//! own suite, the field cases, the random graphs and the zoo.

mod arguments;
mod case;
mod expected;
mod grading;
mod operators;
mod outcome;
mod report;

mod workers;

use std::{fs, process::ExitCode};

use arguments::{Arguments, DeviceName};
use case::Case;
use expected::Expected;
use outcome::Grade;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    match Arguments::parse(std::env::args().skip(1)).and_then(|arguments| run(&arguments)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Says whether every case did what was expected of it.
fn run(arguments: &Arguments) -> Result<bool> {
    let mut cases = Case::find_all(&arguments.cases)?;
    let mut expected = arguments
        .expected
        .as_deref()
        .map(Expected::read)
        .transpose()?;
    if let Some(expected) = &expected {
        expected.check_names(&cases)?;
        for case in &mut cases {
            case.is_disputed = expected.grade(&case.name, DeviceName::Gpu) == Grade::Disputed;
        }
    }
    if let Some(filter) = &arguments.filter {
        cases.retain(|case| case.matches(filter));
    }
    if cases.is_empty() {
        return Err(format!("{}: there is no case to run", arguments.cases.display()).into());
    }

    let mut runs = Vec::new();
    for &backend in &arguments.devices {
        runs.push((backend, workers::run_all(&cases, backend, arguments)?));
    }
    if arguments.rewrite
        && let Some(expected) = &mut expected
    {
        expected.rewrite(&cases, &runs)?;
    }
    let surprises = report::surprises(&cases, &runs, expected.as_ref());
    if !arguments.no_table {
        println!("{}", report::table(&cases, &runs));
    }
    for surprise in &surprises {
        println!("{surprise}");
    }
    println!("{}", report::totals(&runs));

    // The document is made from the list, so it is true only if the run agrees with the list.
    if surprises.is_empty()
        && let Some(path) = &arguments.document
        && let Some(expected) = &expected
    {
        let written = fs::write(path, report::document(&cases, expected));
        written.map_err(|error| format!("{}: {error}", path.display()))?;
    }
    Ok(surprises.is_empty())
}
