//! Remakes a generated folder only when the files that it was made from have changed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Holds a copy of the sources. They are small, and unlike their dates their contents survive a checkout.
const STAMP: &str = ".made-from";

/// Empties `folder` and calls `make` to fill it, unless it was last filled from these same `sources`.
pub(crate) fn refresh(
    folder: &Path,
    sources: &[PathBuf],
    make: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let read = |source: &PathBuf| {
        fs::read(source).with_context(|| format!("cannot read {}", source.display()))
    };
    let contents = sources
        .iter()
        .map(read)
        .collect::<Result<Vec<_>>>()?
        .join(&0);
    let stamp = folder.join(STAMP);
    if fs::read(&stamp).is_ok_and(|made_from| made_from == contents) {
        return Ok(());
    }
    eprintln!("Making {}.", folder.display());
    empty(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    make()?;
    // The stamp comes last, so that an interrupted attempt is made again.
    fs::write(&stamp, contents).with_context(|| format!("cannot write {}", stamp.display()))
}

fn empty(folder: &Path) -> std::io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn a_folder_is_remade_after_a_failure_or_a_change_and_not_otherwise() -> Result<()> {
        let scratch = std::env::temp_dir().join(format!("kernscope-stamp-{}", std::process::id()));
        let folder = scratch.join("made");
        let sources = [scratch.join("source")];
        let make = |file| refresh(&folder, &sources, || Ok(fs::write(folder.join(file), "")?));
        let present = || ["first", "second", "third"].map(|file| folder.join(file).exists());
        empty(&scratch)?;

        fs::write(&sources[0], "old")?;
        assert!(refresh(&folder, &sources, || bail!("interrupted")).is_err());
        make("first")?;
        make("second")?;
        assert_eq!(present(), [true, false, false]);

        fs::write(&sources[0], "new")?;
        make("third")?;
        assert_eq!(present(), [false, false, true]);
        Ok(fs::remove_dir_all(scratch)?)
    }
}
