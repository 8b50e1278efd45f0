//! Builds the browser's package and page into `target/web/`, and tests them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::{self, name};
use crate::node::NodeTools;
use crate::options::Options;
use crate::process::{Run, command, root};
use crate::python::{self, Python};
use crate::wasm;
use crate::{browser, conformance};

const BINDINGS: &str = "kernscope-web";
const TOKENIZER: &str = "kernscope-web-tokenizer";
/// The package of each WebAssembly module, and the name of its files.
const MODULES: [(&str, &str); 2] = [(BINDINGS, "native"), (TOKENIZER, "tokenizer-native")];
const BINDGEN: &str = "web/bindgen/Cargo.toml";

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// The files of the page that are not compiled, and where they go. It shares the style of the reports.
const PAGE_FILES: [(&str, &str); 4] = [
    ("web/page/index.html", "index.html"),
    ("web/page/setup.css", "page/setup.css"),
    (
        "crates/kernscope-profiler/src/page/style/theme.css",
        "page/theme.css",
    ),
    (
        "crates/kernscope-profiler/src/page/style/page.css",
        "page/page.css",
    ),
];

pub(crate) fn folder() -> PathBuf {
    root().join("target/web")
}

/// Writes the folder anew. tsc checks the TypeScript as it compiles it.
pub(crate) fn build(node: &NodeTools) -> Result<()> {
    wasm::build(&[BINDINGS, TOKENIZER])?;
    let folder = folder();
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    for (package, name) in MODULES {
        command("cargo")
            .args(["run", "--quiet", "--locked", "--manifest-path", BINDGEN])
            .args(["--target-dir", "target/bindgen", "--"])
            .args([&wasm::module(package), &folder])
            .arg(name)
            .run()?;
    }
    node.compile("web/src")?;
    node.strip_comments("web/src")?;
    shrink_modules(node, &folder)?;
    write_page(node, &folder)?;
    write_manifest(&folder)?;
    for licence in LICENCES {
        fs::copy(root().join(licence), folder.join(licence))?;
    }
    eprintln!("The package and the page are in {}.", folder.display());
    Ok(())
}

fn shrink_modules(node: &NodeTools, folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "wasm")
        {
            node.shrink(&path)?;
        }
    }
    Ok(())
}

/// The page imports the package, so that comes first.
fn write_page(node: &NodeTools, folder: &Path) -> Result<()> {
    node.compile("web/page")?;
    for (source, target) in PAGE_FILES {
        fs::copy(root().join(source), folder.join(target))?;
    }
    Ok(())
}

/// The package's `package.json`, with the workspace's version.
fn write_manifest(folder: &Path) -> Result<()> {
    let packages = cargo::packages()?;
    let bindings = packages.iter().find(|package| name(package) == BINDINGS);
    let mut manifest: Value =
        serde_json::from_slice(&fs::read(root().join("web/npm-package.json"))?)?;
    manifest["version"] = bindings.context("the workspace has no bindings")?["version"].clone();
    Ok(fs::write(
        folder.join("package.json"),
        format!("{manifest:#}\n"),
    )?)
}

/// Serves the folder on loopback, until Ctrl-C.
pub(crate) fn serve() -> Result<()> {
    python::system()?.arg("tools/serve.py").arg(folder()).run()
}

pub(crate) fn lint_bindings() -> Result<()> {
    wasm::lint(&[BINDINGS, TOKENIZER])
}

/// Tests the folder as it was last built.
pub(crate) fn test(python: &Python, options: &Options) -> Result<()> {
    browser::ensure_chromium()?;
    conformance::suite(python)?;
    let mut pytest = python.module("pytest");
    pytest.arg("tests/web");
    if options.whole_suite {
        pytest.arg("--whole-suite");
    }
    if let Some(filter) = &options.filter {
        pytest.args(["-k", filter]);
    }
    pytest.run()
}
