//! Files that are being written, which are removed if the work fails or is interrupted.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What a signal must clean up. Files are made, renamed and removed only under this lock, so that the list
/// always agrees with the disk.
static UNFINISHED: Mutex<Unfinished> = Mutex::new(Unfinished {
    paths: Vec::new(),
    handle_signals: None,
});

struct Unfinished {
    paths: Vec<PathBuf>,
    /// Installs the program's handler of signals. It is `None` once it has been called.
    handle_signals: Option<fn() -> io::Result<()>>,
}

/// Has `handle_signals` called before the first file is made. The handler that it installs calls [`remove_all`].
///
/// A program that turns signals into errors, as Python does, needs none: its files are removed as they are dropped.
pub fn guard_with(handle_signals: fn() -> io::Result<()>) {
    unfinished().handle_signals = Some(handle_signals);
}

/// A file that is removed when it is dropped, and on Ctrl-C or SIGTERM, unless it has been renamed.
pub(crate) struct TemporaryFile {
    path: PathBuf,
    pub(crate) file: File,
}

impl TemporaryFile {
    /// Makes a file at a path where there is none.
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        let mut unfinished = unfinished_with_handler()?;
        let file = File::create_new(&path)?;
        unfinished.paths.push(path.clone());
        Ok(Self { path, file })
    }

    /// Makes a file in the folder of `target`, because a rename is atomic only within one file system.
    pub(crate) fn beside(target: &Path) -> io::Result<Self> {
        let name = format!(".kernscope-{}-{:x}.tmp", process::id(), fastrand::u32(..));
        Self::create(target.with_file_name(name))
    }

    /// Puts the file in the place of `target` in one step, once its contents are on the disk.
    pub(crate) fn rename_to(self, target: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        let mut unfinished = unfinished();
        fs::rename(&self.path, target)?;
        unfinished.paths.retain(|path| *path != self.path);
        Ok(())
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let mut unfinished = unfinished();
        if let Some(index) = unfinished.paths.iter().position(|path| *path == self.path) {
            let _ = fs::remove_file(unfinished.paths.remove(index));
        }
    }
}

/// Lets `write` finish before Ctrl-C or SIGTERM ends the process. It must make no temporary file.
pub fn with_signals_deferred<T>(write: impl FnOnce() -> T) -> io::Result<T> {
    let _lock = unfinished_with_handler()?;
    Ok(write())
}

fn unfinished_with_handler() -> io::Result<MutexGuard<'static, Unfinished>> {
    let mut unfinished = unfinished();
    if let Some(handle_signals) = unfinished.handle_signals {
        handle_signals()?;
        unfinished.handle_signals = None;
    }
    Ok(unfinished)
}

fn unfinished() -> MutexGuard<'static, Unfinished> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes all unfinished files.
///
/// The caller holds the returned lock until the process ends, so that no other thread makes a new file.
pub fn remove_all() -> impl Sized {
    let unfinished = unfinished();
    for path in &unfinished.paths {
        let _ = fs::remove_file(path);
    }
    unfinished
}
