//! ONNX models on a device.

use std::{fmt, path::Path, sync::Arc};

use kernscope_graph::Tensor;
use kernscope_onnx::Port;
use kernscope_profiler::SourceNode;
use kernscope_runtime::{Plan, PlanCache, PlanOptions, Precision};
use kernscope_tensor::{Bytes, Result, TensorType};

use crate::Device;

/// How a [`Model`] runs. By default every node runs in the type that the file gives it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions {
    plan: PlanOptions,
}

impl ModelOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the arithmetic. The types of the inputs and outputs do not change.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.plan.precision = precision;
        self
    }
}

/// An ONNX model on a device. Clones share its weights and plans, and any number of threads can run it.
///
/// The first run with inputs of new shapes makes a plan for them, and later runs replay that plan.
///
/// ```
/// use kernscope::{Device, Model, ModelOptions};
///
/// # let file: &[u8] = b"\x08\x08\x3a\x2f\x0a\x0f\x0a\x01x\x12\x01y\x22\x07Softmax\x5a\x17\x0a\x01x\x12\x12\
/// #     \x0a\x10\x08\x01\x12\x0c\x0a\x06\x12\x04rows\x0a\x02\x08\x03\x62\x03\x0a\x01y\x42\x02\x10\x11";
/// // The file holds one Softmax node. `Model::load` takes a path instead.
/// let device = Device::cpu();
/// let model = Model::from_bytes(&device, file, &ModelOptions::new())?;
///
/// let x = device.tensor(&[7.0_f32, 7.0, f32::NEG_INFINITY], [1, 3])?;
/// let outputs = model.run(&[("x", &x)])?;
/// assert_eq!(outputs[0].to_vec::<f32>()?, [0.5, 0.5, 0.0]);
///
/// let error = model.run(&[("x", &x.reshape([3])?)]).unwrap_err();
/// assert_eq!(error.to_string(), "input 'x' is f32[3], but the model takes f32[rows, 3]");
/// # Ok::<(), kernscope::Error>(())
/// ```
#[derive(Clone)]
pub struct Model(Arc<Loaded>);

struct Loaded {
    device: Device,
    onnx: kernscope_onnx::Model,
    plans: PlanCache,
}

const _: () = {
    const fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<Model>();
};

impl Model {
    /// Reads a model's file, with the default options.
    ///
    /// One error lists all the operators that are not supported, so register custom ops before loading.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(device, path, &ModelOptions::new())
    }

    /// Reads a model's file. Errors start with the path.
    pub fn load_with(device: &Device, path: impl AsRef<Path>, options: &ModelOptions) -> Result<Self> {
        let onnx = kernscope_onnx::Model::load(&path)?;
        Self::new(device, onnx, options).map_err(|error| error.at(path.as_ref().display()))
    }

    /// Reads the contents of a model's file, and keeps them for the weights.
    pub fn from_bytes(device: &Device, contents: impl Into<Bytes>, options: &ModelOptions) -> Result<Self> {
        Self::new(device, kernscope_onnx::Model::from_bytes(contents)?, options)
    }

    /// The inputs that a run must be given.
    pub fn inputs(&self) -> &[Port] {
        self.0.onnx.inputs()
    }

    /// The outputs, in the order in which a run returns them.
    pub fn outputs(&self) -> &[Port] {
        self.0.onnx.outputs()
    }

    /// Checks the names and types of inputs as a run would, before any of them is on the device.
    pub fn check_inputs(&self, inputs: &[(&str, &TensorType)]) -> Result<()> {
        self.0.onnx.match_inputs(inputs).map(drop)
    }

    /// Queues a run on named inputs, which may come in any order, and returns its outputs.
    ///
    /// It does not wait for the run. It waits for an input only if that input's values decide a shape.
    #[track_caller]
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
        let inputs = self.in_order(inputs)?;
        self.plan(&inputs)?.run(&inputs)
    }

    /// What becomes of each node in the plan for these inputs. Nothing is run.
    pub fn source_nodes(&self, inputs: &[(&str, &Tensor)]) -> Result<Vec<SourceNode>> {
        Ok(self.plan(&self.in_order(inputs)?)?.source_nodes().to_vec())
    }

    fn new(device: &Device, onnx: kernscope_onnx::Model, options: &ModelOptions) -> Result<Self> {
        onnx.check_supported(&device.custom_ops())?;
        let plans = PlanCache::new(device.engine().clone(), options.plan);
        Ok(Self(Arc::new(Loaded { device: device.clone(), onnx, plans })))
    }

    fn in_order<'t>(&self, inputs: &[(&str, &'t Tensor)]) -> Result<Vec<&'t Tensor>> {
        let types: Vec<_> = inputs.iter().map(|&(name, tensor)| (name, tensor.ty())).collect();
        Ok(self.0.onnx.match_inputs(&types)?.into_iter().map(|position| inputs[position].1).collect())
    }

    fn plan(&self, inputs: &[&Tensor]) -> Result<Arc<Plan>> {
        let Loaded { device, onnx, plans } = &*self.0;
        plans.plan(inputs, |recorder, inputs| onnx.lower(recorder, inputs, &device.custom_ops()))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.onnx.fmt(f)
    }
}
