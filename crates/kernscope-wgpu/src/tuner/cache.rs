//! The tuner's choices for one adapter and driver, on disk. `docs/command.md` gives the format.
//!
//! A choice is only ever matched against the names of a call's candidates, so a file cannot make a result wrong.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use kernscope_platform::files;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Error, Result};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

pub(super) struct TuningCache {
    /// Without one, the choices last only as long as the device.
    path: Option<PathBuf>,
    contents: TuningFile,
}

#[derive(Serialize, Deserialize)]
struct TuningFile {
    version: u32,
    adapter: String,
    driver: String,
    /// The name of a candidate for each [`key`].
    choices: BTreeMap<String, String>,
}

impl TuningCache {
    pub(super) fn open(folder: Option<&Path>, adapter: &str, driver: &str) -> Self {
        let device_digest = digest(&format!("{adapter}\n{driver}"));
        let file_name = format!("tuning-{device_digest:016x}.json");
        let mut cache = Self {
            path: folder.map(|folder| folder.join(file_name)),
            contents: TuningFile {
                version: VERSION,
                adapter: adapter.to_owned(),
                driver: driver.to_owned(),
                choices: BTreeMap::new(),
            },
        };
        cache.merge_saved_choices();
        cache
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.contents.choices.get(key).map(String::as_str)
    }

    /// Remembers a choice, even if it cannot be saved.
    pub(super) fn insert(&mut self, key: String, choice: String) -> Result<()> {
        // Another process may have added choices in the meantime.
        self.merge_saved_choices();
        self.contents.choices.insert(key, choice);
        let Some(path) = &self.path else {
            return Ok(());
        };
        self.contents
            .write(path)
            .map_err(|cause| Error::from(cause).at(path.display()))
    }

    /// Ignores a file that is absent, corrupt, of another version or for another device.
    fn merge_saved_choices(&mut self) {
        if let Some(path) = &self.path
            && let Ok(saved) = TuningFile::read(path)
            && saved.version == VERSION
            && saved.adapter == self.contents.adapter
            && saved.driver == self.contents.driver
        {
            self.contents.choices.extend(saved.choices);
        }
    }
}

impl TuningFile {
    fn read(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&files::read(path)?)?)
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        files::replace(path, &serde_json::to_vec_pretty(self)?)
    }
}

/// Names what the best choice depends on. Saved files hold this text, so a change to it needs a new version.
pub(super) fn key(kernel: &str, call: &Call) -> String {
    let describe = |input: &Input| format!("{} by {:?}", input.ty(), input.layout.strides());
    let inputs: Vec<_> = call.inputs().iter().map(describe).collect();
    let op = call.op().fused_name();
    let output = &call.outputs()[0];
    format!("{kernel} {op}: {} to {output}", inputs.join(", "))
}

/// FNV-1a. The standard library's hash may change with any release.
fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
