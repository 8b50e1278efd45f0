//! Output files, which are written whole or not at all.

use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, Result, bail, ensure};

use crate::temporary_file::TemporaryFile;

/// The most symbolic links that Linux follows in a row. A longer chain is taken for a loop.
const MAX_LINKS: usize = 40;

/// A path that was found to be writable. Nothing changes there until [`OutputFile::write`].
pub struct OutputFile {
    /// The path as the user wrote it.
    path: PathBuf,
    /// The regular file that a write makes or replaces, with all links resolved. A pipe or a device has none:
    /// it is written into, since renaming a file over it would destroy it.
    target: Option<PathBuf>,
}

impl OutputFile {
    /// Tries the path, so that a mistake in it shows before the long work and not after.
    pub fn check(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            target: writable_target(path).with_context(|| cannot_write(path))?,
        })
    }

    /// Replaces the file in one step, so that a failure leaves an earlier one as it was.
    pub fn write(&self, contents: &[u8]) -> Result<()> {
        let written = match &self.target {
            Some(target) => replace(target, contents),
            None => fs::write(&self.path, contents),
        };
        written.with_context(|| cannot_write(&self.path))
    }

    /// The regular file that a write makes or replaces, which need not exist yet.
    pub fn target(&self) -> Option<&Path> {
        self.target.as_deref()
    }
}

/// Checks that a folder exists or can be made, and that it will be where its path seems to say.
pub fn check_folder(folder: &Path) -> Result<()> {
    let check = || {
        for ancestor in path::absolute(folder)?.ancestors() {
            if ancestor.exists() {
                ensure!(ancestor.is_dir(), "{} is a file", ancestor.display());
                return try_creating_beside(&ancestor.join("file"));
            }
            // `new/..` passes for a new folder, and is the current one as soon as `new` has been made.
            ensure!(
                !ancestor.ends_with(".."),
                "it has `..` after a folder that does not exist"
            );
        }
        Ok(())
    };
    check().with_context(|| cannot_write(folder))
}

/// The path, and then what each symbolic link leads to in turn. The last need not exist.
pub fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1)
}

/// How an error about an output starts.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn writable_target(path: &Path) -> Result<Option<PathBuf>> {
    let ends_as_folder = path.to_string_lossy().ends_with(path::is_separator);
    ensure!(!path.is_dir() && !ends_as_folder, "it is a folder");
    let target = match fs::metadata(path) {
        Ok(existing) if existing.permissions().readonly() => bail!("it is read-only"),
        Ok(existing) if !existing.is_file() => return Ok(None),
        Ok(_) => fs::canonicalize(path)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => new_target(path)?,
        Err(error) => return Err(error.into()),
    };
    try_creating_beside(&target)?;
    Ok(Some(target))
}

/// Where a file that does not exist yet will be. The path may be a link to there.
fn new_target(path: &Path) -> Result<PathBuf> {
    let end = link_chain(path).last().unwrap_or_default();
    let end = path::absolute(end)?;
    let folder = end.parent().and_then(|folder| folder.canonicalize().ok());
    match (folder, end.file_name()) {
        (Some(folder), Some(name)) => Ok(folder.join(name)),
        _ => bail!("its folder does not exist"),
    }
}

fn try_creating_beside(target: &Path) -> Result<()> {
    drop(TemporaryFile::beside(target)?);
    Ok(())
}

fn replace(target: &Path, contents: &[u8]) -> io::Result<()> {
    let mut temporary = TemporaryFile::beside(target)?;
    if let Ok(old) = fs::metadata(target) {
        temporary.file.set_permissions(old.permissions())?;
    }
    temporary.file.write_all(contents)?;
    temporary.rename_to(target)
}
