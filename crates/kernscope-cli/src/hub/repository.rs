//! The files of one repository, in the cache and on the Hub.

use std::fs::{self, File, TryLockError};
use std::{fmt, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};

use super::download::{self, Failure};
use crate::console;

/// How often a download is started before its failure counts.
const ATTEMPTS: usize = 3;

pub(super) struct Repository(HFRepositorySync<RepoTypeModel>);

/// Where a file may come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Cache,
    Either,
    Hub,
}

impl Repository {
    pub(super) fn open(owner: &str, name: &str) -> Result<Self> {
        Ok(Self(HFClientSync::new()?.model(owner, name)))
    }

    /// Waits until no other process is fetching from the repository, and keeps them out until it is dropped.
    ///
    /// The client's own lock gives up after ten seconds, and then downloads again what has just arrived.
    pub(super) fn take_turn(&self) -> Result<File> {
        let folder = hf_hub::resolve_cache_dir().join(".locks");
        let path = folder.join(format!(
            "kernscope--{}--{}.lock",
            self.0.owner(),
            self.0.name()
        ));
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(&path));
        let lock =
            lock.with_context(|| format!("cannot write to the cache at {}", folder.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            console::notice(format_args!(
                "waiting for another process that is downloading {self}"
            ));
            lock.lock()?;
        }
        Ok(lock)
    }

    /// The file in the cache, or `None` if the repository is known to lack it.
    pub(super) fn get(&self, path: &str, how: Use) -> Result<Option<PathBuf>> {
        match (
            self.0
                .download_file()
                .filename(path)
                .local_files_only(true)
                .send(),
            how,
        ) {
            (Ok(file), Use::Cache | Use::Either) => Ok(Some(file)),
            (Err(HFError::EntryNotFound { .. }), Use::Cache) => Ok(None),
            (Err(error), Use::Cache) => Err(error.into()),
            _ => self.download(path, how == Use::Hub),
        }
    }

    fn download(&self, path: &str, replace: bool) -> Result<Option<PathBuf>> {
        let mut attempt = 1;
        loop {
            match download::run(&self.0, path, replace) {
                Ok(file) => return Ok(Some(file)),
                Err(Failure::Interrupted(why)) if attempt < ATTEMPTS => {
                    console::notice(format_args!(
                        "the download was interrupted, so it starts again: {why}"
                    ));
                }
                Err(Failure::Hub(HFError::EntryNotFound { .. })) => return Ok(None),
                Err(failure) => return Err(explain(failure)),
            }
            attempt += 1;
        }
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.repo_path())
    }
}

fn explain(failure: Failure) -> anyhow::Error {
    match failure {
        // The Hub does not tell a private repository from a missing one.
        Failure::Hub(HFError::AuthRequired { .. } | HFError::RepoNotFound { .. }) => {
            anyhow!("there is no such repository, or it is private and needs a token in HF_TOKEN")
        }
        Failure::Hub(error @ HFError::Request { .. }) => {
            anyhow!(
                "it is not cached, and the download failed: {}",
                anyhow::Error::from(error).root_cause()
            )
        }
        Failure::Hub(other) => anyhow!("{other}"),
        Failure::Interrupted(why) => anyhow!("the download failed {ATTEMPTS} times: {why}"),
        Failure::Stalled(patience) => {
            anyhow!("the download stalled: nothing came for {patience:?}")
        }
    }
}
