//! Compares Kernscope with ONNX Runtime on real models, and holds that `kernscope check` finds nothing in them.
//! It takes gigabytes, so CI leaves it out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, command, root};
use crate::python::Python;
use crate::{package, stamp};

/// The example that needs a model of the zoo, and is therefore run from here.
pub(crate) const EXAMPLE: &str = "generate";
const EXAMPLE_MODEL: &str = "smollm2_f32";

const SCRIPT: &str = "tools/prepare_zoo.py";

/// The filter that selects only the Python package's tests.
const PACKAGE_FILTER: &str = "python";

/// The filter that selects only the sweep.
const SWEEP_FILTER: &str = "sweep";
const SWEEP_SCRIPT: &str = "tools/sweep.py";
/// The sweep makes dozens of files of each model. So it takes those with this in their names: MiniLM in `f32`, and
/// the small form of each other architecture.
const SWEPT_MODELS: [&str; 2] = ["_mini", "minilm_f32"];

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
    let built = Executables::build_runner(&["--example", EXAMPLE, "--bin", "kernscope"])?;
    let mut runner = built.runner(&folder)?;
    // One model at a time, since each takes all cores and much memory.
    options.select(runner.args(["--jobs", "1", "--verbose", "--no-table"]));
    runner.run()?;

    let filter = options.filter.as_deref().unwrap_or_default();
    for device in devices {
        for case in cases(&folder, filter)? {
            check_is_healthy(built.binary()?, &case, device)?;
        }
        if EXAMPLE_MODEL.contains(filter) {
            check_greedy_text(built.example(EXAMPLE)?, &folder.join(EXAMPLE_MODEL), device)?;
        }
    }
    Ok(())
}

/// Runs every file that ONNX Runtime's optimisers, quantisers and converter make of the models.
fn run_sweep(options: &Options) -> Result<()> {
    // MiniLM has no seeded form.
    let patterns = if options.seeded {
        &SWEPT_MODELS[..1]
    } else {
        &SWEPT_MODELS
    };
    let mut models = Vec::new();
    for pattern in patterns {
        let zoo = prepare(options, Some(pattern))?;
        models.extend(cases(&zoo, pattern)?);
    }
    let folder = zoo_folder(options).join("sweep");
    let sources = scripts(SWEEP_SCRIPT, "tools/sweeping")?;
    stamp::refresh(&folder, &sources, || Ok(()))?;
    let python = Python::ensure_for_zoo()?;
    python
        .script(SWEEP_SCRIPT)
        .arg(&folder)
        .args(models)
        .run()?;

    let built = Executables::build_runner(&[])?;
    let mut runner = built.runner(&folder)?;
    runner.args(
        options
            .device
            .iter()
            .flat_map(|device| ["--device", device]),
    );
    runner.args(["--verbose", "--no-table", "--expected"]);
    runner.arg(folder.join("expected_failures.txt")).run()
}

/// The folders of the models whose names contain `filter`, in order.
fn cases(folder: &Path, filter: &str) -> Result<Vec<PathBuf>> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_model = entry.path().join("model.onnx").is_file();
        if is_model && entry.file_name().to_string_lossy().contains(filter) {
            cases.push(entry.path());
        }
    }
    cases.sort();
    Ok(cases)
}

/// Runs `kernscope check` on a model's first set of inputs. A finding is a failure.
fn check_is_healthy(binary: &Path, case: &Path, device: &str) -> Result<()> {
    println!("{device}: checking {}", case.display());
    let flags = match device {
        "portable" => vec!["--device", "gpu", "--portable"],
        _ => vec!["--device", device],
    };
    command(binary).arg("check").arg(case).args(flags).run()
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

/// Holds that the example generates the text that ONNX Runtime did.
fn check_greedy_text(example: &Path, case: &Path, device: &str) -> Result<()> {
    let printed = command(example).arg(case).arg(device).read()?;
    let expected = fs::read_to_string(case.join("greedy.txt"))?;
    ensure!(
        printed == expected,
        "on {device}, `{EXAMPLE}` gave\n{printed}but ONNX Runtime gave\n{expected}"
    );
    println!("{device}: `{EXAMPLE}` gave the same tokens as ONNX Runtime:\n{printed}");
    Ok(())
}
