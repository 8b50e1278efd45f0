//! Runs the files that the command writes in ONNX's reference evaluator and in ONNX Runtime.

use anyhow::Result;

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::Run;
use crate::python::Python;

pub(crate) fn test(python: &Python, built: &Executables, options: &Options) -> Result<()> {
    let mut pytest = python.module("pytest");
    pytest
        .arg("tests/runtimes")
        .env("KERNSCOPE", built.binary()?);
    if let Some(filter) = &options.filter {
        pytest.args(["-k", filter]);
    }
    pytest.run()
}
