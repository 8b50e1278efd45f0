//! One repository's part of the cache that the Hub's clients share.
//!
//! ```text
//! models--OWNER--REPO/refs/REVISION           the commit that a branch or a tag last stood for
//! models--OWNER--REPO/blobs/ETAG              a file's contents, or a link into the cache's own `blobs/`
//! models--OWNER--REPO/snapshots/COMMIT/PATH   a relative link to a blob
//! models--OWNER--REPO/.no_exist/COMMIT/PATH   an empty file, for one that the commit does not have
//! .locks/models--OWNER--REPO/ETAG.lock        locked by whoever is writing that blob
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::client::{RemoteFile, is_hash};
use super::settings;
use crate::listener::Listener;
use crate::temporary_file::TemporaryFile;

pub(super) struct Cache {
    folder: PathBuf,
    lock_folder: PathBuf,
    listener: Listener,
}

/// What to do with a copy that the cache already has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Existing {
    Keep,
    Replace,
}

impl Cache {
    pub(super) fn of(repository: &str, listener: &Listener) -> Self {
        let root = settings::cache_folder();
        let name = format!("models--{}", repository.replace('/', "--"));
        Self {
            folder: root.join(&name),
            lock_folder: root.join(".locks").join(&name),
            listener: listener.clone(),
        }
    }

    pub(super) fn ref_file(&self, revision: &str) -> PathBuf {
        self.folder.join("refs").join(revision)
    }

    /// Where a file of a commit is, or would be.
    pub(super) fn snapshot_file(&self, commit: &str, path: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(path)
    }

    /// The file that records that a commit has no file at this path.
    pub(super) fn absence_file(&self, commit: &str, path: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(path)
    }

    pub(super) fn record_absence(&self, commit: &str, path: &str) -> io::Result<()> {
        let file = self.absence_file(commit, path);
        create_folder_of(&file)?;
        fs::write(file, [])
    }

    /// The commit that a revision stood for when the Hub was last asked.
    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        let is_commit = revision.len() == 40 && revision.bytes().all(|b| b.is_ascii_hexdigit());
        if is_commit {
            return Some(revision.to_owned());
        }
        let commit = fs::read_to_string(self.ref_file(revision)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_hash(commit))
    }

    pub(super) fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let path = self.ref_file(revision);
        let write = || {
            create_folder_of(&path)?;
            let mut temporary = TemporaryFile::beside(&path)?;
            // The Python client would take a newline for a part of the commit.
            temporary.file.write_all(commit.as_bytes())?;
            temporary.rename_to(&path)
        };
        write().with_context(|| self.unwritable())
    }

    /// Puts a file into its commit's snapshot. `download` is called only if no commit has the same contents.
    pub(super) fn add(
        &self,
        remote: &RemoteFile,
        existing: Existing,
        download: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let snapshot_file = self.snapshot_file(&remote.commit, &remote.path);
        let blob = self.folder.join("blobs").join(&remote.etag);
        let is_usable = |path: &Path| existing == Existing::Keep && has_size(path, remote.size);
        // This comes before the lock, so that a full cache may be read-only.
        if is_usable(&snapshot_file) {
            return Ok(());
        }
        let _lock = self.lock(remote).with_context(|| self.unwritable())?;
        if is_usable(&snapshot_file) {
            return Ok(());
        }

        let is_new = !is_usable(&blob);
        if is_new {
            let mut partial = start_blob(&blob).with_context(|| self.unwritable())?;
            download(&mut partial.file)?;
            partial
                .rename_to(&blob)
                .with_context(|| self.unwritable())?;
        }
        link(remote, &blob, &snapshot_file, is_new).with_context(|| self.unwritable())
    }

    /// Waits until no other process is writing the file's blob, and keeps them out until the result is dropped.
    fn lock(&self, remote: &RemoteFile) -> io::Result<File> {
        fs::create_dir_all(&self.lock_folder)?;
        let lock = File::create(self.lock_folder.join(format!("{}.lock", remote.etag)))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            self.listener.notice(format_args!(
                "waiting for another process that is downloading {}",
                remote.path.escape_debug()
            ));
            lock.lock()?;
        }
        Ok(lock)
    }

    fn unwritable(&self) -> String {
        format!("cannot write to the cache at {}", self.folder.display())
    }
}

/// Whether the file exists, and has this size if one is known.
fn has_size(path: &Path, size: Option<u64>) -> bool {
    fs::metadata(path)
        .is_ok_and(|file| file.is_file() && size.is_none_or(|size| size == file.len()))
}

/// The name is always the same, so that what a killed process left is removed by the next.
fn start_blob(blob: &Path) -> io::Result<TemporaryFile> {
    let partial = blob.with_added_extension("incomplete");
    create_folder_of(&partial)?;
    remove_if_present(&partial)?;
    TemporaryFile::create(partial)
}

/// Where there are no symbolic links, as on most of Windows, the snapshot holds the contents themselves.
fn link(remote: &RemoteFile, blob: &Path, snapshot_file: &Path, is_new: bool) -> io::Result<()> {
    create_folder_of(snapshot_file)?;
    remove_if_present(snapshot_file)?;

    let mut target = Path::new("..").join("..");
    target.extend(remote.path.matches('/').map(|_| ".."));
    target.extend(["blobs", &remote.etag]);
    if settings::may_link() && symlink(target, snapshot_file).is_ok() {
        return Ok(());
    }
    if is_new {
        return fs::rename(blob, snapshot_file);
    }
    // Another snapshot may link to a blob that was already there.
    let mut copy = TemporaryFile::beside(snapshot_file)?;
    io::copy(&mut File::open(blob)?, &mut copy.file)?;
    copy.rename_to(snapshot_file)
}

fn create_folder_of(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

fn remove_if_present(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
