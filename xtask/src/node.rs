//! The pinned tools that check the JavaScript and compile the TypeScript. They run on Node.js, which only the
//! browser's build needs.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, command, root};
use crate::{apt, stamp};

const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };
const ADVICE: &str = "the JavaScript tools need Node.js 18.18 or later, with npm";

/// The copy of the layout library that travels in the profiler's crate, and the package that it is from.
const BUNDLE_COPY: &str = "crates/kernscope-profiler/src/page/graph/dagre";
const BUNDLE_SOURCE: &str = "node_modules/@dagrejs/dagre/dist";
const BUNDLE_FILES: [&str; 2] = ["dagre.min.js", "dagre.min.js.LEGAL.txt"];

/// The packages of `package-lock.json`, once they are installed.
pub(crate) struct NodeTools(());

impl NodeTools {
    /// Installs the packages, unless they were already installed from the present pins.
    pub(crate) fn ensure() -> Result<Self> {
        let pins = ["package.json", "package-lock.json"].map(|file| root().join(file));
        stamp::refresh(&root().join("node_modules"), &pins, install)?;
        Ok(Self(()))
    }

    pub(crate) fn lint(&self) -> Result<()> {
        self.program("eslint").arg("--max-warnings=0").run()
    }

    pub(crate) fn check_types(&self) -> Result<()> {
        self.program("tsc").run()
    }

    /// Compiles the TypeScript of a folder, as its `tsconfig.json` says.
    pub(crate) fn compile(&self, folder: &str) -> Result<()> {
        self.program("tsc").args(["--project", folder]).run()
    }

    /// Writes the scripts of a compiled folder again, without their comments. The declarations keep theirs.
    pub(crate) fn strip_comments(&self, folder: &str) -> Result<()> {
        self.program("tsc")
            .args(["--project", folder, "--noCheck", "--removeComments"])
            .args(["--declaration", "false"])
            .run()
    }

    /// Installs a `NAME@VERSION` that the checks do not need, into the `node_modules` of a folder.
    pub(crate) fn install_apart(&self, package: &str, folder: &Path) -> Result<()> {
        command(NPM)
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])
            .args([package, "--prefix"])
            .arg(folder)
            .run()
    }

    /// Makes a WebAssembly module smaller to download. Sorting its functions by name puts the copies of a generic one
    /// side by side, where gzip finds them. The names are then dropped.
    pub(crate) fn shrink(&self, module: &Path) -> Result<()> {
        self.program("wasm-opt")
            .args([
                "--enable-exception-handling",
                "--duplicate-function-elimination",
            ])
            .args(["--reorder-functions-by-name", "--strip-debug"])
            .arg(module)
            .arg("--output")
            .arg(module)
            .run()
    }

    /// Checks that the pages carry the published files of the version that `package.json` pins.
    pub(crate) fn check_bundle(&self) -> Result<()> {
        for file in BUNDLE_FILES {
            let read = |folder| {
                fs::read(root().join(folder).join(file))
                    .with_context(|| format!("cannot read {folder}/{file}"))
            };
            ensure!(
                read(BUNDLE_COPY)? == read(BUNDLE_SOURCE)?,
                "{BUNDLE_COPY}/{file} is not the pinned version's; copy it from {BUNDLE_SOURCE}"
            );
        }
        Ok(())
    }

    /// A program of the installed packages. With `--no`, npm fails rather than fetch one that is missing.
    fn program(&self, name: &str) -> Command {
        let mut npm = command(NPM);
        npm.args(["exec", "--no", "--", name]);
        npm
    }
}

fn install() -> Result<()> {
    if !command(NPM).arg("--version").succeeds() {
        apt::install(&["nodejs", "npm"]).context(ADVICE)?;
    }
    command(NPM)
        .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
        .run()
}
