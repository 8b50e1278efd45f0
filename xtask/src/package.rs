//! Builds and tests the Python package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::browser;
use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, root};
use crate::python::Python;
use crate::{conformance, stamp};

const SOURCES: &str = "python";
const EXTENSION: &str = if cfg!(windows) {
    "python/kernscope/_native.pyd"
} else {
    "python/kernscope/_native.abi3.so"
};
const CLIENT_PINS: &str = "tests/zoo/clients.txt";
const CLIENTS: &str = "target/zoo-clients";
const WHEELS: &str = "target/wheels";

/// Puts a debug build of the extension beside the package's sources, which can then be imported from there.
pub(crate) fn develop(built: &Executables) -> Result<()> {
    let extension = root().join(EXTENSION);
    // Writing over a library would crash a process that has it loaded.
    if extension.exists() {
        fs::remove_file(&extension)?;
    }
    fs::copy(built.extension()?, extension)?;
    Ok(())
}

pub(crate) fn test(python: &Python, built: &Executables, options: &Options) -> Result<()> {
    browser::ensure_chromium()?;
    develop(built)?;
    // The backend's test takes the names of the conformance run's cases from there.
    conformance::suite(python)?;
    let sources = root().join(SOURCES);
    let mut stub_test = python.module("mypy.stubtest");
    stub_test
        .env("PYTHONPATH", &sources)
        .env("MYPYPATH", &sources);
    stub_test
        .args(["--mypy-config-file", "pyproject.toml", "kernscope._native"])
        .run()?;

    let mut pytest = python.module("pytest");
    pytest.env("PYTHONPATH", sources).arg("tests/python");
    if let Some(filter) = &options.filter {
        pytest.args(["-k", filter]);
    }
    pytest.run()
}

/// Runs the tests that need PyTorch or large downloads, in the zoo's environment.
pub(crate) fn test_with_zoo(devices: &[&str]) -> Result<()> {
    let python = Python::ensure_for_zoo()?;
    develop(&Executables::build_extension()?)?;
    ensure_clients(&python)?;

    let mut pytest = python.module("pytest");
    pytest
        .env("PYTHONPATH", root().join(SOURCES))
        .arg("tests/zoo");
    for device in devices {
        pytest.arg(format!("--device={device}"));
    }
    pytest.run()
}

/// Installs the programs that were written for ONNX Runtime, such as optimum, and returns their folder.
pub(crate) fn ensure_clients(python: &Python) -> Result<PathBuf> {
    let clients = root().join(CLIENTS);
    stamp::refresh(&clients, &[root().join(CLIENT_PINS)], || {
        let mut pip = python.module("pip");
        pip.args(["install", "--quiet", "--no-compile", "--no-deps"]);
        pip.args(["--requirement", CLIENT_PINS, "--target", CLIENTS])
            .run()
    })?;
    Ok(clients)
}

/// Writes the wheel to `target/wheels/`, in place of any that are there.
pub(crate) fn wheel(is_debug: bool) -> Result<PathBuf> {
    let maturin = Python::ensure_for_package()?.program("maturin");
    let profile = if is_debug { "dev" } else { "release" };
    build_wheel(maturin, profile, &root().join(WHEELS))
}

/// Installs the present sources into an environment that has NumPy.
pub(crate) fn install_release(python: &Python) -> Result<()> {
    let mut pip = python.module("pip");
    pip.args(["install", "--quiet", "--force-reinstall", "--no-deps"]);
    pip.arg(wheel(false)?).run()
}

/// Builds the wheel with one of Cargo's profiles, as the only file of `folder`.
pub(crate) fn build_wheel(mut maturin: Command, profile: &str, folder: &Path) -> Result<PathBuf> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    maturin.args(["build", "--locked", "--profile", profile]);
    maturin.arg("--out").arg(folder).run()?;
    let wheel = fs::read_dir(folder)?
        .next()
        .context("maturin wrote no wheel")??;
    Ok(wheel.path())
}
