//! Where an export's files come from.

use std::path::{Path, PathBuf};

use kernscope::Result;
use kernscope_platform::files;

use crate::error::invalid;

/// A tree of files, such as a folder, a repository or a web site. Its paths are relative, with slashes.
pub trait ExportFolder {
    /// Whether there is such a file. It need not be fetched.
    fn contains(&self, path: &str) -> Result<bool>;

    /// The text of a file that is there.
    fn read(&self, path: &str) -> Result<String>;

    /// The names of the files in a folder, as far as they can be listed.
    fn list(&self, _folder: &str) -> Vec<String> {
        Vec::new()
    }
}

/// A folder on this machine.
#[derive(Clone, Debug)]
pub struct LocalFolder {
    root: PathBuf,
}

impl LocalFolder {
    /// The folder at a path.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The top of the export that a folder or an ONNX file is in, and the path from there to it. Repositories keep
    /// their networks in a folder `onnx`, and the other files above it.
    pub fn around(path: &Path) -> Result<(Self, String)> {
        let path = std::path::absolute(path)?;
        let is_folder = files::metadata(&path)?.is_dir();
        let mut root = path.clone();
        if !is_folder {
            root.pop();
        }
        if root.ends_with("onnx") {
            root.pop();
        }
        let mut names = Vec::new();
        for name in path.iter().skip(root.iter().count()) {
            let not_unicode = || invalid("its name is not Unicode");
            names.push(name.to_str().ok_or_else(not_unicode)?);
        }
        Ok((Self::new(root), names.join("/")))
    }

    /// Where a file of the folder is.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }
}

impl ExportFolder for LocalFolder {
    fn contains(&self, path: &str) -> Result<bool> {
        Ok(files::metadata(self.path(path)).is_ok_and(|file| file.is_file()))
    }

    fn read(&self, path: &str) -> Result<String> {
        Ok(files::read_to_string(self.path(path))?)
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = files::read_dir(self.path(folder)).into_iter().flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.into_string().ok()).collect()
    }
}
