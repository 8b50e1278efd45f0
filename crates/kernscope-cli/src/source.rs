//! Finds the files that the `MODEL` argument stands for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::hub;

/// A model's file on this machine.
pub(crate) struct Source {
    pub(crate) file: PathBuf,
    /// The folder of inputs that comes with a model in the layout of ONNX's tests.
    pub(crate) test_data: Option<PathBuf>,
}

impl Source {
    /// Downloads the model if it is on the Hub and not yet cached.
    pub(crate) fn find(model: &Path) -> Result<Self> {
        if let Some(address) = model.to_str().and_then(|model| model.strip_prefix("hf:")) {
            let file = hub::fetch(address).with_context(|| model.display().to_string())?;
            return Ok(Self {
                file,
                test_data: None,
            });
        }
        if !model.is_dir() {
            return Ok(Self {
                file: model.to_owned(),
                test_data: None,
            });
        }
        let file = model.join("model.onnx");
        ensure!(
            file.exists(),
            "{}: it is a folder without a model.onnx",
            model.display()
        );
        Ok(Self {
            file,
            test_data: Some(model.join("test_data_set_0")).filter(|folder| folder.is_dir()),
        })
    }
}
