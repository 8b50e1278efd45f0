//! Starts other programs, all from one folder and in one environment.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

/// The workspace's top folder.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is a folder of the workspace")
}

/// A command that starts in the workspace's top folder.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // Cargo describes xtask itself in these variables. Some build scripts watch them, so passing them on
    // would rebuild those crates whenever one switches between `cargo xtask` and plain `cargo`.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    // Mesa's drivers complain in every process where this is unset, as it is in most containers.
    if env::var_os("XDG_RUNTIME_DIR").is_none() {
        command.env("XDG_RUNTIME_DIR", root().join("target"));
    }
    command
}

/// Ways to run a command to its end. An error quotes the command line, so that it can be tried by hand.
pub(crate) trait Run {
    /// Shows the command's output, and fails if the command does.
    fn run(&mut self) -> Result<()>;

    /// Returns the command's standard output, and fails if the command does.
    fn read(&mut self) -> Result<String>;

    /// Says whether the command exists and succeeds, and shows nothing.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self
            .status()
            .with_context(|| format!("cannot start `{}`", line(self)))?;
        require_success(self, status)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", line(self)))?;
        require_success(self, output.status)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

fn require_success(command: &Command, status: ExitStatus) -> Result<()> {
    ensure!(status.success(), "`{}` ended with {status}", line(command));
    Ok(())
}

fn line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_quotes_the_command_line() {
        let failed = command("cargo")
            .arg("--no-such-flag")
            .stderr(Stdio::null())
            .run()
            .unwrap_err();
        assert!(
            failed
                .to_string()
                .starts_with("`cargo --no-such-flag` ended with"),
            "{failed}"
        );

        let missing = command("no-such-program").arg("x").read().unwrap_err();
        assert_eq!(missing.to_string(), "cannot start `no-such-program x`");
    }
}
