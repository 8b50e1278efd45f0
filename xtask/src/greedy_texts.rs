//! The part of the zoo which holds that a language model's greedy text is that of transformers or ONNX Runtime.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{Executables, items};
use crate::process::{Run, command, root};
use crate::python::Python;
use crate::{package, stamp};

/// The example that needs a model of the zoo, and is therefore run from here.
pub(crate) const EXAMPLE: &str = "generate";
/// The file beside a model that lists its prompts, each with its limit and its text.
pub(crate) const ANSWERS: &str = "greedy.json";

const SCRIPT: &str = "tools/greedy_texts.py";

/// Exports with optimum the models whose names contain `filter`, and returns the folder that has them.
pub(crate) fn prepare(filter: &str) -> Result<PathBuf> {
    let python = Python::ensure_for_zoo()?;
    let clients = package::ensure_clients(&python)?;
    let folder = root().join("target/zoo-texts");
    stamp::refresh(&folder, &[root().join(SCRIPT)], || Ok(()))?;
    let mut script = python.script(SCRIPT);
    script.env("PYTHONPATH", clients);
    script.arg(&folder).arg(filter).run()?;
    Ok(folder)
}

/// Generates each of a model's answers: from text with the command, and from features with the example.
pub(crate) fn check(built: &Executables, export: &Path, device_flags: &[&str]) -> Result<()> {
    let answers: Value = serde_json::from_slice(&fs::read(export.join(ANSWERS))?)?;
    for answer in items(&answers) {
        let limit = answer["max_tokens"].to_string();
        let printed = if let Some(prompt) = answer["prompt"].as_str() {
            let mut generate = command(built.binary()?);
            generate.arg("generate").arg(export).arg(prompt);
            generate.args(["--greedy", "--max-tokens", &limit]);
            generate.args(device_flags).read()?
        } else {
            let mut example = command(built.example(EXAMPLE)?);
            let device = if device_flags.contains(&"cpu") {
                "cpu"
            } else {
                "gpu"
            };
            example.arg(export).arg(device);
            example.arg(export.join("features.npy")).arg(limit).read()?
        };
        let expected = answer["text"].as_str().context("an answer has no text")?;
        let place = format!("{} with {}", export.display(), device_flags.join(" "));
        ensure!(
            printed == expected,
            "{place} gave {printed:?}, and not {expected:?}"
        );
        println!("{place} gave the right text: {printed:?}");
    }
    Ok(())
}
