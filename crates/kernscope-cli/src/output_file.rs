//! Files that are written whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// A path that was found to be writable. Nothing exists there until [`OutputFile::write`].
pub(crate) struct OutputFile(PathBuf);

impl OutputFile {
    /// Tries the path, so that a mistake in it shows before the long work and not after.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        let file = Self(path.to_owned());
        file.probe().with_context(|| file.failure())?;
        Ok(file)
    }

    /// Replaces the file in one step, so that a failure leaves an earlier one as it was.
    pub(crate) fn write(&self, contents: &[u8]) -> Result<()> {
        let written = if self.is_stream() {
            fs::write(&self.0, contents)
        } else {
            self.replace(contents)
        };
        written.with_context(|| self.failure())
    }

    fn probe(&self) -> Result<()> {
        let ends_as_folder = self.0.to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!self.0.is_dir() && !ends_as_folder, "it is a folder");
        ensure!(
            !fs::metadata(&self.0).is_ok_and(|old| old.permissions().readonly()),
            "it is read-only"
        );
        if !self.is_stream() {
            // The error's own text would name the temporary file, which the user has never heard of.
            temporary_beside(&self.target()?).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
                kind => kind.into(),
            })?;
        }
        Ok(())
    }

    fn replace(&self, contents: &[u8]) -> io::Result<()> {
        let target = self.target()?;
        let mut temporary = temporary_beside(&target)?;
        if let Ok(old) = fs::metadata(&target) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.as_file_mut().write_all(contents)?;
        temporary.as_file().sync_all()?;
        temporary.persist(target)?;
        Ok(())
    }

    /// A pipe or a device must be written into, since renaming a file over it would destroy it.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.0).is_ok_and(|existing| !existing.is_file())
    }

    /// The file itself, and not a symbolic link to it.
    fn target(&self) -> io::Result<PathBuf> {
        fs::canonicalize(&self.0).or_else(|_| std::path::absolute(&self.0))
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.0.display())
    }
}

/// A rename is atomic only within one file system, so the temporary file is made in the target's folder.
fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    // Opening it here gives it the permissions of any new file, where `tempfile` would keep it private.
    tempfile::Builder::new().make_in(target.parent().unwrap_or(target), |path| {
        fs::File::create_new(path)
    })
}
