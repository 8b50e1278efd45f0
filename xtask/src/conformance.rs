//! Runs ONNX's own node cases, and the project's cases in the same layout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, root};
use crate::python::Python;
use crate::stamp;

const PIN: &str = "tools/onnx_suite.txt";
/// Selects the one wheel whose hash is pinned, whatever this machine is.
const WHEEL_TAGS: [&str; 4] = [
    "--platform",
    "manylinux_2_28_x86_64",
    "--python-version",
    "3.11",
];
const EXPECTED_FAILURES: &str = "tests/cases/expected_failures.txt";
const DOCUMENT: &str = "docs/operators.md";

/// The project's own cases, all of which must pass on every device.
pub(crate) const OWN_CASES: [&str; 4] = [
    // Small models rebuilt from reports of faults in other runtimes.
    "tests/cases/field",
    // Small models whose results are easy to get wrong without any error.
    "tests/cases/results",
    // A case for each kind of operator or form that ONNX Runtime runs and ONNX's suite lacks.
    "tests/cases/operators",
    // The operators and settings that ONNX's suite leaves out.
    "target/fixtures/contrib",
];

pub(crate) fn run(python: &Python, built: &Executables, options: &Options) -> Result<()> {
    let mut runner = built.runner(suite(python)?)?;
    runner.args(["--expected", EXPECTED_FAILURES, "--document", DOCUMENT]);
    if options.rewrite {
        runner.arg("--rewrite");
    }
    options.select(&mut runner);
    runner.run()
}

pub(crate) fn run_own_cases(built: &Executables) -> Result<()> {
    let devices = ["--device", "cpu", "--device", "gpu", "--device", "portable"];
    for folder in OWN_CASES {
        built
            .runner(folder)?
            .args(devices)
            .arg("--no-table")
            .run()?;
    }
    Ok(())
}

/// The folder of ONNX's node cases, which is downloaded if need be.
pub(crate) fn suite(python: &Python) -> Result<PathBuf> {
    let folder = root().join("target/fixtures/onnx-suite");
    stamp::refresh(&folder, &[root().join(PIN)], || fetch(python, &folder))?;
    Ok(folder.join("onnx/backend/test/data/node"))
}

fn fetch(python: &Python, folder: &Path) -> Result<()> {
    let download = [
        "download",
        "--quiet",
        "--no-deps",
        "--require-hashes",
        "--requirement",
        PIN,
    ];
    python
        .module("pip")
        .args(download)
        .args(WHEEL_TAGS)
        .arg("--dest")
        .arg(folder)
        .run()?;
    let wheel = fs::read_dir(folder)?
        .next()
        .context("pip downloaded nothing")??
        .path();
    python
        .module("zipfile")
        .arg("--extract")
        .arg(wheel)
        .arg(folder)
        .run()
}
