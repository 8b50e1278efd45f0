//! Times a release build beside its peers, and rewrites the tables of the page on performance.

use anyhow::{Context, Result};

use crate::cargo::Executables;
use crate::node::NodeTools;
use crate::process::{Run, root};
use crate::python::Python;
use crate::{browser, fixtures, package, stamp, web};

/// The files that the benchmark's models are made from. When one changes, the models are made again.
const MODEL_SOURCES: [&str; 12] = [
    "tools/benchmarking/architectures.py",
    "tools/benchmarking/concatenating_model.py",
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

const ONNXRUNTIME_WEB: &str = "onnxruntime-web@1.31.1";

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

    if names_no_section(words) || words.iter().any(|word| word == "browser") {
        prepare_browser()?;
    }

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

/// Then all sections are measured.
fn names_no_section(words: &[String]) -> bool {
    match words {
        [] => true,
        [option] => option.starts_with("--only="),
        [option, _regex] => option == "--only",
        _ => false,
    }
}

/// Puts the package and its peer where the script looks for them.
fn prepare_browser() -> Result<()> {
    browser::ensure_chromium()?;
    let node = NodeTools::ensure()?;
    web::build(&node)?;
    node.install_apart(ONNXRUNTIME_WEB, &root().join("target/bench-web"))
}
