//! A model on a device together with its inputs: what every command that runs a model starts from.

use std::time::{Duration, Instant};

use anyhow::Result;
use kernscope::{Device, HostTensor, Model, ModelOptions, SourceNode, Tensor};

use crate::arguments::{Precision, WorkloadArguments};
use crate::inputs::{self, Input};
use crate::source::Source;
use crate::{console, device};

pub(crate) struct Workload {
    pub(crate) device: Device,
    pub(crate) model: Model,
    pub(crate) inputs: Vec<Input>,
    /// The time that opening the device and reading the model took. A download is no part of it.
    pub(crate) load_time: Duration,
}

impl Workload {
    pub(crate) fn open(arguments: &WorkloadArguments) -> Result<Self> {
        let source = Source::find(&arguments.model)?;
        let options = match arguments.precision {
            Some(Precision::F16) => ModelOptions::new().precision(kernscope::Precision::F16),
            Some(Precision::F32) | None => ModelOptions::new(),
        };
        let start = Instant::now();
        let device = device::open(arguments.device.as_deref())?;
        device.set_strict(arguments.strict);
        let model = Model::load_with(&device, &source.file, &options)?;
        let load_time = start.elapsed();
        let inputs = inputs::gather(&model, &arguments.inputs, source.test_data.as_deref())?;
        Ok(Self { device, model, inputs, load_time })
    }

    /// Opens a workload whose times will be reported, and warns if they will mislead.
    pub(crate) fn open_for_timing(arguments: &WorkloadArguments) -> Result<Self> {
        let workload = Self::open(arguments)?;
        if cfg!(debug_assertions) {
            console::notice("this is a debug build, so times on the host are too long; build with --release");
        }
        Ok(workload)
    }

    /// One whole run: it uploads the inputs, runs the model, and waits until the outputs are on the host.
    pub(crate) fn run(&self) -> kernscope::Result<Vec<HostTensor>> {
        let outputs = self.with_uploaded_inputs(|inputs| self.model.run(inputs))?;
        self.device.download(&outputs.iter().collect::<Vec<_>>())
    }

    /// What becomes of each of the model's nodes in a run.
    pub(crate) fn source_nodes(&self) -> kernscope::Result<Vec<SourceNode>> {
        self.with_uploaded_inputs(|inputs| self.model.source_nodes(inputs))
    }

    fn with_uploaded_inputs<T>(
        &self,
        work: impl FnOnce(&[(&str, &Tensor)]) -> kernscope::Result<T>,
    ) -> kernscope::Result<T> {
        let uploads = self.inputs.iter().map(|input| self.device.upload(&input.value));
        let tensors = uploads.collect::<kernscope::Result<Vec<_>>>()?;
        work(&self.inputs.iter().map(|input| input.name.as_str()).zip(&tensors).collect::<Vec<_>>())
    }
}
