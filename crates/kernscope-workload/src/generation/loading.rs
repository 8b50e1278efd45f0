//! Puts a language model on a device.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kernscope::{DType, Device, Model, Port};
use kernscope_text::TextModel;

use super::source::ExportSource;
use crate::device::{self, DeviceOptions};
use crate::listener::Listener;
use crate::loading::{ComputeType, LoadOptions};

/// A part of the name of each operator that takes quantised weights.
const QUANTISED_OPERATORS: [&str; 5] = ["NBits", "Bnb4", "Integer", "uantize", "QLinear"];

/// A language model on a device, with what it takes to load it again in another way.
#[derive(Clone)]
pub struct LoadedTextModel {
    /// Where the model came from.
    pub source: ExportSource,
    /// How it was loaded.
    pub options: LoadOptions,
    /// Where it runs.
    pub device: Device,
    /// The model itself.
    pub model: TextModel,
    /// The time that opening the device and reading the model took. A download is no part of it.
    pub load_time: Duration,
    networks: Vec<Model>,
}

impl LoadedTextModel {
    /// Opens a device, and loads the model on it.
    pub fn open(
        source: &ExportSource,
        device: &DeviceOptions,
        options: &LoadOptions,
        listener: &Listener,
    ) -> Result<Self> {
        let start = Instant::now();
        let device = device::open(device, listener)?;
        let mut loaded = Self::on(&device, source, options, listener)?;
        loaded.load_time = start.elapsed();
        Ok(loaded)
    }

    /// Loads the model on a device that is already open.
    pub fn on(
        device: &Device,
        source: &ExportSource,
        options: &LoadOptions,
        listener: &Listener,
    ) -> Result<Self> {
        let loaded = Self::quietly(device, source, options)?;
        if let Some(warning) = loaded.model.token_model().warning() {
            listener.warning(warning);
        }
        Ok(loaded)
    }

    pub(super) fn quietly(
        device: &Device,
        source: &ExportSource,
        options: &LoadOptions,
    ) -> Result<Self> {
        let start = Instant::now();
        let mut networks = Vec::new();
        let mut unused_patterns = options.kept_in_f32.clone();
        let model = TextModel::new(&source.export, |path| {
            let load = |options: &LoadOptions| {
                Model::load_with(device, source.folder.path(path), &options.model_options())
            };
            // A pattern may select nodes in only one of several networks, and loading the others would refuse it.
            let mut own_options = options.clone();
            if source.export.networks.paths().count() > 1 {
                own_options.kept_in_f32.retain(|pattern| {
                    let mut alone = options.clone();
                    alone.kept_in_f32 = vec![pattern.clone()];
                    load(&alone).is_ok()
                });
            }
            unused_patterns.retain(|pattern| !own_options.kept_in_f32.contains(pattern));
            let network = load(&own_options)?;
            networks.push(network.clone());
            Ok(network)
        });
        let model = model.with_context(|| source.name.clone())?;
        if let Some(pattern) = unused_patterns.first() {
            let pattern = pattern.escape_debug();
            bail!("{}: it has no node '{pattern}' to keep in f32", source.name);
        }
        Ok(Self {
            source: source.clone(),
            options: options.clone(),
            device: device.clone(),
            model,
            load_time: start.elapsed(),
            networks,
        })
    }

    pub(super) fn has_quantised_weights(&self) -> bool {
        let mut nodes = self.networks.iter().flat_map(Model::nodes);
        nodes.any(|node| {
            let mut parts = QUANTISED_OPERATORS.iter();
            parts.any(|part| node.operator.contains(part))
        })
    }

    /// Whether it was loaded in half precision, or keeps its cache or its logits so.
    pub(super) fn is_in_half_precision(&self) -> bool {
        let is_half = |port: &Port| matches!(port.dtype, Some(DType::F16 | DType::BF16));
        let mut outputs = self.networks.iter().flat_map(Model::outputs);
        self.options.precision == Some(ComputeType::F16) || outputs.any(is_half)
    }
}
