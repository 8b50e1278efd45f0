//! Fetches models from the Hugging Face Hub, through the cache that its other clients use.
//!
//! The Hub is asked once which commit the revision stands for, and every file is then taken from that commit.

mod address;
mod cache;
mod client;
mod configs;
mod expansion;
mod export;
mod failure;
mod settings;

use std::path::{Path, PathBuf};

use address::Address;
pub(crate) use address::is_address;
use anyhow::{Context, Result, bail, ensure};
use cache::{Cache, Existing};
use client::{Client, Patience, RemoteFile};
pub(crate) use export::{ExportChoice, fetch_export};
pub(crate) use failure::Failure;
use kernscope::{Device, ErrorKind, Model, ModelOptions, Outline};

use crate::listener::Listener;

/// A model that is in the cache with all its external data.
pub(crate) struct Fetched {
    pub(crate) model: PathBuf,
    /// The other files that fetching it reads.
    pub(crate) also_read: Vec<PathBuf>,
}

/// A model's file at one commit.
#[derive(Clone, PartialEq)]
struct Version {
    commit: String,
    path: String,
}

/// The model at an address, on the Hub and in the cache.
struct HubModel {
    address: Address,
    cache: Cache,
    listener: Listener,
}

/// Brings the cache up to date if the Hub can be reached, and otherwise uses what it has.
pub(crate) fn fetch(address: &str, listener: &Listener) -> Result<Fetched> {
    let model = HubModel::at(address, listener)?;
    let version = model.choose_version()?;
    let mut also_read = configs::absence_files(&model.cache, &version.commit, &version.path);
    also_read.push(model.cache.ref_file(&model.address.revision));
    also_read.push(settings::token_file());
    Ok(Fetched {
        model: model.file(&version),
        also_read,
    })
}

impl HubModel {
    fn at(address: &str, listener: &Listener) -> Result<Self> {
        let address = Address::parse(address, &settings::endpoint())?;
        Ok(Self {
            cache: Cache::of(&address.repository, listener),
            address,
            listener: listener.clone(),
        })
    }

    fn choose_version(&self) -> Result<Version> {
        let cached = self.cached_version();
        if let Some(variable) = settings::offline_variable() {
            return cached.with_context(|| format!("{variable} is set"));
        }
        match cached {
            Ok(cached) => self.refresh(cached),
            Err(error) if is_damage(&error) => {
                self.listener.notice(format_args!(
                    "the cached copy is damaged, so it is fetched again: {error:#}"
                ));
                self.download_current(None, Existing::Replace)
            }
            Err(_) => self.download_current(None, Existing::Keep),
        }
    }

    /// The version that the revision last stood for, if the cache has all its files and they can be read.
    fn cached_version(&self) -> Result<Version> {
        let commit = self.cache.commit(&self.address.revision);
        let commit = commit.with_context(not_cached)?;
        let mut candidates = self.address.candidates.iter();
        let path = candidates.find(|path| self.cache.snapshot_file(&commit, path).is_file());
        let version = Version {
            path: path.with_context(not_cached)?.clone(),
            commit,
        };
        self.require_external_data(&version, |path| {
            let file = self.cache.snapshot_file(&version.commit, path);
            ensure!(file.is_file(), not_cached());
            Ok(())
        })?;
        Ok(version)
    }

    /// The current version, or else the cached one if the Hub cannot give it.
    fn refresh(&self, cached: Version) -> Result<Version> {
        // A commit never changes, though a candidate that is preferred to the cached one might exist.
        if cached.commit == self.address.revision && cached.path == self.address.candidates[0] {
            return Ok(cached);
        }
        match self.download_current(Some(&cached), Existing::Keep) {
            Err(error) if is_hub_failure(&error) => {
                self.listener.notice(format_args!(
                    "using the cached commit {:.7}, because {error:#}",
                    cached.commit
                ));
                Ok(cached)
            }
            current => current,
        }
    }

