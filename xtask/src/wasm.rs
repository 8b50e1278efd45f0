//! A Rust toolchain that can compile for WebAssembly.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};

use crate::process::{Run, command, root};
use crate::python::Python;
use crate::stamp;

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "web";
/// The build has a target folder of its own, so that it does not wait for the host's.
const TARGET_FOLDER: &str = "target/wasm";
const INSTALLER: &str = "tools/install_wasm_rust.py";

pub(crate) enum WasmToolchain {
    /// The one on `PATH`.
    Default,
    /// conda-forge's, with its programs in this folder.
    Installed(PathBuf),
}

impl WasmToolchain {
    /// Has rustup add the target. Where there is no rustup, or it can fetch nothing, this installs another toolchain.
    pub(crate) fn ensure() -> Result<Self> {
        let libraries = command("rustc")
            .args(["--print", "target-libdir", "--target", TARGET])
            .read()?;
        if Path::new(libraries.trim()).exists() {
            return Ok(Self::Default);
        }
        let folder = root().join("target/wasm-rust");
        if !folder.exists() && command("rustup").args(["target", "add", TARGET]).succeeds() {
            return Ok(Self::Default);
        }
        let install = || {
            Python::ensure_for_conda()?
                .script(INSTALLER)
                .arg(&folder)
                .run()
        };
        stamp::refresh(&folder, &[root().join(INSTALLER)], install).with_context(|| {
            format!("this needs Rust's target {TARGET}, which rustup could not add")
        })?;
        Ok(Self::Installed(folder.join("bin")))
    }

    /// Builds a package's library, and returns the path of its module.
    pub(crate) fn build(&self, package: &str) -> Result<PathBuf> {
        self.cargo("build", package)?
            .args(["--profile", PROFILE])
            .run()?;
        let file = format!("{}.wasm", package.replace('-', "_"));
        Ok(root()
            .join(TARGET_FOLDER)
            .join(TARGET)
            .join(PROFILE)
            .join(file))
    }

    /// Runs Clippy on a package and the workspace's crates below it, some of whose code only this target has.
    pub(crate) fn lint(&self, package: &str) -> Result<()> {
        self.cargo("clippy", package)?
            .args(["--profile", PROFILE, "--", "-D", "warnings"])
            .run()
    }

    fn cargo(&self, subcommand: &str, package: &str) -> Result<Command> {
        let mut cargo = command("cargo");
        if let Self::Installed(programs) = self {
            let path = env::var_os("PATH").unwrap_or_default();
            let folders = iter::once(programs.clone()).chain(env::split_paths(&path));
            cargo = command(programs.join("cargo"));
            cargo.env("PATH", env::join_paths(folders)?);
        }
        cargo
            .args([subcommand, "--locked", "--package", package])
            .args(["--target", TARGET, "--target-dir", TARGET_FOLDER]);
        Ok(cargo)
    }
}
