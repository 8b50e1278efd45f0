//! Times a release build beside its peers, and rewrites the tables of the page on performance.

use anyhow::{Context, Result};

use crate::cargo::Executables;
use crate::process::{Run, root};
use crate::python::Python;
use crate::{fixtures, package, stamp};

/// The files that the benchmark's models are made from. When one changes, the models are made again.
const MODEL_SOURCES: [&str; 11] = [
    "tools/benchmarking/architectures.py",
    "tools/benchmarking/image_decoder.py",
    "tools/benchmarking/language_model.py",
    "tools/benchmarking/language_weights.py",
    "tools/benchmarking/llama_cpp.py",
    "tools/benchmarking/quantised.py",
    "tools/benchmarking/recurrent.py",
    "tools/benchmarking/single_nodes.py",
    "tools/benchmarking/untuned.py",
    "tools/benchmarking/workloads.py",
    "tools/benchmarking/requirements.txt",
];

/// `words` go to the script, which knows the sections.
pub(crate) fn run(words: &[String]) -> Result<()> {
    // The pages need neither MiniLM nor the peers, which take gigabytes.
    let python = if words == ["pages"] {
        Python::ensure()?
    } else {
        fixtures::ensure(&Python::ensure()?)?;
        let python = Python::ensure_for_bench()?;
        package::install_release(&python)?;
        python
    };
    let built = Executables::build_release()?;
    let binaries = built.binary()?.parent();
    let binaries = binaries.context("the command lies in no folder")?;
    let models = root().join("target/bench-models");
    let sources = MODEL_SOURCES.map(|file| root().join(file));
    stamp::refresh(&models, &sources, || Ok(()))?;

    let mut script = python.script("tools/benchmark.py");
    script.args(["--minilm", "target/fixtures/minilm/model.onnx"]);
    script.arg("--models").arg(models);
    script.arg("--binaries").arg(binaries);
    // A table of only some models must not replace a whole one.
    let has_every_row = !words.iter().any(|word| word.starts_with("--only"));
    if has_every_row {
        script.args(["--write", "docs/performance.md"]);
    }
    script.args(words).run()
}
