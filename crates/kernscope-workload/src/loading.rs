//! Reads a model from wherever it is, and puts it on a device.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kernscope::{Bytes, DataFiles, Device, Model, ModelOptions, Outline, Precision, Spelling};
use web_time::Instant;

use crate::device::{self, DeviceOptions};
use crate::listener::Listener;
use crate::model_files::ModelFiles;

/// A model that can be loaded any number of times.
#[derive(Clone)]
pub struct ModelSource {
    /// What the user called it, which is the title of its reports.
    pub name: String,
    contents: ModelContents,
}

#[derive(Clone)]
enum ModelContents {
    Files(ModelFiles),
    Bytes(Bytes),
    BytesWithData(Bytes, Arc<dyn DataFiles>),
}

impl ModelSource {
    /// Finds a file, the model in a folder, or a model on the Hub, which is downloaded if the cache lacks it.
    pub fn find(argument: &Path, listener: &Listener) -> Result<Self> {
        Ok(Self {
            name: argument.display().to_string(),
            contents: ModelContents::Files(ModelFiles::find(argument, listener)?),
        })
    }

    /// A model whose file is in memory. It can have no external data.
    pub fn from_bytes(name: &str, contents: Bytes) -> Self {
        Self {
            name: name.to_owned(),
            contents: ModelContents::Bytes(contents),
        }
    }

    /// A model whose file is in memory, and whose external data is read on demand.
    pub fn with_data_files(name: &str, contents: Bytes, files: Arc<dyn DataFiles>) -> Self {
        Self {
            name: name.to_owned(),
            contents: ModelContents::BytesWithData(contents, files),
        }
    }

    /// The model's files, unless it is in memory.
    pub fn files(&self) -> Option<&ModelFiles> {
        match &self.contents {
            ModelContents::Files(files) => Some(files),
            ModelContents::Bytes(_) | ModelContents::BytesWithData(..) => None,
        }
    }

    /// Reads the model for a device.
    pub fn load(&self, device: &Device, options: &ModelOptions) -> kernscope::Result<Model> {
        match &self.contents {
            ModelContents::Files(files) => Model::load_with(device, &files.model, options),
            ModelContents::Bytes(bytes) => Model::from_bytes(device, bytes.clone(), options),
            ModelContents::BytesWithData(bytes, files) => {
                Model::with_data_files(device, bytes.clone(), files.clone(), options)
            }
        }
    }

    /// What the model holds, whether or not it would load.
    pub fn outline(&self, device: &Device, options: &ModelOptions) -> kernscope::Result<Outline> {
        match &self.contents {
            ModelContents::Files(files) => Outline::read(device, &files.model, options),
            ModelContents::Bytes(bytes) | ModelContents::BytesWithData(bytes, _) => {
                Outline::from_bytes(device, bytes.clone())
            }
        }
    }
}

/// A type to compute in, in place of those that the model declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComputeType {
    /// Every node of a half-precision model runs in `f32`.
    F32,
    /// Matmuls and convolutions of `f32` round their operands to `f16`, and keep their sums in `f32`.
    F16,
}

/// How a model is loaded.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The type to compute in, if not the declared ones.
    pub precision: Option<ComputeType>,
    /// Patterns for the nodes that run in `f32` in any case.
    pub kept_in_f32: Vec<String>,
    /// Further tensors to return as outputs.
    pub kept: Vec<String>,
    /// Whether external data may be links to files outside the model's folder.
    pub follow_links: bool,
    /// How the model's errors write the options that they advise.
    pub spelling: Spelling,
}

impl LoadOptions {
    /// The same options in the library's terms.
    pub fn model_options(&self) -> ModelOptions {
        let mut options = ModelOptions::new()
            .follow_links(self.follow_links)
            .spelling(self.spelling);
        match self.precision {
            Some(ComputeType::F16) => options = options.precision(Precision::F16),
            Some(ComputeType::F32) => options = options.keep_f32("*"),
            None => {}
        }
        for pattern in &self.kept_in_f32 {
            options = options.keep_f32(pattern);
        }
        for name in &self.kept {
            options = options.keep(name);
        }
        options
    }
}

/// A model on a device, with what it takes to load it again in another way.
#[derive(Clone)]
pub struct LoadedModel {
    /// Where the model came from.
    pub source: ModelSource,
    /// How it was loaded.
    pub options: LoadOptions,
    /// Where it runs.
    pub device: Device,
    /// The model itself.
    pub model: Model,
    /// The time that opening the device and reading the model took. A download is no part of it.
    pub load_time: Duration,
}

impl LoadedModel {
    /// Opens a device, and loads the model on it.
    pub fn open(
        source: &ModelSource,
        device: &DeviceOptions,
        options: &LoadOptions,
        listener: &Listener,
    ) -> Result<Self> {
        let start = Instant::now();
        let device = device::open(device, listener)?;
        let mut loaded = Self::on(&device, source, options)?;
        loaded.load_time = start.elapsed();
        Ok(loaded)
    }

    /// Loads the model on a device that is already open.
    pub fn on(device: &Device, source: &ModelSource, options: &LoadOptions) -> Result<Self> {
        let start = Instant::now();
        let model = source.load(device, &options.model_options())?;
        Ok(Self {
            source: source.clone(),
            options: options.clone(),
            device: device.clone(),
            model,
            load_time: start.elapsed(),
        })
    }
}
