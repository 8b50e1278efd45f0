//! The tuner's choices for one adapter and driver, on disk. `docs/command.md` gives the format.
//!
//! A choice is only ever matched against the names of a call's candidates, so a file cannot make a result wrong.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kernscope_registry::{Call, Input};
use kernscope_tensor::{Error, Result};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const VERSION: u32 = 1;

pub(super) struct Cache {
    file: Option<PathBuf>,
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    adapter: String,
    driver: String,
    choices: BTreeMap<String, String>,
}

impl Cache {
    pub(super) fn open(folder: Option<&Path>, adapter: &str, driver: &str) -> Self {
        let name = format!(
            "tuning-{:016x}.json",
            digest(&format!("{adapter}\n{driver}"))
        );
        let adapter = adapter.to_owned();
        let driver = driver.to_owned();
        let choices = BTreeMap::new();
        let contents = Contents {
            version: VERSION,
            adapter,
            driver,
            choices,
        };
        let mut cache = Self {
            file: folder.map(|folder| folder.join(name)),
            contents,
        };
        cache.contents.choices = cache.saved().unwrap_or_default();
        cache
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.contents.choices.get(key).map(String::as_str)
    }

    /// Remembers a choice, even if it cannot be saved.
    pub(super) fn insert(&mut self, key: String, choice: String) -> Result<()> {
        // Another process may have added choices in the meantime.
        let saved = self.saved().unwrap_or_default();
        self.contents
            .choices
            .extend(saved.into_iter().chain([(key, choice)]));
        let Some(file) = &self.file else {
            return Ok(());
        };
        replace(file, &self.contents).map_err(|cause| Error::from(cause).at(file.display()))
    }

    /// Nothing if the file is absent, corrupt, of another version or for another device.
    fn saved(&self) -> Option<BTreeMap<String, String>> {
        let (saved, own): (Contents, _) = (
            serde_json::from_slice(&fs::read(self.file.as_ref()?).ok()?).ok()?,
            &self.contents,
        );
        (saved.version == VERSION && saved.adapter == own.adapter && saved.driver == own.driver)
            .then_some(saved.choices)
    }
}

/// Replaces the file in one step, so that a reader finds either the old or the new.
fn replace(file: &Path, contents: &Contents) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder)?;
    let temporary = NamedTempFile::new_in(folder)?;
    fs::write(&temporary, serde_json::to_vec_pretty(contents)?)?;
    Ok(temporary.persist(file).map(drop)?)
}

/// Names what the best choice depends on. Saved files hold this text, so a change to it needs a new version.
pub(super) fn key(kernel: &str, call: &Call) -> String {
    let view = |input: &Input| format!("{} by {:?}", input.ty(), input.layout.strides());
    let inputs = Vec::from_iter(call.inputs().iter().map(view)).join(", ");
    format!(
        "{kernel} {}: {inputs} to {}",
        call.op().fused_name(),
        call.outputs()[0]
    )
}

pub(super) fn describe(call: &Call) -> String {
    call.inputs()
        .iter()
        .fold(call.op().name().to_string(), |text, input| {
            format!("{text} {}", input.ty())
        })
}

/// FNV-1a. The standard library's hash may change with any release.
fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
