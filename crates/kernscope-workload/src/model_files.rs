//! Finds the files that a model's path or address stands for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::config_files;
#[cfg(not(target_family = "wasm"))]
use crate::hub;
use crate::listener::Listener;

/// How many of a folder's models an error lists.
const MAX_LISTED: usize = 12;

/// A model's files on this machine, apart from its external data.
#[derive(Clone)]
pub struct ModelFiles {
    /// The ONNX file.
    pub model: PathBuf,
    /// The folder of inputs that comes with a model in the layout of ONNX's tests.
    pub test_data: Option<PathBuf>,
    /// What else is read to find a model on the Hub: the token, and the cache's records.
    pub hub_files: Vec<PathBuf>,
}

impl ModelFiles {
    /// Downloads the model if it is on the Hub and the cache lacks its current commit.
    pub(crate) fn find(argument: &Path, listener: &Listener) -> Result<Self> {
        Self::find_unnamed(argument, listener).with_context(|| argument.display().to_string())
    }

    fn find_unnamed(argument: &Path, listener: &Listener) -> Result<Self> {
        let mut files = Self {
            model: argument.to_owned(),
            test_data: None,
            hub_files: Vec::new(),
        };
        #[cfg(not(target_family = "wasm"))]
        if let Some(address) = argument.to_str().filter(|text| hub::is_address(text)) {
            let fetched = hub::fetch(address, listener)?;
            files.model = fetched.model;
            files.hub_files = fetched.also_read;
            return Ok(files);
        }
        if argument.is_dir() {
            files.model = model_in_folder(argument, listener)?;
            files.test_data = Some(argument.join("test_data_set_0")).filter(|data| data.is_dir());
        }
        Ok(files)
    }

    /// The `config.json` and `preprocessor_config.json` that describe the model, where it has them.
    pub fn configs(&self) -> Vec<PathBuf> {
        let found = config_files::NAMES.map(|name| config_files::find(&self.model, name));
        found.into_iter().flatten().collect()
    }

    /// The files of the test data that hold inputs.
    pub fn test_inputs(&self) -> Vec<PathBuf> {
        let mut files = match &self.test_data {
            Some(folder) => files_with_extension(folder, "pb"),
            None => Vec::new(),
        };
        files.retain(|file| file_name(file).starts_with("input_"));
        files
    }
}

/// The model under one of the usual names, or else the only one there is.
fn model_in_folder(folder: &Path, listener: &Listener) -> Result<PathBuf> {
    let subfolder = folder.join("onnx");
    for usual in [folder.join("model.onnx"), subfolder.join("model.onnx")] {
        if usual.exists() {
            return Ok(usual);
        }
    }

    let mut models = files_with_extension(folder, "onnx");
    models.extend(files_with_extension(&subfolder, "onnx"));
    match &models[..] {
        [only] => {
            listener.notice(format_args!(
                "using {}, the only model in the folder",
                file_name(only).escape_debug()
            ));
            Ok(only.clone())
        }
        [] if !files_with_extension(folder, "safetensors").is_empty() => bail!(
            "it is a folder without a model.onnx; its safetensors files hold only weights, so export the model to ONNX"
        ),
        [] => bail!("it is a folder without a model.onnx or any other .onnx file"),
        several => bail!(
            "it is a folder without a model.onnx; name one of its {} models: {}",
            several.len(),
            list(several, folder)
        ),
    }
}

fn list(models: &[PathBuf], folder: &Path) -> String {
    let mut names = Vec::new();
    for model in models.iter().take(MAX_LISTED) {
        let relative = model.strip_prefix(folder).unwrap_or(model);
        names.push(relative.to_string_lossy().escape_debug().to_string());
    }
    if models.len() > MAX_LISTED {
        names.push("...".to_owned());
    }
    names.join(", ")
}

/// In sorted order, and without hidden files such as the `._model.onnx` that macOS leaves in archives.
fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| {
        let found = file.extension().unwrap_or_default();
        found.eq_ignore_ascii_case(extension) && file.is_file() && !file_name(file).starts_with('.')
    });
    files.sort();
    files
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
