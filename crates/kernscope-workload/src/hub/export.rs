//! Fetches one variant of a language model, with its tokenizer and configs, and none of the others.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kernscope::{Error, ErrorKind};
use kernscope_text::{Export, ExportFolder, LocalFolder};

use super::cache::Existing;
use super::client::{Client, Patience};
use super::failure::Failure;
use super::{HubModel, Version, is_damage, is_hub_failure, settings};
use crate::listener::Listener;

/// Picks an export, given the repository and the path in it that the address has.
pub(crate) type ExportChoice<'a> = &'a dyn Fn(&dyn ExportFolder, &str) -> kernscope::Result<Export>;

/// An export that is in the cache with all its networks.
pub(crate) struct FetchedExport {
    pub(crate) export: Export,
    pub(crate) snapshot: LocalFolder,
    /// The address of the repository at the export's commit.
    pub(crate) pinned_address: String,
    /// The other files that fetching it reads.
    pub(crate) also_read: Vec<PathBuf>,
}

/// Brings the cache up to date if the Hub can be reached, and otherwise uses what it has.
pub(crate) fn fetch_export(
    address: &str,
    choose: ExportChoice<'_>,
    listener: &Listener,
) -> Result<FetchedExport> {
    let model = HubModel::at(address, listener)?;
    let cached = cached_export(&model, choose);
    let (commit, export) = match (settings::offline_variable(), cached) {
        (Some(variable), cached) => cached.with_context(|| format!("{variable} is set"))?,
        (None, Ok(cached)) => match download(&model, choose, Patience::Brief) {
            Err(error) if is_hub_failure(&error) => {
                listener.notice(format_args!(
                    "using the cached commit {:.7}, because {error:#}",
                    cached.0
                ));
                cached
            }
            current => current?,
        },
        (None, Err(_)) => download(&model, choose, Patience::Full)?,
    };
    let revision_file = model.cache.ref_file(&model.address.revision);
    Ok(FetchedExport {
        export,
        snapshot: LocalFolder::new(model.cache.snapshot_file(&commit, "")),
        pinned_address: format!("hf:{}@{commit}", model.address.repository),
        also_read: vec![revision_file, settings::token_file()],
    })
}

/// The commit that the revision last stood for and its export, if the cache has all the networks.
fn cached_export(model: &HubModel, choose: ExportChoice<'_>) -> Result<(String, Export)> {
    let commit = model.cache.commit(&model.address.revision);
    let commit = commit.with_context(super::not_cached)?;
    let snapshot = LocalFolder::new(model.cache.snapshot_file(&commit, ""));
    let export = choose(&snapshot, &model.address.path).with_context(super::not_cached)?;
    for path in export.networks.paths() {
        let version = Version {
            commit: commit.clone(),
            path: path.to_owned(),
        };
        model.require_external_data(&version, |data| {
            ensure!(snapshot.contains(data)?, super::not_cached());
            Ok(())
        })?;
    }
    Ok((commit, export))
}

fn download(
    model: &HubModel,
    choose: ExportChoice<'_>,
    patience: Patience,
) -> Result<(String, Export)> {
    let revision = &model.address.revision;
    let repository = RemoteFolder {
        model,
        client: Client::new(&model.address.repository, &model.listener)?,
        patience,
        commit: OnceCell::new(),
        failure: RefCell::new(None),
    };
    if model.cache.commit(revision).as_ref() == Some(revision) {
        repository.commit.get_or_init(|| revision.clone());
    }
    let export = choose(&repository, &model.address.path)
        .map_err(|error| repository.failure.take().unwrap_or_else(|| error.into()))?;
    // It is said before the networks are downloaded, which may take long.
    ensure!(
        export.text("tokenizer.json").is_some(),
        "it has no tokenizer.json"
    );
    for path in export.networks.paths() {
        match repository.fetch_network(path, Existing::Keep) {
            Err(error) if is_damage(&error) => {
                model.listener.notice(format_args!(
                    "the cached copy is damaged, so it is fetched again: {error:#}"
                ));
                repository.fetch_network(path, Existing::Replace)?;
            }
            fetched => fetched?,
        }
    }
    // The revision moves last, so that an update that fails leaves the earlier commit in use.
    let commit = repository.revision().to_owned();
    if let Err(error) = model.cache.set_commit(revision, &commit) {
        model.listener.warning(format_args!("{error:#}"));
    }
    Ok((commit, export))
}

/// A repository on the Hub, at the commit that its first answer names.
struct RemoteFolder<'a> {
    model: &'a HubModel,
    client: Client,
    patience: Patience,
    commit: OnceCell<String>,
    /// The cause of the last error, of which the library's own type keeps only the message.
    failure: RefCell<Option<anyhow::Error>>,
}

impl RemoteFolder<'_> {
    fn revision(&self) -> &str {
        self.commit.get().unwrap_or(&self.model.address.revision)
    }

    /// The cache remembers what a commit has and lacks, so the Hub is asked about each file only once.
    fn has(&self, path: &str) -> Result<bool> {
        let cache = &self.model.cache;
        if let Some(commit) = self.commit.get() {
            if cache.snapshot_file(commit, path).is_file() {
                return Ok(true);
            }
            if cache.absence_file(commit, path).is_file() {
                return Ok(false);
            }
        }
        let error = match self.client.look_up(self.revision(), path, self.patience) {
            Ok(remote) => {
                self.commit.get_or_init(|| remote.commit);
                return Ok(true);
            }
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Failure::NoSuchFile { commit }) => {
                if let Some(commit) = commit {
                    self.commit.get_or_init(|| commit.clone());
                }
                if let Some(commit) = self.commit.get() {
                    // A full cache may be read-only, and the record only saves a request.
                    cache.record_absence(commit, path).ok();
                }
                Ok(false)
            }
            Some(Failure::NoSuchRevision) => {
                Err(error.context(format!("revision '{}'", self.revision())))
            }
            _ => Err(error),
        }
    }

    /// Puts a file that the repository has into the cache, and returns where it is.
    fn fetch(&self, path: &str, existing: Existing) -> Result<PathBuf> {
        let commit = self.revision();
        let file = self.model.cache.snapshot_file(commit, path);
        if existing == Existing::Replace || !file.is_file() {
            let remote = self.client.look_up(commit, path, Patience::Full)?;
            self.model.add_at(&self.client, &remote, commit, existing)?;
        }
        Ok(file)
    }

    fn fetch_network(&self, path: &str, existing: Existing) -> Result<()> {
        self.fetch(path, existing)?;
        let version = Version {
            commit: self.revision().to_owned(),
            path: path.to_owned(),
        };
        let fetch_data = |data: &str| self.fetch(data, existing).map(drop);
        self.model.require_external_data(&version, fetch_data)
    }

    fn for_library<T>(&self, result: Result<T>) -> kernscope::Result<T> {
        result.map_err(|cause| {
            let error = Error::new(ErrorKind::Io, format_args!("{cause:#}"));
            self.failure.replace(Some(cause));
            error
        })
    }
}

impl ExportFolder for RemoteFolder<'_> {
    fn contains(&self, path: &str) -> kernscope::Result<bool> {
        self.for_library(self.has(path))
    }

    fn read(&self, path: &str) -> kernscope::Result<String> {
        let file = self.for_library(self.fetch(path, Existing::Keep))?;
        Ok(fs::read_to_string(file)?)
    }
}
