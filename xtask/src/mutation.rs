//! Runs seeded mutants of all the cases in ONNX's layout.

use anyhow::Result;

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::Run;
use crate::python::Python;
use crate::{conformance, fixtures};

/// The batch of `cargo xtask test`.
const DEFAULT_COUNT: u64 = 5000;

pub(crate) fn run(python: &Python, built: &Executables, options: &Options) -> Result<()> {
    fixtures::ensure(python)?;
    let batch = [
        options.seed.unwrap_or(0),
        options.count.unwrap_or(DEFAULT_COUNT),
    ];
    let mut mutator = built.mutator()?;
    mutator
        .arg("target/mutation")
        .args(batch.map(|number| number.to_string()));
    mutator
        .arg(conformance::suite(python)?)
        .args(conformance::OWN_CASES)
        .run()
}
