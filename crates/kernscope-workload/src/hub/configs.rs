//! Fetches the configs that describe a model, from which made-up inputs take their sizes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cache::{Cache, Existing};
use super::client::{Client, Patience};
use super::failure::Failure;
use crate::config_files;

/// Puts into the cache the configs that a model has at a commit. The cache also remembers which it has not, so
/// the Hub is asked about each file only once.
pub(super) fn fetch(client: &Client, cache: &Cache, commit: &str, model: &str) -> Result<()> {
    for name in config_files::NAMES {
        for path in paths(model, name) {
            let exists = fetch_file(client, cache, commit, &path)
                .with_context(|| format!("cannot fetch {}", path.escape_debug()))?;
            if exists {
                break;
            }
        }
    }
    Ok(())
}

/// The cache's records of the configs that a model lacks.
pub(super) fn absence_files(cache: &Cache, commit: &str, model: &str) -> Vec<PathBuf> {
    let paths = config_files::NAMES
        .iter()
        .flat_map(|name| paths(model, name));
    paths
        .map(|path| cache.absence_file(commit, &path))
        .collect()
}

/// Returns whether the repository has the file.
fn fetch_file(client: &Client, cache: &Cache, commit: &str, path: &str) -> Result<bool> {
    if cache.snapshot_file(commit, path).is_file() {
        return Ok(true);
    }
    if cache.absence_file(commit, path).is_file() {
        return Ok(false);
    }
    match client.look_up(commit, path, Patience::Brief) {
        Ok(remote) => {
            cache.add(&remote, Existing::Keep, |file| {
                client.download(&remote, file)
            })?;
            Ok(true)
        }
        Err(error) if matches!(error.downcast_ref(), Some(Failure::NoSuchFile { .. })) => {
            // A full cache may be read-only, and the record only saves a request.
            cache.record_absence(commit, path).ok();
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// The places of a config as paths in the repository, which have slashes on every system.
fn paths(model: &str, name: &str) -> Vec<String> {
    let places = config_files::places(Path::new(model), name);
    let with_slashes = |place: &PathBuf| {
        let text = place.to_string_lossy();
        text.replace(std::path::MAIN_SEPARATOR, "/")
    };
    places.iter().map(with_slashes).collect()
}
