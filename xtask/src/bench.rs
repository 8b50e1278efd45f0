//! Times a release build beside its peers, and rewrites the tables of the page on performance.

use anyhow::{Context, Result};

use crate::cargo::Executables;
use crate::fixtures;
use crate::process::{Run, root};
use crate::python::Python;
use crate::stamp;

/// `words` go to the script, which knows the sections. Only a whole run rewrites the page, since the page names one
/// machine for all of its tables.
pub(crate) fn run(words: &[String]) -> Result<()> {
    fixtures::ensure(&Python::ensure()?)?;
    let python = Python::ensure_for_bench()?;
    let built = Executables::build_release()?;
    let models = root().join("target/bench-models");
    let makers = [
        "architectures.py",
        "language_model.py",
        "untuned.py",
        "workloads.py",
        "requirements.txt",
    ];
    stamp::refresh(
        &models,
        &makers.map(|file| root().join("tools/benchmarking").join(file)),
        || Ok(()),
    )?;
    let page: &[&str] = if words.is_empty() {
        &["--write", "docs/performance.md"]
    } else {
        &[]
    };
    python
        .script("tools/benchmark.py")
        .args(page)
        .args(["--minilm", "target/fixtures/minilm/model.onnx", "--models"])
        .arg(models)
        .arg("--binaries")
        .arg(
            built
                .binary()?
                .parent()
                .context("the command lies in no folder")?,
        )
        .args(words)
        .run()
}
