//! Fetches models from the Hugging Face Hub, through the cache that its other clients use.

mod download;
mod repository;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kernscope::{Device, ErrorKind, Model, ModelOptions, Outline};
use repository::{Repository, Use};

use crate::console;

/// Where repositories keep their model, in the order in which to look.
const USUAL_PATHS: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

/// The cached file for `OWNER/REPO[/PATH]`, which is downloaded with its external data if it is not there.
///
/// A cached file is used without asking the Hub. So it works offline, and two profiles are of one model.
pub(crate) fn fetch(address: &str) -> Result<PathBuf> {
    // Each part becomes a part of a path in the cache, which must not lead out of it.
    let plain = address
        .split(['/', '\\'])
        .all(|part| !matches!(part, "" | "." | ".."));
    let (owner, name, paths) = match address.splitn(3, '/').collect::<Vec<_>>()[..] {
        [owner, name] if plain => (owner, name, USUAL_PATHS.to_vec()),
        [owner, name, path] if plain => (owner, name, vec![path]),
        _ => bail!("write a model on the Hub as hf:OWNER/REPO or hf:OWNER/REPO/PATH"),
    };
    let repository = Repository::open(owner, name)?;
    let how = match gather(&repository, &paths, Use::Cache) {
        Ok(file) => return Ok(file),
        Err(error) if is_damage(&error) => {
            console::notice(format_args!(
                "the cached copy is damaged, so it is fetched again: {error:#}"
            ));
            Use::Hub
        }
        Err(_) => Use::Either,
    };
    let _turn = repository.take_turn()?;
    gather(&repository, &paths, how)
}

/// The model's file, once it and its external data are in the cache and can be read.
fn gather<'p>(repository: &Repository, paths: &[&'p str], how: Use) -> Result<PathBuf> {
    let present = |&path: &&'p str| {
        repository
            .get(path, how)
            .map(|file| Some((path, file?)))
            .transpose()
    };
    let Some((path, file)) = paths.iter().find_map(present).transpose()? else {
        bail!(
            "found no {} there; name the model's file, as in hf:{repository}/PATH",
            paths.join(" or ")
        );
    };
    let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    let locations = Model::external_files(&file)?;
    for data in locations
        .iter()
        .map(|location| format!("{folder}{location}"))
    {
        let fetched = repository
            .get(&data, how)
            .and_then(|file| file.context("the repository lacks it"));
        fetched.with_context(|| format!("its external data '{}'", data.escape_debug()))?;
    }
    if !locations.is_empty() {
        check_external_data(&file)?;
    }
    Ok(file)
}

/// Whether links may be followed is left to the load that counts. This one reads no weight.
fn check_external_data(model: &Path) -> kernscope::Result<()> {
    Outline::read(
        &Device::cpu(),
        model,
        &ModelOptions::new().follow_links(true),
    )
    .map(drop)
}

fn is_damage(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<kernscope::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::Invalid)
}
