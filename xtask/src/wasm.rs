//! Compiles packages for WebAssembly.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{Run, root};
use crate::toolchain::CrossToolchain;

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "web";
const TARGET_FOLDER: &str = "target/wasm";

/// Builds the packages' libraries. In one command, the work on one fills the cores that the other leaves idle.
pub(crate) fn build(packages: &[&str]) -> Result<()> {
    cargo("build", packages)?.run()
}

/// Where a package's module is built.
pub(crate) fn module(package: &str) -> PathBuf {
    let file = format!("{}.wasm", package.replace('-', "_"));
    root()
        .join(TARGET_FOLDER)
        .join(TARGET)
        .join(PROFILE)
        .join(file)
}

/// Runs Clippy on packages and the workspace's crates below them, some of whose code only this target has.
pub(crate) fn lint(packages: &[&str]) -> Result<()> {
    cargo("clippy", packages)?
        .args(["--", "-D", "warnings"])
        .run()
}

fn cargo(subcommand: &str, packages: &[&str]) -> Result<Command> {
    let mut cargo = CrossToolchain::ensure(TARGET)?.cargo(subcommand, packages, TARGET_FOLDER)?;
    cargo.args(["--profile", PROFILE]);
    Ok(cargo)
}
