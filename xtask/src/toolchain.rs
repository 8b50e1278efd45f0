//! A Rust toolchain that can compile for another target than the host.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};

use crate::process::{Run, command, root};
use crate::{conda, stamp};

/// The release to take from conda-forge.
const CONDA_RELEASE: &str = "1.96.0";

pub(crate) struct CrossToolchain {
    target: &'static str,
    /// The folder of its programs, if it is conda-forge's and not the one on `PATH`.
    programs: Option<PathBuf>,
}

impl CrossToolchain {
    /// Has rustup add the target. Where there is no rustup, or it can fetch nothing, this installs another toolchain.
    pub(crate) fn ensure(target: &'static str) -> Result<Self> {
        let on_path = Self {
            target,
            programs: None,
        };
        let libraries = command("rustc")
            .args(["--print", "target-libdir", "--target", target])
            .read()?;
        if Path::new(libraries.trim()).exists() {
            return Ok(on_path);
        }
        let folder = root().join(format!("target/rust-{CONDA_RELEASE}-for-{target}"));
        if !folder.exists() && command("rustup").args(["target", "add", target]).succeeds() {
            return Ok(on_path);
        }
        let install = || install_from_conda(target, &folder);
        stamp::refresh(&folder, &[root().join(conda::INSTALLER)], install).with_context(|| {
            format!("this needs Rust's target {target}, which rustup could not add")
        })?;
        Ok(Self {
            target,
            programs: Some(folder.join("bin")),
        })
    }

    /// A Cargo command on some packages, for the target. With a target folder of its own it does not wait for the
    /// host's builds.
    pub(crate) fn cargo(
        &self,
        subcommand: &str,
        packages: &[&str],
        folder: &str,
    ) -> Result<Command> {
        let mut cargo = command("cargo");
        if let Some(programs) = &self.programs {
            let path = env::var_os("PATH").unwrap_or_default();
            let folders = iter::once(programs.clone()).chain(env::split_paths(&path));
            cargo = command(programs.join("cargo"));
            cargo.env("PATH", env::join_paths(folders)?);
        }
        cargo.args([subcommand, "--locked"]).args([
            "--target",
            self.target,
            "--target-dir",
            folder,
        ]);
        for package in packages {
            cargo.args(["--package", package]);
        }
        Ok(cargo)
    }
}

/// Leaves out the C toolchain that conda-forge's Rust depends on, since a machine that runs xtask has one.
fn install_from_conda(target: &str, folder: &Path) -> Result<()> {
    let host = command("rustc").args(["--print", "host-tuple"]).read()?;
    let compiler = format!("rust =={CONDA_RELEASE}");
    let library = |target: &str| format!("rust-std-{target} =={CONDA_RELEASE}");
    conda::install(
        folder,
        &[&compiler, &library(host.trim()), &library(target)],
    )
}
