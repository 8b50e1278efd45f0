//! Turns the flags into the options of `kernscope-workload`, and opens the workload that they describe.

use anyhow::Result;
use kernscope::Reference;
use kernscope_workload::{
    ComputeType, DeviceOptions, InputOptions, LoadOptions, LoadedModel, ModelSource, Workload,
};

use crate::arguments::{Precision, WorkloadArguments};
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
        self.open_with(&self.load_options())
    }

    pub(crate) fn open_with(&self, options: &LoadOptions) -> Result<Workload> {
        Workload::new(
            self.load(options)?,
            &self.input_options(),
            &console::listener(),
        )
    }

    /// Opens the workload for a comparison, whose reference may supply inputs.
    pub(crate) fn open_for(&self, reference: Option<&mut Reference>) -> Result<Workload> {
        let loaded = self.load(&self.load_options())?;
        Workload::for_reference(
            loaded,
            &self.input_options(),
            reference,
            &console::listener(),
        )
    }

    pub(crate) fn load_options(&self) -> LoadOptions {
        LoadOptions {
            precision: self.precision.map(|precision| match precision {
                Precision::F32 => ComputeType::F32,
                Precision::F16 => ComputeType::F16,
            }),
            kept_in_f32: self.kept_in_f32.clone(),
            kept: Vec::new(),
            follow_links: self.follow_links,
        }
    }

    fn load(&self, options: &LoadOptions) -> Result<LoadedModel> {
        LoadedModel::open(
            self.source()?,
            &self.device_options(),
            options,
            &console::listener(),
        )
    }

    fn device_options(&self) -> DeviceOptions {
        DeviceOptions {
            choice: self.device.choice.clone(),
            portable: self.device.portable,
            disabled: self.device.disabled.clone(),
            tune: self.device.tune,
            strict: self.strict,
        }
    }

    fn input_options(&self) -> InputOptions {
        InputOptions {
            tensors: Vec::new(),
            in_order: Vec::new(),
            archive: self.inputs.archive.clone(),
            files: self.inputs.files.clone(),
            dims: self.inputs.dims.clone(),
        }
    }
}
