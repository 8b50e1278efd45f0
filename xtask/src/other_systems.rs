//! Checks that the libraries compile for macOS and Windows, where no test runs.

use anyhow::Result;

use crate::process::Run;
use crate::toolchain::CrossToolchain;

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];
/// It builds on every other library. The crates above it need each system's C compiler, for their TLS.
const FACADE: &str = "kernscope";
/// Both targets share it, and so their build scripts and macros.
const TARGET_FOLDER: &str = "target/other-systems";

pub(crate) fn check() -> Result<()> {
    for target in TARGETS {
        CrossToolchain::ensure(target)?
            .cargo("clippy", FACADE, TARGET_FOLDER)?
            .args(["--", "-D", "warnings"])
            .run()?;
    }
    Ok(())
}
