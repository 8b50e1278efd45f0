//! Files that are being written, which are removed if the command fails or is interrupted.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What a signal must clean up. Files are made, renamed and removed only under this lock, so that the list
/// always agrees with the disk.
static UNFINISHED: Mutex<Unfinished> = Mutex::new(Unfinished {
    paths: Vec::new(),
    handles_signals: false,
});

struct Unfinished {
    paths: Vec<PathBuf>,
    handles_signals: bool,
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

/// Lets `write` finish before Ctrl-C or SIGTERM ends the process. It must make no [`TemporaryFile`].
pub(crate) fn with_signals_deferred<T>(write: impl FnOnce() -> T) -> io::Result<T> {
    let _lock = unfinished_with_handler()?;
    Ok(write())
}

fn unfinished_with_handler() -> io::Result<MutexGuard<'static, Unfinished>> {
    let mut unfinished = unfinished();
    if !unfinished.handles_signals {
        handle_signals()?;
        unfinished.handles_signals = true;
    }
    Ok(unfinished)
}

fn unfinished() -> MutexGuard<'static, Unfinished> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The caller holds the returned lock until the process ends, so that no other thread makes a new file.
fn remove_all() -> MutexGuard<'static, Unfinished> {
    let unfinished = unfinished();
    for path in &unfinished.paths {
        let _ = fs::remove_file(path);
    }
    unfinished
}

#[cfg(unix)]
fn handle_signals() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _lock = remove_all();
            // A shell leaves its loop or script only if the signal itself ends the process.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

#[cfg(windows)]
fn handle_signals() -> io::Result<()> {
    const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;

    let handler = || {
        let _lock = remove_all();
        process::exit(STATUS_CONTROL_C_EXIT.cast_signed());
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)
}
