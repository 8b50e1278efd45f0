//! Compares Kernscope with ONNX Runtime on real models, and holds that `kernscope check` finds nothing in them.
//! Language models must give the greedy text of transformers. It takes gigabytes, so CI leaves it out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, command, root};
use crate::python::Python;
use crate::{greedy_texts, package, stamp};

const SCRIPT: &str = "tools/prepare_zoo.py";

/// The filter that selects only the Python package's tests.
const PACKAGE_FILTER: &str = "python";

/// The filter that selects only the sweep.
const SWEEP_FILTER: &str = "sweep";
const SWEEP_SCRIPT: &str = "tools/sweep.py";
/// The sweep makes dozens of files of each model. So within the whole zoo it takes only the models with this in their
/// names: MiniLM in `f32`, and the small form of each other architecture.
const SMALL_MODELS: [&str; 2] = ["_mini", "minilm_f32"];
/// The sweep leaves out the models whose names end with this, which are quantised already or a part of another.
const DERIVED_MODELS: [&str; 3] = ["_int8", "_q4", "_vocoder"];

pub(crate) fn run(options: &Options) -> Result<()> {
    let devices = match options.device.as_deref() {
        Some(device) => vec![device],
        None => vec!["cpu", "gpu"],
    };
    let filter = options.filter.as_deref();
    if !matches!(filter, Some(PACKAGE_FILTER | SWEEP_FILTER)) {
        run_models(options, &devices)?;
    }
    if matches!(filter, None | Some(SWEEP_FILTER)) {
        run_sweep(options)?;
    }
    // Those tests download models, which `--seeded` is there to avoid, and cannot name a portable device.
    let can_test_package = !options.seeded && devices != ["portable"];
    if filter == Some(PACKAGE_FILTER) || (filter.is_none() && can_test_package) {
        package::test_with_zoo(&devices)?;
    }
    Ok(())
}

fn run_models(options: &Options, devices: &[&str]) -> Result<()> {
    let folder = prepare(options, options.filter.as_deref())?;
    let built =
        Executables::build_runner(&["--example", greedy_texts::EXAMPLE, "--bin", "kernscope"])?;
    let filter = options.filter.as_deref().unwrap_or_default();
    let models = cases(&folder, filter, "model.onnx")?;
    let mut language_models = cases(&folder, filter, greedy_texts::ANSWERS)?;
    if !options.seeded {
        let exports = greedy_texts::prepare(filter)?;
        language_models.extend(cases(&exports, filter, greedy_texts::ANSWERS)?);
    }
    ensure!(
        !models.is_empty() || !language_models.is_empty(),
        "no model's name contains '{filter}'"
    );

    if !models.is_empty() {
        let mut runner = built.runner(&folder)?;
        // One model at a time, since each takes all cores and much memory.
        options.select(runner.args(["--jobs", "1", "--verbose", "--no-table"]));
        runner.run()?;
    }
    for &device in devices {
        let flags = match device {
            "portable" => vec!["--device", "gpu", "--portable"],
            _ => vec!["--device", device],
        };
        for model in &models {
            // It runs on the first set of inputs, and a finding is a failure.
            println!("{device}: checking {}", model.display());
            command(built.binary()?)
                .arg("check")
                .arg(model)
                .args(&flags)
                .run()?;
        }
        for export in &language_models {
            greedy_texts::check(&built, export, &flags)?;
        }
    }
    Ok(())
}

/// Runs every file that ONNX Runtime's optimisers, quantisers and converter make of the models.
fn run_sweep(options: &Options) -> Result<()> {
    let patterns: &[&str] = if options.filter.is_some() {
        &[""]
    } else {
        &SMALL_MODELS
    };
    let mut models = Vec::new();
    for pattern in patterns {
        let zoo = prepare(options, Some(pattern))?;
        models.extend(cases(&zoo, pattern, "model.onnx")?);
    }
    models.retain(|model| {
        let name = model.to_string_lossy();
        !DERIVED_MODELS.iter().any(|suffix| name.ends_with(suffix))
    });

    let built = Executables::build_runner(&[])?;
    let mut sweep = Python::ensure_for_zoo()?.script(SWEEP_SCRIPT);
    sweep
        .arg(built.runner_path()?)
        .arg(zoo_folder(options).join("sweep"))
        .args(models);
    if let Some(device) = &options.device {
        sweep.args(["--device", device]);
    }
    sweep.run()
}

/// The folders that have this file and whose names contain `filter`, in order.
fn cases(folder: &Path, filter: &str, file: &str) -> Result<Vec<PathBuf>> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let has_file = entry.path().join(file).is_file();
        if has_file && entry.file_name().to_string_lossy().contains(filter) {
            cases.push(entry.path());
        }
    }
    cases.sort();
    Ok(cases)
}

fn zoo_folder(options: &Options) -> PathBuf {
    root().join(if options.seeded {
        "target/zoo-seeded"
    } else {
        "target/zoo"
    })
}

/// A script, and the files of the package that it imports.
fn scripts(script: &str, package: &str) -> Result<Vec<PathBuf>> {
    let mut sources = vec![root().join(script)];
    for entry in fs::read_dir(root().join(package))? {
        let path = entry?.path();
        if path.is_file() {
            sources.push(path);
        }
    }
    sources.sort();
    Ok(sources)
}

/// Makes the zoo's folder. The script adds the models that the folder lacks. A change to the scripts starts the folder afresh.
fn prepare(options: &Options, filter: Option<&str>) -> Result<PathBuf> {
    let python = Python::ensure_for_zoo()?;
    let folder = zoo_folder(options);
    stamp::refresh(&folder, &scripts(SCRIPT, "tools/zoo")?, || Ok(()))?;
    python
        .script(SCRIPT)
        .arg(&folder)
        .args(filter)
        .args(options.seeded.then_some("--seeded"))
        .run()?;
    Ok(folder)
}
