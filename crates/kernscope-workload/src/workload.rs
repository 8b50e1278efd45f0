//! A model on a device together with its inputs: what every task that runs a model starts from.

use anyhow::Result;
use kernscope::{Error, HostTensor, MadeUpInputs, Reference, SourceNode, TensorInfo, Value};

use crate::inputs::{self, Input, InputOptions};
use crate::listener::Listener;
use crate::loading::LoadedModel;

/// A model on a device, with a value for each of its inputs.
#[derive(Clone)]
pub struct Workload {
    /// The model and its device.
    pub loaded: LoadedModel,
    /// The inputs, on the host.
    pub inputs: Vec<Input>,
    /// Where the tasks on this workload send their messages.
    pub listener: Listener,
    /// Its tensors have moved to `inputs`.
    made_up: MadeUpInputs,
}

impl Workload {
    /// Gathers the inputs that the options give, and makes up the rest.
    pub fn new(loaded: LoadedModel, options: &InputOptions, listener: &Listener) -> Result<Self> {
        Self::with_saved(loaded, options, &[], listener)
    }

    /// Like [`Workload::new`], for a comparison. Saved results may also hold the inputs that they were computed
    /// from, and their unnamed arrays get the names of the model's outputs.
    pub fn for_reference(
        loaded: LoadedModel,
        options: &InputOptions,
        reference: Option<&mut Reference>,
        listener: &Listener,
    ) -> Result<Self> {
        let Some(Reference::Saved(saved)) = reference else {
            return Self::new(loaded, options, listener);
        };
        let workload = Self::with_saved(loaded, options, saved, listener)?;
        inputs::name_outputs(saved, workload.loaded.model.outputs())?;
        Ok(workload)
    }

    /// `saved` supplies any inputs that the options do not.
    fn with_saved(
        loaded: LoadedModel,
        options: &InputOptions,
        saved: &[(String, HostTensor)],
        listener: &Listener,
    ) -> Result<Self> {
        let (inputs, made_up) = inputs::gather(&loaded, options, saved, listener)?;
        Ok(Self {
            inputs,
            made_up,
            loaded,
            listener: listener.clone(),
        })
    }

    pub(crate) fn has_made_up_inputs(&self) -> bool {
        !self.made_up.notices.is_empty()
    }

    /// One whole run: it uploads the inputs, runs the model, and waits until the outputs are on the host.
    ///
    /// The tensors of an output `y` that is a sequence are named `y[0]`, `y[1]` and so on.
    pub fn run(&self) -> kernscope::Result<Vec<(String, HostTensor)>> {
        self.run_unexplained().map_err(|error| self.explain(error))
    }

    /// Adds to the error of a run what would change the inputs, if any were made up and they may be its cause.
    pub fn explain(&self, error: Error) -> Error {
        self.made_up.explain(error)
    }

    fn run_unexplained(&self) -> kernscope::Result<Vec<(String, HostTensor)>> {
        let outputs = self.loaded.model.run_values(&self.upload_inputs()?)?;
        let mut names = Vec::new();
        for (port, value) in self.loaded.model.outputs().iter().zip(&outputs) {
            if let Value::Tensor(_) = value {
                names.push(port.name.clone());
            } else {
                let indices = 0..value.tensors().len();
                names.extend(indices.map(|index| format!("{}[{index}]", port.name)));
            }
        }
        let tensors: Vec<_> = outputs.iter().flat_map(Value::tensors).collect();
        let values = self.loaded.device.download(&tensors)?;
        Ok(names.into_iter().zip(values).collect())
    }

    /// The name and type of each input.
    pub fn describe_inputs(&self) -> Vec<TensorInfo> {
        self.inputs
            .iter()
            .map(|Input { name, value }| TensorInfo::new(name, value.dtype(), value.shape()))
            .collect()
    }

    /// What becomes of each of the model's nodes in a run.
    pub fn source_nodes(&self) -> kernscope::Result<Vec<SourceNode>> {
        self.loaded.model.source_nodes(&self.upload_inputs()?)
    }

    /// Queues a copy of the inputs to the device.
    pub fn upload_inputs(&self) -> kernscope::Result<Vec<(&str, Value)>> {
        self.inputs
            .iter()
            .map(|input| {
                Ok((
                    &*input.name,
                    self.loaded.device.upload(&input.value)?.into(),
                ))
            })
            .collect()
    }
}
