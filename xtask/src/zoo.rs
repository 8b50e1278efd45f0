//! Compares Kernscope with ONNX Runtime on real models. It takes gigabytes, so CI leaves it out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, command, root};
use crate::python::Python;
use crate::stamp;

/// The example that needs a model of the zoo, and is therefore run from here.
pub(crate) const EXAMPLE: &str = "generate";
const EXAMPLE_MODEL: &str = "smollm2_f32";

const SCRIPT: &str = "tools/prepare_zoo.py";

pub(crate) fn run(options: &Options) -> Result<()> {
    let folder = prepare(options)?;
    let built = Executables::build_runner(&["--example", EXAMPLE])?;
    let mut runner = built.runner(&folder)?;
    // One model at a time, since each takes all cores and much memory.
    options.select(runner.args(["--jobs", "1", "--verbose", "--no-table"]));
    runner.run()?;

    if EXAMPLE_MODEL.contains(options.filter.as_deref().unwrap_or_default()) {
        for device in options
            .device
            .as_deref()
            .map_or(vec!["cpu", "gpu"], |device| vec![device])
        {
            check_greedy_text(built.example(EXAMPLE)?, &folder.join(EXAMPLE_MODEL), device)?;
        }
    }
    Ok(())
}

/// The script adds the models that the folder lacks. A change to the scripts starts the folder afresh.
fn prepare(options: &Options) -> Result<PathBuf> {
    let python = Python::ensure_for_zoo()?;
    let folder = root().join(if options.seeded {
        "target/zoo-seeded"
    } else {
        "target/zoo"
    });
    let mut sources = vec![root().join(SCRIPT)];
    for entry in fs::read_dir(root().join("tools/zoo"))? {
        sources.extend(Some(entry?.path()).filter(|path| path.is_file()));
    }
    sources.sort();
    stamp::refresh(&folder, &sources, || Ok(()))?;
    python
        .script(SCRIPT)
        .arg(&folder)
        .args(&options.filter)
        .args(options.seeded.then_some("--seeded"))
        .run()?;
    Ok(folder)
}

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
