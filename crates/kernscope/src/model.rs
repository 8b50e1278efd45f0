//! ONNX models on a device.

use std::{fmt, path::Path, sync::Arc};

use kernscope_graph::{Tensor, Value};
use kernscope_onnx::{DataFiles, LinkPolicy, ModelMetadata, ModelNode, Port};
use kernscope_profiler::SourceNode;
use kernscope_runtime::{PlanCache, PlanOptions, Precision, QueuedRun, Selection};
use kernscope_tensor::{Bytes, Result, TensorType, ensure};

use crate::Device;
use crate::spelling::Spelling;

/// How a [`Model`] runs. By default every node runs in the type that the file gives it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions {
    precision: Precision,
    pub(crate) kept_in_f32: Vec<String>,
    kept: Vec<String>,
    follow_links: bool,
    pub(crate) spelling: Spelling,
}

impl ModelOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the arithmetic. The types of the inputs and outputs do not change.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// Runs the nodes that a pattern selects in `f32`, whatever the precision and their declared types.
    ///
    /// A pattern is a node's name, its operator, a layer or a module such as `layer.3`, or a line such as
    /// `model.py:42`, with `*` and `?` as wildcards. Each call adds one. One that selects no node is an error when the model is loaded.
    pub fn keep_f32(mut self, pattern: &str) -> Self {
        self.kept_in_f32.push(pattern.to_owned());
        self
    }

    /// Adds a tensor to the outputs, after the model's own. Each call adds one.
    ///
    /// Where no tensor has the name, it is a pattern as for [`ModelOptions::keep_f32`], and adds the results of
    /// the nodes that it selects. No kernel is fused across a tensor that is kept.
    ///
    /// A tensor inside a function is called `caller/name`. One inside a loop is the sequence of its values, and
    /// one in a branch that is not taken is absent. Those two need [`Model::run_values`].
    pub fn keep(mut self, name: &str) -> Self {
        self.kept.push(name.to_owned());
        self
    }

    /// Lets a file of external data be a link to anywhere. A model can then read any file that it came with a link to.
    pub fn follow_links(mut self, follow: bool) -> Self {
        self.follow_links = follow;
        self
    }

    /// Sets how the model's errors write the options that they advise.
    pub fn spelling(mut self, spelling: Spelling) -> Self {
        self.spelling = spelling;
        self
    }

    pub(crate) fn link_policy(&self) -> LinkPolicy {
        if self.follow_links {
            return LinkPolicy::Follow;
        }
        let option = self
            .spelling
            .pick("--follow-links or `follow_links`", "follow_links=True");
        LinkPolicy::Refuse { option }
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
pub struct Model(pub(crate) Arc<Loaded>);

/// What the clones of a [`Model`] share.
pub(crate) struct Loaded {
    pub(crate) device: Device,
    pub(crate) onnx: Arc<kernscope_onnx::Model>,
    pub(crate) options: ModelOptions,
    pub(crate) plans: PlanCache,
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
    ///
    /// Files of external data are mapped, not copied. They must lie in the model's folder or below it, and
    /// must not change while the model lives.
    pub fn load_with(
        device: &Device,
        path: impl AsRef<Path>,
        options: &ModelOptions,
    ) -> Result<Self> {
        let onnx = kernscope_onnx::Model::load_with(&path, options.link_policy())?;
        Self::new(device, onnx, options).map_err(|error| error.at(path.as_ref().display()))
    }

    /// Reads the contents of a model's file, and keeps them for the weights.
    pub fn from_bytes(
        device: &Device,
        contents: impl Into<Bytes>,
        options: &ModelOptions,
    ) -> Result<Self> {
        Self::new(
            device,
            kernscope_onnx::Model::from_bytes(contents)?,
            options,
        )
    }

    /// Like [`Model::from_bytes`], for a model whose external data the caller reads on demand. A weight is then in
    /// the host's memory only while it is uploaded.
    pub fn with_data_files(
        device: &Device,
        contents: impl Into<Bytes>,
        files: Arc<dyn DataFiles>,
        options: &ModelOptions,
    ) -> Result<Self> {
        let onnx = kernscope_onnx::Model::with_data_files(contents.into(), files)?;
        Self::new(device, onnx, options)
    }

    /// The inputs that a run must be given.
    pub fn inputs(&self) -> &[Port] {
        self.0.onnx.inputs()
    }

    /// The inputs for which the file has a default, and which a run may therefore be given or not.
    pub fn overridable_inputs(&self) -> &[Port] {
        self.0.onnx.overridable_inputs()
    }

    /// The outputs, in the order in which a run returns them.
    pub fn outputs(&self) -> &[Port] {
        self.0.onnx.outputs()
    }

    /// What the file says about itself, such as its producer and the properties that its exporter added.
    pub fn metadata(&self) -> Result<ModelMetadata> {
        self.0.onnx.metadata()
    }

    /// The nodes of the graph, then those of its subgraphs and of the functions that it uses.
    pub fn nodes(&self) -> Vec<ModelNode> {
        self.0.onnx.nodes()
    }

    /// The files of external data that a model's file names, relative to its folder, so that they can be
    /// fetched before it is loaded.
    pub fn external_files(path: impl AsRef<Path>) -> Result<Vec<String>> {
        kernscope_onnx::Model::external_files(path)
    }

    /// Checks the names and types of inputs as a run would, before any of them is on the device.
    pub fn check_inputs(&self, inputs: &[(&str, &TensorType)]) -> Result<()> {
        let types: Vec<_> = inputs
            .iter()
            .map(|&(name, ty)| (name, ty.clone().into()))
            .collect();
        self.0.onnx.match_inputs(&types).map(drop)
    }

    /// Queues a run on named inputs, which may come in any order, and returns its outputs.
    ///
    /// It does not wait for the run. It waits only for values that decide a shape or a branch.
    #[track_caller]
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
        let tensor = |(value, port): (Value, &Port)| {
            let place = format_args!("output '{}' needs `run_values`", port.name.escape_debug());
            value.into_tensor().map_err(|error| error.at(place))
        };
        self.start(inputs)?
            .outputs
            .into_iter()
            .zip(self.outputs())
            .map(tensor)
            .collect()
    }

    /// Like [`Model::run`], for a model that takes or gives sequences or optional values.
    #[track_caller]
    pub fn run_values(&self, inputs: &[(&str, Value)]) -> Result<Vec<Value>> {
        Ok(self.start(inputs)?.outputs)
    }

    /// Queues a run, and tells what became of each node that it reached. Steps count the kernels of a profile.
    #[track_caller]
    pub fn source_nodes(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
    ) -> Result<Vec<SourceNode>> {
        Ok(self.start(inputs)?.source_nodes())
    }

    pub(crate) fn new(
        device: &Device,
        mut onnx: kernscope_onnx::Model,
        options: &ModelOptions,
    ) -> Result<Self> {
        onnx.check_supported(&device.custom_ops())?;
        for name in &options.kept {
            let selection = Selection::of(name);
            let is_found = onnx.add_outputs(name, |node, operator, details| {
                selection.contains(node, operator, details)
            })?;
            ensure!(
                is_found,
                "it has no tensor and no node '{}' to keep",
                name.escape_debug()
            );
        }
        let mut plan = PlanOptions::default();
        plan.precision = options.precision;
        for pattern in &options.kept_in_f32 {
            let selection = Selection::of(pattern);
            ensure!(
                onnx.has_node(
                    |node, operator, details| selection.contains(node, operator, details)
                )?,
                "it has no node '{}' to keep in f32",
                pattern.escape_debug()
            );
            plan.keep_f32.add(pattern);
        }
        let plans = PlanCache::new(device.engine().clone(), plan);
        Ok(Self(Arc::new(Loaded {
            device: device.clone(),
            onnx: Arc::new(onnx),
            options: options.clone(),
            plans,
        })))
    }

    /// Checks named inputs, and puts them in the order of the model's ports.
    pub(crate) fn in_order(
        &self,
        inputs: &[(&str, impl Into<Value> + Clone)],
    ) -> Result<Vec<Value>> {
        let inputs: Vec<(_, Value)> = inputs
            .iter()
            .map(|(name, value)| (*name, value.clone().into()))
            .collect();
        let types: Vec<_> = inputs
            .iter()
            .map(|(name, value)| (*name, value.map(|x| x.ty().clone())))
            .collect();
        let positions = self.0.onnx.match_inputs(&types)?;
        let value_at = |position: Option<usize>| match position {
            Some(position) => inputs[position].1.clone(),
            None => Value::Absent,
        };
        Ok(positions.into_iter().map(value_at).collect())
    }

    #[track_caller]
    pub(crate) fn start(&self, inputs: &[(&str, impl Into<Value> + Clone)]) -> Result<QueuedRun> {
        let Loaded {
            device,
            onnx,
            plans,
            ..
        } = &*self.0;
        plans.run(&self.in_order(inputs)?, |recorder, inputs| {
            onnx.lower(recorder, inputs, &device.custom_ops())
        })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.onnx.fmt(f)
    }
}
