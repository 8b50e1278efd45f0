//! A model on a device together with its inputs: what every command that runs a model starts from.

use std::time::{Duration, Instant};

use anyhow::Result;
use kernscope::{Device, HostTensor, Model, ModelOptions, SourceNode, TensorInfo, Value};

use crate::arguments::{Precision, WorkloadArguments};
use crate::inputs::{self, Input};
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
        Self::open_with(arguments, &[], &[])
    }

    /// Like [`Workload::open`]. `kept` names further tensors to return as outputs, and `saved` supplies any
    /// inputs that the arguments do not.
    pub(crate) fn open_with(
        arguments: &WorkloadArguments,
        kept: &[String],
        saved: &[(String, HostTensor)],
    ) -> Result<Self> {
        let files = arguments.model_files()?;
        let options = model_options(arguments, kept);

        let start = Instant::now();
        let device = device::open(&arguments.device)?;
        device.set_strict(arguments.strict);
        let model = Model::load_with(&device, &files.model, &options)?;
        let load_time = start.elapsed();

        let test_data = files.test_data.as_deref();
        let inputs = inputs::gather(&model, &arguments.inputs, saved, test_data)?;
        Ok(Self {
            device,
            model,
            inputs,
            load_time,
        })
    }

    /// Opens a workload whose times will be reported, and warns if they will mislead.
    pub(crate) fn open_for_timing(arguments: &WorkloadArguments) -> Result<Self> {
        let workload = Self::open(arguments)?;
        if cfg!(debug_assertions) {
            console::notice(
                "this is a debug build, so times on the host are too long; build with --release",
            );
        }
        Ok(workload)
    }

    /// One whole run: it uploads the inputs, runs the model, and waits until the outputs are on the host.
    ///
    /// The tensors of an output `y` that is a sequence are named `y[0]`, `y[1]` and so on.
    pub(crate) fn run(&self) -> kernscope::Result<Vec<(String, HostTensor)>> {
        let outputs = self.model.run_values(&self.upload_inputs()?)?;
        let mut names = Vec::new();
        for (port, value) in self.model.outputs().iter().zip(&outputs) {
            if let Value::Tensor(_) = value {
                names.push(port.name.clone());
            } else {
                let indices = 0..value.tensors().len();
                names.extend(indices.map(|index| format!("{}[{index}]", port.name)));
            }
        }
        let tensors: Vec<_> = outputs.iter().flat_map(Value::tensors).collect();
        let values = self.device.download(&tensors)?;
        Ok(names.into_iter().zip(values).collect())
    }

    pub(crate) fn describe_inputs(&self) -> Vec<TensorInfo> {
        self.inputs
            .iter()
            .map(|Input { name, value }| TensorInfo::new(name, value.dtype(), value.shape()))
            .collect()
    }

    /// What becomes of each of the model's nodes in a run.
    pub(crate) fn source_nodes(&self) -> kernscope::Result<Vec<SourceNode>> {
        self.model.source_nodes(&self.upload_inputs()?)
    }

    pub(crate) fn upload_inputs(&self) -> kernscope::Result<Vec<(&str, Value)>> {
        self.inputs
            .iter()
            .map(|input| Ok((&*input.name, self.device.upload(&input.value)?.into())))
            .collect()
    }
}

fn model_options(arguments: &WorkloadArguments, kept: &[String]) -> ModelOptions {
    let mut options = ModelOptions::new().follow_links(arguments.follow_links);
    match arguments.precision {
        Some(Precision::F16) => options = options.precision(kernscope::Precision::F16),
        Some(Precision::F32) => options = options.keep_f32("*"),
        None => {}
    }
    for pattern in &arguments.kept_in_f32 {
        options = options.keep_f32(pattern);
    }
    for name in kept {
        options = options.keep(name);
    }
    options
}
