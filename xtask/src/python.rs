//! The virtual environment that holds the pinned Python tools.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, command, root};
use crate::{apt, stamp};

pub(crate) const REQUIREMENTS: &str = "tools/requirements.txt";

const PACKAGE_REQUIREMENTS: &str = "tests/python/requirements.txt";
const ZOO_REQUIREMENTS: &str = "tools/zoo/requirements.txt";
const CONDA_REQUIREMENTS: &str = "tools/conda/requirements.txt";
const BENCH_REQUIREMENTS: &str = "tools/benchmarking/requirements.txt";

const SYSTEM_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const INTERPRETER: &str = if cfg!(windows) {
    "Scripts/python.exe"
} else {
    "bin/python"
};
const ADVICE: &str = "the tests need Python 3.11 or later with its venv module";

/// The machine's own Python, for a script that needs no package.
pub(crate) fn system() -> Result<Command> {
    ensure_system_python().context(ADVICE)?;
    Ok(command(SYSTEM_PYTHON))
}

pub(crate) struct Python {
    interpreter: PathBuf,
}

impl Python {
    /// Makes the environment, unless it was already made from the present pins.
    pub(crate) fn ensure() -> Result<Self> {
        Self::ensure_in("target/python", REQUIREMENTS)
    }

    /// An environment that also has what building and testing the Python package take.
    pub(crate) fn ensure_for_package() -> Result<Self> {
        Self::ensure_in("target/package-python", PACKAGE_REQUIREMENTS)
    }

    /// A new environment that has only pip, as a user's would.
    pub(crate) fn create_empty(folder: &Path) -> Result<Self> {
        ensure_system_python().context(ADVICE)?;
        command(SYSTEM_PYTHON)
            .args(["-m", "venv"])
            .arg(folder)
            .run()?;
        Ok(Self {
            interpreter: folder.join(INTERPRETER),
        })
    }

    /// An environment that also has PyTorch, which is too large to install for every test run.
    pub(crate) fn ensure_for_zoo() -> Result<Self> {
        Self::ensure_in("target/zoo-python", ZOO_REQUIREMENTS)
    }

    /// One that also has the benchmark's peers.
    pub(crate) fn ensure_for_bench() -> Result<Self> {
        Self::ensure_in("target/bench-python", BENCH_REQUIREMENTS)
    }

    /// A small one that has only an installer of conda-forge's packages.
    pub(crate) fn ensure_for_conda() -> Result<Self> {
        Self::ensure_in("target/conda-python", CONDA_REQUIREMENTS)
    }

    pub(crate) fn module(&self, name: &str) -> Command {
        let mut python = command(&self.interpreter);
        python.args(["-m", name]);
        python
    }

    /// A program that a package has installed.
    pub(crate) fn program(&self, name: &str) -> Command {
        command(self.interpreter.with_file_name(name))
    }

    pub(crate) fn script(&self, path: &str) -> Command {
        let mut python = command(&self.interpreter);
        python.arg(path);
        python
    }

    fn ensure_in(folder: &str, requirements: &str) -> Result<Self> {
        let folder = root().join(folder);
        let pins = [REQUIREMENTS, requirements].map(|file| root().join(file));
        let python = Self {
            interpreter: folder.join(INTERPRETER),
        };
        stamp::refresh(&folder, &pins, || Self::create(&folder, requirements))?;
        Ok(python)
    }

    fn create(folder: &Path, requirements: &str) -> Result<()> {
        Self::create_empty(folder)?
            .module("pip")
            .args([
                "install",
                "--quiet",
                "--no-compile",
                "--requirement",
                requirements,
            ])
            .run()
    }
}

fn ensure_system_python() -> Result<()> {
    let runs = |program| command(SYSTEM_PYTHON).args(["-c", program]).succeeds();
    // Debian's Python always has venv, but ships ensurepip, which venv calls, in a package of its own.
    if !runs("import venv, ensurepip") {
        apt::install(&["python3-venv"])?;
    }
    ensure!(
        runs("import sys; sys.exit(sys.version_info < (3, 11))"),
        "`{SYSTEM_PYTHON}` is too old"
    );
    Ok(())
}
