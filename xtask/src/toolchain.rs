//! A Rust toolchain that can compile for another target than the host.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};

use crate::process::{Run, command, root};
use crate::python::Python;
use crate::stamp;

const INSTALLER: &str = "tools/install_rust.py";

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
        let folder = root().join(format!("target/rust-for-{target}"));
        if !folder.exists() && command("rustup").args(["target", "add", target]).succeeds() {
            return Ok(on_path);
        }
        let install = || {
            Python::ensure_for_conda()?
                .script(INSTALLER)
                .arg(target)
                .arg(&folder)
                .run()
        };
        stamp::refresh(&folder, &[root().join(INSTALLER)], install).with_context(|| {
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
