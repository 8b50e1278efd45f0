//! Runs the workspace's examples, since one that only compiles can still be broken.

use anyhow::Result;

use crate::cargo::{self, Executables, items, name};
use crate::greedy_texts;
use crate::process::{Run, command};

/// An example whose name ends like this is a benchmark, which would take minutes on a software driver.
const BENCHMARK_SUFFIX: &str = "_speed";

pub(crate) fn run_all(built: &Executables) -> Result<()> {
    let packages = cargo::packages()?;
    let targets = packages
        .iter()
        .flat_map(|package| items(&package["targets"]));
    for example in targets
        .filter(|target| target["kind"][0] == "example")
        .map(name)
    {
        let executable = built.example(example)?;
        if example.ends_with(BENCHMARK_SUFFIX) {
            eprintln!("--> {example} is a benchmark, so it is only built");
        } else if example == greedy_texts::EXAMPLE {
            eprintln!("--> {example} needs a large model, so `cargo xtask zoo` runs it");
        } else {
            eprintln!("--> {example}");
            command(executable).run()?;
        }
    }
    Ok(())
}
