//! Gets Kernscope in each of the ways that a user would, outside the checkout, and runs MiniLM with it.

use std::path::{Path, PathBuf};
use std::{env, fs, process::Command};

use anyhow::{Context, Result, bail, ensure};

use crate::cargo::{self, name};
use crate::node::NodeTools;
use crate::process::{Run, command, root};
use crate::python::Python;
use crate::{browser, fixtures, package, web};

const COMMAND: &str = "kernscope-cli";
const MODEL: &str = "hf:Xenova/all-MiniLM-L6-v2";
/// What only the command needs, and a user of the library must not have to build.
const COMMAND_ONLY: [&str; 4] = ["clap", "hf-hub", "indicatif", "tokio"];
const PROFILE_IN_PYTHON: &str = "
import sys
import kernscope

report = kernscope.profile(sys.argv[1], dims={'sequence_length': 8}, seconds=0)
report.save('profile.html')
assert any(kernel.op == 'Attention' for kernel in report.kernels), report
";
const MANIFEST: &str = r#"
[package]
name = "project"
edition = "2024"

[features]
default = ["kernscope/onnx"]

[dependencies]
kernscope = { version = "*", default-features = false }
"#;

pub(crate) fn run() -> Result<()> {
    let outside = env::temp_dir().join(format!("kernscope-install-{}", std::process::id()));
    fs::create_dir(&outside)?;
    let checked = install_command(&outside)
        .and_then(|()| package_all(&outside))
        .and_then(|()| use_library(&outside))
        .and_then(|()| install_wheel(&outside))
        .and_then(|()| install_with_pip_from_git(&outside))
        .and_then(|()| use_npm_package(&outside));
    checked.with_context(|| format!("the files are kept in {}", outside.display()))?;
    Ok(fs::remove_dir_all(outside)?)
}

fn cargo_in(folder: &Path) -> Command {
    building_in(folder, command("cargo"))
}

/// All builds share one target folder and are not optimised, since speed is not what is tested.
fn building_in(folder: &Path, mut builder: Command) -> Command {
    builder
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", target())
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    builder.env("CARGO_INCREMENTAL", "0");
    builder
}

fn target() -> PathBuf {
    root().join("target/install")
}

/// Installs what is committed.
fn install_command(outside: &Path) -> Result<()> {
    let url = format!("file://{}", root().display());
    let commit = command("git").args(["rev-parse", "HEAD"]).read()?;
    let source = ["--git", &url, "--rev", commit.trim(), COMMAND];
    cargo_in(outside)
        .args(["install", "--locked", "--debug", "--root", "."])
        .args(source)
        .run()?;
    run_command(outside, command(outside.join("bin/kernscope")))
}

fn install_wheel(outside: &Path) -> Result<()> {
    let maturin = building_in(root(), Python::ensure_for_package()?.program("maturin"));
    let wheel = package::build_wheel(maturin, "dev", &outside.join("wheels"))?;
    let python = Python::create_empty(&outside.join("from-wheel"))?;
    python
        .module("pip")
        .args(["install", "--quiet"])
        .arg(wheel)
        .run()?;
    use_package(outside, &python)
}

/// Installs what is committed.
fn install_with_pip_from_git(outside: &Path) -> Result<()> {
    let commit = command("git").args(["rev-parse", "HEAD"]).read()?;
    let url = format!("git+file://{}@{}", root().display(), commit.trim());
    let python = Python::create_empty(&outside.join("from-git"))?;
    building_in(outside, python.module("pip"))
        .env("MATURIN_PEP517_ARGS", "--profile dev")
        .args(["install", "--quiet", &url])
        .run()?;
    use_package(outside, &python)
}

fn use_npm_package(outside: &Path) -> Result<()> {
    web::build(&NodeTools::ensure()?)?;
    browser::ensure_chromium()?;
    let python = Python::ensure()?;
    fixtures::ensure(&python)?;
    python
        .module("pytest")
        .args(["tests/npm", "--basetemp"])
        .arg(outside.join("npm"))
        .run()
}

fn use_package(outside: &Path, python: &Python) -> Result<()> {
    python
        .program("python")
        .current_dir(outside)
        .args(["-c", PROFILE_IN_PYTHON, MODEL])
        .run()?;
    run_command(outside, python.program("kernscope"))
}

fn run_command(outside: &Path, mut kernscope: Command) -> Result<()> {
    let printed = kernscope
        .current_dir(outside)
        .args(["run", MODEL, "--dim", "sequence_length=8"])
        .read()?;
    ensure!(
        printed.starts_with("last_hidden_state: f32[1, 8, 384]"),
        "the command printed:\n{printed}"
    );
    Ok(())
}

/// Packages each crate, unpacks it where it stands in for a registry's, and builds it alone.
///
/// Cargo's own verification would build it against the siblings of an earlier run, which it caches by version.
fn package_all(outside: &Path) -> Result<()> {
    let (published, private): (Vec<_>, Vec<_>) = cargo::packages()?
        .into_iter()
        .partition(|package| package["publish"].is_null());
    let excluded = private
        .iter()
        .flat_map(|package| ["--exclude", name(package)]);
    cargo_in(root())
        .args(["package", "--workspace", "--locked", "--no-verify"])
        .args(excluded)
        .run()?;

    let mut patches = "[patch.crates-io]\n".to_owned();
    let mut folders = Vec::new();
    for package in &published {
        let folder = format!(
            "{}-{}",
            name(package),
            package["version"].as_str().context("it has no version")?
        );
        let archive = target().join(format!("package/{folder}.crate"));
        // With the archive's own dates, Cargo could take an earlier build for a fresh one.
        command("tar")
            .current_dir(outside)
            .arg("-xmzf")
            .arg(archive)
            .run()?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(
                outside.join(&folder).join(file).is_file(),
                "the package {folder} lacks {file}"
            );
        }
        if name(package) != COMMAND {
            patches += &format!("{}.path = \"{folder}\"\n", name(package));
        }
        folders.push(outside.join(folder));
    }
    fs::create_dir(outside.join(".cargo"))?;
    fs::write(outside.join(".cargo/config.toml"), patches)?;
    folders
        .iter()
        .try_for_each(|folder| cargo_in(folder).arg("build").run())
}

/// Makes a new project in which every crate of Kernscope comes from its package.
fn use_library(outside: &Path) -> Result<()> {
    let project = outside.join("project");
    fs::create_dir_all(project.join("src"))?;
    fs::write(project.join("Cargo.toml"), MANIFEST)?;
    fs::copy(root().join("xtask/project.rs"), project.join("src/main.rs"))?;
    // The versions that the workspace is tested with.
    fs::copy(root().join("Cargo.lock"), project.join("Cargo.lock"))?;

    let dependencies = |features: &[&str]| {
        cargo_in(&project)
            .args(["tree", "--prefix=none"])
            .args(features)
            .read()
    };
    let has = |tree: &str, name: &str| {
        tree.lines()
            .any(|line| line.split(' ').next() == Some(name))
    };
    let full = dependencies(&[])?;
    let lean = dependencies(&["--no-default-features"])?;
    if let Some(name) = COMMAND_ONLY.iter().find(|name| has(&full, name)) {
        bail!("the library depends on {name}");
    }
    ensure!(
        has(&full, "prost") && !has(&lean, "prost"),
        "the feature onnx does not decide on prost"
    );

    cargo_in(&project)
        .args(["run", "--no-default-features"])
        .run()?;
    cargo_in(&project)
        .arg("run")
        .arg(root().join("target/fixtures/minilm"))
        .run()
}
