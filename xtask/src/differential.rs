//! Compares Kernscope with ONNX Runtime on seeded random graphs.

use std::fs;

use anyhow::{Context, Result};

use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, root};
use crate::python::Python;

/// The batch of `cargo xtask test`.
const DEFAULT_COUNT: u64 = 200;

/// A batch's folder is removed if all of its graphs pass, and kept otherwise.
pub(crate) fn run(python: &Python, built: &Executables, options: &Options) -> Result<()> {
    let seed = options.seed.unwrap_or(0);
    let count = options.count.unwrap_or(DEFAULT_COUNT);
    let folder = root().join(format!("target/differential/{count}_from_{seed}"));
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let batch = [format!("--seed={seed}"), format!("--count={count}")];
    python
        .script("tools/differential.py")
        .arg(&folder)
        .args(batch)
        .run()?;

    let mut runner = built.runner(&folder)?;
    options.select(runner.arg("--no-table"));
    runner
        .run()
        .with_context(|| format!("the graphs are kept in {}", folder.display()))?;
    Ok(fs::remove_dir_all(folder)?)
}
