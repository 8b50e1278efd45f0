//! A temporary folder with the tiny models in it, in which the command runs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use kernscope::{Element, HostTensor, Shape, npy};
use tempfile::TempDir;

use crate::models;

pub(crate) struct Sandbox(TempDir);

/// What a command printed, and its exit status.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("dense.onnx", models::dense());
        sandbox.write("embedding.onnx", models::embedding());
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn write_npy<T: Element>(&self, name: &str, values: &[T], shape: impl Into<Shape>) {
        npy::write(
            File::create(self.path(name)).unwrap(),
            &HostTensor::new(values, shape).unwrap(),
        )
        .unwrap();
    }

    pub(crate) fn write_npz(&self, name: &str, tensors: &[(&str, HostTensor)]) {
        npy::write_archive(File::create(self.path(name)).unwrap(), tensors).unwrap();
    }

    /// Makes a symbolic link. A relative `target` starts from the link's folder.
    #[cfg(unix)]
    pub(crate) fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// The contents of every file in a folder and below it. A link that leads nowhere counts as empty.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path(folder)).unwrap() {
            let entry = entry.unwrap();
            let name = format!("{folder}/{}", entry.file_name().display());
            if entry.file_type().unwrap().is_dir() {
                files.extend(self.files(&name));
            } else {
                files.insert(name, fs::read(entry.path()).unwrap_or_default());
            }
        }
        files
    }

    pub(crate) fn read_json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// The command with these arguments, which spaces separate.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kernscope"));
        // Mesa's drivers complain on stderr where there is no runtime folder.
        command
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env("XDG_RUNTIME_DIR", self.0.path());
        // The sandboxes share one cache, so that each device's peaks are measured once.
        command
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env_remove("COLUMNS");
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    #[cfg(unix)]
    pub(crate) fn run_in(&self, folder: &str, arguments: &str) -> Outcome {
        Outcome::of(self.command(arguments).current_dir(self.path(folder)))
    }

    /// Runs the command with a gibibyte of memory and ten seconds of processor time.
    #[cfg(unix)]
    pub(crate) fn run_confined(&self, arguments: &str) -> Outcome {
        let script = format!("ulimit -d 1048576 && ulimit -t 10 && exec \"$0\" {arguments}");
        let mut shell = Command::new("sh");
        Outcome::of(
            shell
                .args(["-c", &script, env!("CARGO_BIN_EXE_kernscope")])
                .current_dir(self.0.path()),
        )
    }

    /// Runs the command as if the machine had no GPU driver.
    pub(crate) fn run_without_adapters(&self, arguments: &str) -> Outcome {
        Outcome::of(self.command(arguments).env("WGPU_BACKEND", "noop"))
    }
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:?}");
        self
    }

    /// Asserts the status 2, no results, and one line on stderr, which is an error that starts like this.
    #[track_caller]
    pub(crate) fn assert_error(&self, start: &str) {
        assert_eq!(self.status, Some(2), "{self:?}");
        assert_eq!(self.stdout, "", "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        assert!(
            self.stderr.starts_with(&format!("error: {start}")),
            "{self:?}"
        );
    }
}