    /// Asks for the current version, and downloads it unless it is the `cached` one.
    fn download_current(&self, cached: Option<&Version>, existing: Existing) -> Result<Version> {
        let client = Client::new(&self.address.repository, &self.listener)?;
        let patience = match cached {
            Some(_) => Patience::Brief,
            None => Patience::Full,
        };
        let model = self.look_up_model(&client, patience)?;
        let current = Version {
            commit: model.commit.clone(),
            path: model.path.clone(),
        };
        if cached == Some(&current) {
            self.fetch_configs(&client, &current);
            return Ok(current);
        }

        self.add_at(&client, &model, &current.commit, existing)?;
        self.require_external_data(&current, |path| {
            let data = client.look_up(&current.commit, path, Patience::Full)?;
            self.add_at(&client, &data, &current.commit, existing)
        })?;
        self.fetch_configs(&client, &current);
        // The revision moves last, so that an update that fails leaves the earlier commit in use.
        if let Err(error) = self
            .cache
            .set_commit(&self.address.revision, &current.commit)
        {
            self.listener.warning(format_args!("{error:#}"));
        }
        if let Some(cached) = cached
            && cached.commit != current.commit
        {
            self.listener.notice(format_args!(
                "{} has moved from commit {:.7} to {:.7}",
                self.address.revision, cached.commit, current.commit
            ));
        }
        Ok(current)
    }

    /// Puts a file into the cache. It must be of this commit.
    fn add_at(
        &self,
        client: &Client,
        remote: &RemoteFile,
        commit: &str,
        existing: Existing,
    ) -> Result<()> {
        ensure!(
            remote.commit == commit,
            "the Hub gave commit {} in place of {commit}",
            remote.commit
        );
        self.cache
            .add(remote, existing, |file| client.download(remote, file))
    }

    /// A failure is only a warning, since the model may well run without its configs.
    fn fetch_configs(&self, client: &Client, version: &Version) {
        if let Err(error) = configs::fetch(client, &self.cache, &version.commit, &version.path) {
            self.listener.warning(format_args!("{error:#}"));
        }
    }

    /// The first of the address's candidates that the repository has.
    fn look_up_model(&self, client: &Client, patience: Patience) -> Result<RemoteFile> {
        let mut revision = self.address.revision.clone();
        for path in &self.address.candidates {
            let error = match client.look_up(&revision, path, patience) {
                Ok(model) => return Ok(model),
                Err(error) => error,
            };
            match error.downcast_ref() {
                Some(Failure::NoSuchFile {
                    commit: Some(commit),
                }) => revision.clone_from(commit),
                Some(Failure::NoSuchFile { commit: None }) => {}
                Some(Failure::NoSuchRevision) => {
                    return Err(error.context(format!("revision '{revision}'")));
                }
                _ => return Err(error),
            }
        }
        bail!(
            "found no {} there; name the model's file, as in hf:{}/PATH",
            self.address.candidates.join(" or "),
            self.address.repository
        )
    }

    /// Calls `provide` with the path in the repository of each file of external data, and then checks that the
    /// files are long enough.
    fn require_external_data(
        &self,
        version: &Version,
        provide: impl Fn(&str) -> Result<()>,
    ) -> Result<()> {
        let model = self.file(version);
        let locations = Model::external_files(&model)?;
        for location in &locations {
            let path = match version.path.rsplit_once('/') {
                Some((folder, _)) => format!("{folder}/{location}"),
                None => location.clone(),
            };
            provide(&path)
                .with_context(|| format!("its external data '{}'", path.escape_debug()))?;
        }
        if !locations.is_empty() {
            check_sizes_of_weights(&model)?;
        }
        Ok(())
    }

    fn file(&self, version: &Version) -> PathBuf {
        self.cache.snapshot_file(&version.commit, &version.path)
    }
}

/// This reads no weight, so it can leave the rules on links to the real load.
fn check_sizes_of_weights(model: &Path) -> kernscope::Result<()> {
    let options = ModelOptions::new().follow_links(true);
    Outline::read(&Device::cpu(), model, &options).map(drop)
}

fn not_cached() -> String {
    let folder = settings::cache_folder();
    format!("it is not in the cache at {}", folder.display())
}

/// Whether the Hub could not say what it has, so that a cached copy may stand in.
fn is_hub_failure(error: &anyhow::Error) -> bool {
    let failure = error.downcast_ref::<Failure>();
    failure.is_some_and(|failure| !failure.is_absence())
}

fn is_damage(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<kernscope::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::Invalid)
}
