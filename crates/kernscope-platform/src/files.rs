//! The file system.

pub use std::fs::{
    File, canonicalize, create_dir_all, metadata, read, read_dir, read_link, read_to_string, write,
};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::NamedTempFile;

/// Replaces a file in one step, so that a reader finds either the old contents or the new. Makes its folder.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    create_dir_all(folder)?;
    let temporary = NamedTempFile::new_in(folder)?;
    write(&temporary, contents)?;
    temporary.persist(path)?;
    Ok(())
}

/// A user's file that is complete on the disk, under a temporary name. Dropping it removes it.
pub struct StagedFile {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl StagedFile {
    /// Writes the contents that are to be at `path`. They get the permissions of a file that is there already.
    pub fn write(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        // A temporary file of the usual kind could be read only by its owner.
        let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = metadata(path) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::new(temporary.as_file());
        contents(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        let path = path.to_owned();
        Ok(Self { temporary, path })
    }

    /// Puts it at its path in one step.
    pub fn commit(self) -> io::Result<()> {
        self.temporary.persist(self.path)?;
        Ok(())
    }
}

/// Waits for the lock of a file, which other processes share. Dropping the result releases it.
pub fn lock(path: &Path) -> io::Result<File> {
    create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}

/// Maps a file into memory. It must not change while the bytes live.
#[expect(unsafe_code, reason = "a mapping is unsound if its file changes")]
pub fn map(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path)?;
    // SAFETY: the mapping is read-only, and loading a model states that its files must not change while it
    // lives. Any bytes are valid elements, and no offset or size is taken from them.
    let mapping = unsafe { memmap2::Mmap::map(&file) }?;
    Ok(Bytes::from_owner(mapping))
}
