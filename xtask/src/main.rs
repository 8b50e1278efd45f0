//! The workspace's chores, run as `cargo xtask TASK`.

mod adapter;
mod apt;
mod bench;
mod browser;
mod cargo;
mod conda;
mod conformance;
mod differential;
mod examples;
mod fixtures;
mod greedy_texts;
mod install;
#[cfg(test)]
mod layers;
mod matrices;
#[cfg(test)]
mod modules;
mod mutation;
mod node;
mod options;
mod other_systems;
mod package;
mod process;
mod python;
mod runtimes;
mod stamp;
mod suite;
mod toolchain;
mod wasm;
mod web;
mod zoo;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::cargo::Executables;
use crate::node::NodeTools;
use crate::options::Options;
use crate::python::Python;

const USAGE: &str = "\
Usage: cargo xtask TASK

Tasks:
  test
      Run every check and test
  fixtures
      Make the models and the reference outputs that the tests read
  matrices
      Test the cooperative kernels on a software driver with 8×8 matrices
  systems
      Check that the command compiles for macOS and Windows; `test` checks only the libraries
  conformance [--device NAME] [--rewrite] [FILTER]
      Run ONNX's node cases and write docs/operators.md; --rewrite shrinks the list of expected failures
  differential [--device NAME] [--seed N] [--count N]
      Compare random graphs with ONNX Runtime
  browser [FILTER]
      Test the HTML pages and the trace in a headless Chromium
  python [FILTER]
      Test the Python package
  develop
      Put a debug build of the extension into python/kernscope/, so that the package can be imported from there
  wheel [--debug]
      Write the Python package's wheel to target/wheels/
  web [--serve]
      Write the browser's package and page to target/web/; --serve then opens the page on loopback
  web-test [--whole-suite] [FILTER]
      Build those, and test them in a headless Chromium; --whole-suite runs all of ONNX's node cases, not a sample
  runtimes [FILTER]
      Run repaired and reduced models in ONNX's reference evaluator and in ONNX Runtime
  screenshot PAGE.html PICTURE.png [--dark] [--through SECTION]
      Take a picture of a saved page
  mutation [--seed N] [--count N]
      Run damaged copies of the cases, none of which may panic or hang
  install
      Package each crate, and run MiniLM outside the checkout with the installed command, a new project, pip and npm
  zoo [--device NAME] [--seeded] [FILTER]
      Compare real models with ONNX Runtime; --seeded exports them with made-up weights.
      The filter `sweep` runs what ONNX Runtime's optimisers, quantisers and f16 converter make of them.
      The filter `python` tests the Python package with PyTorch and with programs written for ONNX Runtime
  bench [--only REGEX] [SECTION...]
      Time a release build beside its peers; without --only, it rewrites its tables in docs/performance.md

--device takes gpu, cpu, or portable for the GPU with WebGPU's default limits. Without it, a task runs on gpu and cpu.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map_or_else(
        || perform("help", &[]),
        |(task, words)| perform(task, words),
    ) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: &str, words: &[String]) -> Result<()> {
    let options = |allowed| Options::parse(words, allowed);
    match task {
        "test" => options(&[]).and_then(|_| suite::run()),
        "fixtures" => options(&[]).and_then(|_| fixtures::ensure(&Python::ensure()?)),
        "matrices" => options(&[]).and_then(|_| matrices::test()),
        "systems" => options(&[]).and_then(|_| other_systems::check_command()),
        "conformance" => {
            let options = options(&["--device", "--rewrite", "FILTER"])?;
            conformance::run(
                &Python::ensure()?,
                &Executables::build_runner(&[])?,
                &options,
            )
        }
        "differential" => {
            let options = options(&["--device", "--seed", "--count"])?;
            differential::run(
                &Python::ensure()?,
                &Executables::build_runner(&[])?,
                &options,
            )
        }
        "browser" => {
            let options = options(&["FILTER"])?;
            let python = Python::ensure()?;
            fixtures::ensure(&python)?;
            browser::test(&python, &Executables::build_for_browser()?, &options)
        }
        "python" => {
            let options = options(&["FILTER"])?;
            fixtures::ensure(&Python::ensure()?)?;
            package::test(
                &Python::ensure_for_package()?,
                &Executables::build_extension()?,
                &options,
            )
        }
        "develop" => options(&[]).and_then(|_| package::develop(&Executables::build_extension()?)),
        "wheel" => package::wheel(options(&["--debug"])?.debug).map(drop),
        "web" => {
            let options = options(&["--serve"])?;
            web::build(&NodeTools::ensure()?)?;
            if options.serve { web::serve() } else { Ok(()) }
        }
        "web-test" => {
            let options = options(&["--whole-suite", "FILTER"])?;
            let python = Python::ensure()?;
            fixtures::ensure(&python)?;
            web::build(&NodeTools::ensure()?)?;
            web::test(&python, &options)
        }
        "runtimes" => {
            let options = options(&["FILTER"])?;
            let built = Executables::build_command()?;
            runtimes::test(&Python::ensure()?, &built, &options)
        }
        "screenshot" => browser::screenshot(words),
        "mutation" => {
            let options = options(&["--seed", "--count"])?;
            mutation::run(&Python::ensure()?, &Executables::build_mutator()?, &options)
        }
        "install" => options(&[])
            .and_then(|_| fixtures::ensure(&Python::ensure()?))
            .and_then(|()| install::run()),
        "zoo" => zoo::run(&options(&["--device", "--seeded", "FILTER"])?),
        "bench" => bench::run(words),
        "help" | "-h" | "--help" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("there is no task '{task}'\n\n{USAGE}"),
    }
}
