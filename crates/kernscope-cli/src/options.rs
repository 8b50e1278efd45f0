//! Turns the flags into the options of `kernscope-workload`, and opens the workload that they describe.

use anyhow::Result;
use kernscope::{MakeUpOptions, Reference, Spelling};
use kernscope_workload::{
    ComputeType, DeviceOptions, InputOptions, LoadOptions, LoadedModel, ModelSource, Workload,
};

use crate::arguments::{LoadingArguments, Precision, WorkloadArguments};
use crate::console;

impl WorkloadArguments {
    /// The model that `MODEL` stands for. It is found once, so that all of a command sees one commit of a model
    /// on the Hub.
    pub(crate) fn source(&self) -> Result<&ModelSource> {
        if let Some(source) = self.found_source.get() {
            return Ok(source);
        }
        let source = ModelSource::find(&self.model, &console::listener())?;
        Ok(self.found_source.get_or_init(|| source))
    }

    pub(crate) fn open(&self) -> Result<Workload> {
        self.open_with(&self.loading.load_options())
    }

    pub(crate) fn open_with(&self, options: &LoadOptions) -> Result<Workload> {
        let loaded = self.load(&self.loading.fastest_device(), options)?;
        Workload::new(loaded, &self.input_options(), &console::listener())
    }

    /// Opens the workload for a task that examines the GPU's kernels, and so takes even a software adapter. The
    /// reference of a comparison may supply inputs.
    pub(crate) fn open_for(&self, reference: Option<&mut Reference>) -> Result<Workload> {
        let loaded = self.load(&self.loading.device_options(), &self.loading.load_options())?;
        Workload::for_reference(
            loaded,
            &self.input_options(),
            reference,
            &console::listener(),
        )
    }

    fn load(&self, device: &DeviceOptions, options: &LoadOptions) -> Result<LoadedModel> {
        LoadedModel::open(self.source()?, device, options, &console::listener())
    }

    fn input_options(&self) -> InputOptions {
        let mut make_up = MakeUpOptions::new();
        for (name, size) in &self.inputs.dims {
            make_up = make_up.dim(name, *size);
        }
        for (name, shape) in &self.inputs.shapes {
            make_up = make_up.shape(name, shape);
        }
        for (name, values) in &self.inputs.values {
            make_up = make_up.values(name, values.iter().copied());
        }
        InputOptions {
            tensors: Vec::new(),
            in_order: Vec::new(),
            archive: self.inputs.archive.clone(),
            archive_in_memory: None,
            files: self.inputs.files.clone(),
            make_up,
        }
    }
}

impl LoadingArguments {
    pub(crate) fn load_options(&self) -> LoadOptions {
        LoadOptions {
            precision: self.precision.map(|precision| match precision {
                Precision::F32 => ComputeType::F32,
                Precision::F16 => ComputeType::F16,
            }),
            kept_in_f32: self.kept_in_f32.clone(),
            kept: Vec::new(),
            follow_links: self.follow_links,
            spelling: Spelling::Flags,
        }
    }

    /// Where the only adapter is a software driver, the default is the CPU backend.
    pub(crate) fn fastest_device(&self) -> DeviceOptions {
        DeviceOptions {
            avoid_software: true,
            ..self.device_options()
        }
    }

    pub(crate) fn device_options(&self) -> DeviceOptions {
        DeviceOptions {
            choice: self.device.choice.clone(),
            portable: self.device.portable,
            disabled: self.device.disabled.clone(),
            tune: self.device.tune,
            strict: self.strict,
            avoid_software: false,
        }
    }
}
