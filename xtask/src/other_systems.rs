//! Checks that the code compiles for macOS and Windows, where no test runs.

use anyhow::Result;

use crate::process::{Run, root};
use crate::toolchain::CrossToolchain;

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];
/// It builds on every other library that runs a model.
const FACADE: &str = "kernscope";
/// It builds on the facade, the Hub's client and the tokenizer. Their dependencies take minutes to check.
const COMMAND: &str = "kernscope-cli";
/// Both targets share it, and so their build scripts and macros.
const TARGET_FOLDER: &str = "target/other-systems";
/// The parser of `.npy` headers depends on a little C and assembly, which a check has no need to compile.
const C_TOOLS: &str = "tools/skip_c_compiler.sh";

pub(crate) fn check_libraries() -> Result<()> {
    check(FACADE)
}

pub(crate) fn check_command() -> Result<()> {
    check(COMMAND)
}

fn check(package: &str) -> Result<()> {
    for target in TARGETS {
        CrossToolchain::ensure(target)?
            .cargo("clippy", &[package], TARGET_FOLDER)?
            .args(["--", "-D", "warnings"])
            .env(format!("CC_{target}"), root().join(C_TOOLS))
            .env(format!("AR_{target}"), root().join(C_TOOLS))
            .run()?;
    }
    Ok(())
}
