//! Calls Cargo, and reads what it says of the workspace and of a build.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{Run, command};

const BINARY: &str = "kernscope";
const EXTENSION: &str = "kernscope_python";
const MUTATOR: &str = "mutate";
const RUNNER: &str = "conformance";
const RENDERER: &str = "render";

/// A Cargo command on the whole workspace. Selecting fewer packages would select other features of their
/// dependencies, which Cargo would then build a second time.
pub(crate) fn workspace(subcommand: &str) -> Command {
    let mut cargo = command("cargo");
    cargo.args([subcommand, "--workspace", "--locked"]);
    cargo
}

/// The workspace's own packages, as `cargo metadata` describes them.
pub(crate) fn packages() -> Result<Vec<Value>> {
    let json = command("cargo")
        .args(["metadata", "--format-version=1", "--no-deps", "--locked"])
        .read()?;
    let metadata: Value = serde_json::from_str(&json)?;
    metadata["packages"]
        .as_array()
        .cloned()
        .context("`cargo metadata` lists no packages")
}

/// The items of one of the lists in Cargo's JSON.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The name of a package, a dependency or a target.
pub(crate) fn name(item: &Value) -> &str {
    item["name"]
        .as_str()
        .expect("Cargo names every package, dependency and target")
}

/// The programs of one build, by kind and name. Their paths come from Cargo's own messages, so a stale file
/// in the target folder is never mistaken for one of them.
pub(crate) struct Executables(HashMap<(String, String), PathBuf>);

impl Executables {
    /// Builds the command, the Python extension, and everything that `cargo test` would build.
    pub(crate) fn build() -> Result<Self> {
        Self::build_runner(&[
            "--lib",
            "--tests",
            "--examples",
            "--bin",
            BINARY,
            "--bin",
            RENDERER,
            "--bin",
            MUTATOR,
        ])
    }

    /// Builds the Python extension. With an example, the dependencies get the features that they have in the tests.
    pub(crate) fn build_extension() -> Result<Self> {
        let flags = [
            "--lib",
            "--example",
            "profile",
            "--message-format=json-render-diagnostics",
        ];
        Ok(Self::parse(&workspace("build").args(flags).read()?))
    }

    pub(crate) fn build_command() -> Result<Self> {
        Self::build_runner(&["--bin", BINARY])
    }

    /// Builds the two programs that write the browser's pages.
    pub(crate) fn build_for_browser() -> Result<Self> {
        Self::build_runner(&["--bin", BINARY, "--bin", RENDERER])
    }

    /// Builds the command and the examples for timing.
    pub(crate) fn build_release() -> Result<Self> {
        let flags = [
            "--release",
            "--examples",
            "--bin",
            BINARY,
            "--message-format=json-render-diagnostics",
        ];
        Ok(Self::parse(&workspace("build").args(flags).read()?))
    }

    pub(crate) fn build_mutator() -> Result<Self> {
        Self::build_runner(&["--bin", MUTATOR])
    }

    /// Builds the runner of cases, and the targets that these flags of Cargo select.
    pub(crate) fn build_runner(others: &[&str]) -> Result<Self> {
        let mut build = workspace("build");
        build
            .args(["--bin", RUNNER])
            .args(others)
            .arg("--message-format=json-render-diagnostics");
        Ok(Self::parse(&build.read()?))
    }

    /// A command that runs a folder of cases in the layout of ONNX's tests.
    pub(crate) fn runner(&self, cases: impl AsRef<Path>) -> Result<Command> {
        let mut runner = command(self.runner_path()?);
        runner.arg("--cases").arg(cases.as_ref());
        Ok(runner)
    }

    pub(crate) fn runner_path(&self) -> Result<&Path> {
        self.find("bin", RUNNER)
            .context("the build made no runner of cases")
    }

    pub(crate) fn mutator(&self) -> Result<Command> {
        self.find("bin", MUTATOR)
            .map(command)
            .context("the build made no mutator")
    }

    pub(crate) fn binary(&self) -> Result<&Path> {
        self.find("bin", BINARY)
            .with_context(|| format!("the build made no `{BINARY}` binary"))
    }

    pub(crate) fn extension(&self) -> Result<&Path> {
        self.find("cdylib", EXTENSION)
            .context("the build made no Python extension")
    }

    pub(crate) fn renderer(&self) -> Result<&Path> {
        self.find("bin", RENDERER)
            .with_context(|| format!("the build made no `{RENDERER}` binary"))
    }

    pub(crate) fn example(&self, name: &str) -> Result<&Path> {
        self.find("example", name).with_context(|| {
            format!("example '{name}' was not built: no crate enables its required features")
        })
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Path> {
        self.0
            .get(&(kind.to_owned(), name.to_owned()))
            .map(PathBuf::as_path)
    }

    fn parse(messages: &str) -> Self {
        let entry = |message: Value| {
            let target = &message["target"];
            let path = match target["kind"][0].as_str()? {
                "cdylib" => message["filenames"][0].as_str()?,
                _ => message["executable"].as_str()?,
            };
            Some((
                (
                    target["kind"][0].as_str()?.to_owned(),
                    name(target).to_owned(),
                ),
                path.into(),
            ))
        };
        let messages = messages
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        // A binary's unit tests have the same kind and name as the binary itself.
        Self(
            messages
                .filter(|message| message["profile"]["test"] == false)
                .filter_map(entry)
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_are_told_from_libraries_and_test_harnesses() {
        let built = Executables::parse(
            r#"{"target":{"kind":["bin"],"name":"kernscope"},"profile":{"test":false},"executable":"command"}
            {"target":{"kind":["bin"],"name":"kernscope"},"profile":{"test":true},"executable":"harness"}
            {"target":{"kind":["lib"],"name":"kernscope"},"profile":{"test":false},"executable":null}
            {"target":{"kind":["example"],"name":"embed"},"profile":{"test":false},"executable":"embed"}
            {"reason":"build-finished","success":true}"#,
        );
        assert_eq!(built.binary().unwrap(), Path::new("command"));
        assert_eq!(built.example("embed").unwrap(), Path::new("embed"));
        assert!(built.example("kernscope").is_err());
    }
}
