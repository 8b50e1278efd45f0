//! Compiles a package for WebAssembly.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{Run, root};
use crate::toolchain::CrossToolchain;

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "web";
const TARGET_FOLDER: &str = "target/wasm";

/// Builds a package's library, and returns the path of its module.
pub(crate) fn build(package: &str) -> Result<PathBuf> {
    cargo("build", package)?.run()?;
    let file = format!("{}.wasm", package.replace('-', "_"));
    Ok(root()
        .join(TARGET_FOLDER)
        .join(TARGET)
        .join(PROFILE)
        .join(file))
}

/// Runs Clippy on a package and the workspace's crates below it, some of whose code only this target has.
pub(crate) fn lint(package: &str) -> Result<()> {
    cargo("clippy", package)?
        .args(["--", "-D", "warnings"])
        .run()
}

fn cargo(subcommand: &str, package: &str) -> Result<Command> {
    let mut cargo = CrossToolchain::ensure(TARGET)?.cargo(subcommand, package, TARGET_FOLDER)?;
    cargo.args(["--profile", PROFILE]);
    Ok(cargo)
}
