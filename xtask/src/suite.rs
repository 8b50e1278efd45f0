//! The steps of `cargo xtask test`. They run in two lanes, since many wait for the network or use only one core.

use std::time::Instant;
use std::{panic, thread};

use anyhow::{Context, Result};

use crate::cargo::{self, Executables};
use crate::node::NodeTools;
use crate::options::Options;
use crate::process::{Run, command};
use crate::python::Python;
use crate::{
    adapter, browser, conformance, differential, examples, fixtures, matrices, mutation,
    other_systems, package, runtimes, web,
};

pub(crate) fn run() -> Result<()> {
    let start = Instant::now();
    step("Rust formatting", || {
        command("cargo").args(["fmt", "--all", "--check"]).run()
    })?;
    let (built, environments) = side_by_side(check_and_build_rust, check_scripts)?;
    step("GPU adapter", || adapter::ensure(built.binary()?))?;
    side_by_side(test_rust, || test_programs(&built, &environments))?;
    eprintln!(
        "All checks and tests passed in {} s.",
        start.elapsed().as_secs()
    );
    Ok(())
}

struct Environments {
    tools: Python,
    package: Python,
}

fn check_and_build_rust() -> Result<Executables> {
    step("Clippy", || {
        cargo::workspace("clippy")
            .args(["--all-targets", "--", "-D", "warnings"])
            .run()
    })?;
    step("Documentation", documentation)?;
    step("Build", Executables::build)
}

/// Also sets up what the tests need.
fn check_scripts() -> Result<Environments> {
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
    step("Clippy for WebAssembly", web::lint_bindings)?;
    step(
        "Clippy for macOS and Windows",
        other_systems::check_libraries,
    )?;
    step("The browser's build", || web::build(&node))?;
    step("The benchmark's JavaScript types", || {
        node.compile("tools/benchmarking/browser_jobs")
    })?;
    Ok(Environments {
        tools: python,
        package: package_python,
    })
}

fn test_rust() -> Result<()> {
    step("Tests", || cargo::workspace("test").run())?;
    step("Cooperative kernels", matrices::test)
}

fn test_programs(built: &Executables, environments: &Environments) -> Result<()> {
    let python = &environments.tools;
    step("The Python package", || {
        package::test(&environments.package, built, &Options::default())
    })?;
    step("Pages and traces", || {
        browser::test(python, built, &Options::default())
    })?;
    step("The browser's package and page", || {
        web::test(python, &Options::default())
    })?;
    step("Written models in other runtimes", || {
        runtimes::test(python, built, &Options::default())
    })?;
    step("The project's own cases", || {
        conformance::run_own_cases(built)
    })?;
    step("Conformance", || {
        conformance::run(python, built, &Options::default())
    })?;
    let portable = Options {
        device: Some("portable".to_owned()),
        ..Options::default()
    };
    step("Conformance within WebGPU's default limits", || {
        conformance::run(python, built, &portable)
    })?;
    step("Random graphs", || {
        differential::run(python, built, &Options::default())
    })?;
    step("Mutated models", || {
        mutation::run(python, built, &Options::default())
    })?;
    step("Examples", || examples::run_all(built))
}

/// Waits for both lanes, even if one fails.
fn side_by_side<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let second_lane = scope.spawn(second);
        let first_result = first();
        let second_result = second_lane
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause));
        Ok((first_result?, second_result?))
    })
}

fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {name}");
    let start = Instant::now();
    let result = work()
        .inspect_err(|_| eprintln!("    {name}: FAILED"))
        .with_context(|| format!("step '{name}' failed"))?;
    eprintln!(
        "    {name}: passed in {:.1} s",
        start.elapsed().as_secs_f64()
    );
    Ok(result)
}

fn documentation() -> Result<()> {
    cargo::workspace("doc")
        .arg("--no-deps")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()
}
