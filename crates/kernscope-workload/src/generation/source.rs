//! Finds the files that a language model's path or address stands for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kernscope_text::{Export, LocalFolder};

use crate::hub::{self, ExportChoice};
use crate::listener::Listener;
use crate::model_files::ModelFiles;

/// One variant of an exported language model, on this machine.
#[derive(Clone)]
pub struct ExportSource {
    /// What the user called it, with any variant. It is the title of its reports.
    pub name: String,
    pub(super) export: Export,
    pub(super) folder: LocalFolder,
    /// If it is from the Hub, the address of its repository at its commit.
    pinned_address: Option<String>,
    hub_files: Vec<PathBuf>,
}

impl ExportSource {
    /// Finds a variant in a folder or on the Hub, from which it is downloaded if the cache lacks it.
    pub fn find(argument: &Path, variant: Option<&str>, listener: &Listener) -> Result<Self> {
        let name = match variant {
            Some(variant) => format!("{} ({})", argument.display(), variant.escape_debug()),
            None => argument.display().to_string(),
        };
        let choose: ExportChoice = &|folder, start| Export::find(folder, start, variant);
        let found = match argument.to_str().filter(|text| hub::is_address(text)) {
            Some(address) => Self::on_hub(name, address, choose, listener),
            None => Self::on_disk(name, argument, choose),
        };
        found.with_context(|| argument.display().to_string())
    }

    fn on_hub(
        name: String,
        address: &str,
        choose: ExportChoice<'_>,
        listener: &Listener,
    ) -> Result<Self> {
        let fetched = hub::fetch_export(address, choose, listener)?;
        Ok(Self {
            name,
            export: fetched.export,
            folder: fetched.snapshot,
            pinned_address: Some(fetched.pinned_address),
            hub_files: fetched.also_read,
        })
    }

    fn on_disk(name: String, path: &Path, choose: ExportChoice<'_>) -> Result<Self> {
        let (folder, start) = LocalFolder::around(path)?;
        Ok(Self {
            name,
            export: choose(&folder, &start)?,
            folder,
            pinned_address: None,
            hub_files: Vec::new(),
        })
    }

    /// The files of the same export in full precision, if this is a variant and it has those.
    pub(super) fn in_full_precision(&self, listener: &Listener) -> Result<Option<Self>> {
        let choose: ExportChoice = &|folder, _| {
            let mut export = self.export.clone();
            if let Some(networks) = export.networks.in_full_precision(folder)? {
                export.networks = networks;
            }
            Ok(export)
        };
        let mut found = match &self.pinned_address {
            Some(address) => Self::on_hub(String::new(), address, choose, listener)?,
            None => Self {
                export: choose(&self.folder, "")?,
                ..self.clone()
            },
        };
        if found.export.networks == self.export.networks {
            return Ok(None);
        }
        found.name = found.export.networks.decoder.clone();
        Ok(Some(found))
    }

    /// Its ONNX files.
    pub fn networks(&self) -> Vec<ModelFiles> {
        let files = |path| ModelFiles {
            model: self.folder.path(path),
            test_data: None,
            hub_files: self.hub_files.clone(),
        };
        self.export.networks.paths().map(files).collect()
    }

    /// Its configs and its tokenizer's files.
    pub fn text_files(&self) -> Vec<PathBuf> {
        let paths = self.export.text_paths();
        paths.map(|path| self.folder.path(path)).collect()
    }
}
