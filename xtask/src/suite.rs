//! The steps of `cargo xtask test`. The cheapest come first, so that a slip is reported in seconds.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::cargo::{self, Executables};
use crate::node::NodeTools;
use crate::options::Options;
use crate::process::{Run, command};
use crate::python::Python;
use crate::{
    adapter, browser, conformance, differential, examples, fixtures, matrices, mutation, package,
    runtimes,
};

pub(crate) fn run() -> Result<()> {
    let start = Instant::now();
    step("Rust formatting", || {
        command("cargo").args(["fmt", "--all", "--check"]).run()
    })?;
    let python = step("Python environment", Python::ensure)?;
    step("Python lints", || python.module("ruff").arg("check").run())?;
    step("Python formatting", || {
        python.module("ruff").args(["format", "--check"]).run()
    })?;
    let package_python = step(
        "The Python package's environment",
        Python::ensure_for_package,
    )?;
    step("Python types", || {
        package_python.module("mypy").arg("--strict").run()
    })?;
    let node = step("JavaScript tools", NodeTools::ensure)?;
    step("JavaScript lints", || node.lint())?;
    step("JavaScript types", || node.check_types())?;
    step("Layout library", || node.check_bundle())?;
    step("Fixtures", || fixtures::ensure(&python))?;
    step("Clippy", || {
        cargo::workspace("clippy")
            .args(["--all-targets", "--", "-D", "warnings"])
            .run()
    })?;
    step("Documentation", documentation)?;
    let built = step("Build", Executables::build)?;
    step("GPU adapter", || adapter::ensure(built.binary()?))?;
    step("Tests", || cargo::workspace("test").run())?;
    step("The Python package", || {
        package::test(&package_python, &built, &Options::default())
    })?;
    step("Cooperative kernels", matrices::test)?;
    step("Pages and traces", || {
        browser::test(&python, &built, &Options::default())
    })?;
    step("Written models in other runtimes", || {
        runtimes::test(&python, &built, &Options::default())
    })?;
    step("The project's own cases", || {
        conformance::run_own_cases(&built)
    })?;
    step("Conformance", || {
        conformance::run(&python, &built, &Options::default())
    })?;
    let portable = Options {
        device: Some("portable".to_owned()),
        ..Options::default()
    };
    step("Conformance within WebGPU's default limits", || {
        conformance::run(&python, &built, &portable)
    })?;
    step("Random graphs", || {
        differential::run(&python, &built, &Options::default())
    })?;
    step("Mutated models", || {
        mutation::run(&python, &built, &Options::default())
    })?;
    step("Examples", || examples::run_all(&built))?;
    eprintln!(
        "All checks and tests passed in {} s.",
        start.elapsed().as_secs()
    );
    Ok(())
}

fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {name}");
    let start = Instant::now();
    let result = work().with_context(|| format!("step '{name}' failed"))?;
    eprintln!("    passed in {:.1} s", start.elapsed().as_secs_f64());
    Ok(result)
}

fn documentation() -> Result<()> {
    cargo::workspace("doc")
        .arg("--no-deps")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()
}
