//! The fields of a saved profile. `docs/profiling.md` describes them for readers of the JSON.
//!
//! Every field has a default and unknown ones are ignored, so the format can grow within one version.

use serde::{Deserialize, Serialize};

use crate::{
    GenerationProfile, Interval, Kernel, PeakMemory, Peaks, Span, Spread, Statistics, TensorInfo,
};

/// What one or more profiled runs add up to, in the form in which it is saved.
///
/// Times of kernels and layers are medians over the runs, or means if the GPU's timestamps are coarse. The timeline
/// and the accounting are those of the one run whose length was the median.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// The version of the format.
    pub version: u32,
    /// What was profiled, such as a model's path. It may be empty.
    pub title: String,
    /// The inputs that it was given.
    pub inputs: Vec<TensorInfo>,
    /// The axes of those inputs whose size the model leaves open.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_axes: Vec<OpenAxis>,
    /// The model's outputs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<TensorInfo>,
    /// The name of the device.
    pub device: String,
    /// Its driver, if it has one.
    pub driver: String,
    /// The time of a warm run without profiling, if one was measured, and otherwise `profiled_wall_ms`.
    pub wall_ms: f64,
    /// The runs behind `wall_ms`, if it was measured.
    pub unprofiled: Option<Statistics>,
    /// The time of the median profiled run.
    pub profiled_wall_ms: f64,
    /// How many profiled runs the kernels' times are taken from.
    pub runs: usize,
    /// Whether the times were seen to change between the earlier and the later runs.
    pub drifted: bool,
    /// The sum of the kernels' GPU times. `None` if they ran on the host, or if one could not be timed.
    pub gpu_ms: Option<f64>,
    /// The step of the GPU's timestamps, if it is coarse, as in a browser.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_step_ms: Option<f64>,
    /// How far such timestamps may have put `gpu_ms` off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_doubt_ms: Option<f64>,
    /// The spread over the runs of the time of all kernels, by the device's clock.
    pub spread: Option<Spread>,
    /// The time that opening the device and reading the model took.
    pub load_ms: Option<f64>,
    /// Where the time of the first run went, which plans, compiles and uploads the weights.
    pub first_run: Option<Accounting>,
    /// Where `profiled_wall_ms` went.
    pub accounting: Accounting,
    /// What the device can do, and what a timestamp costs on it.
    pub peaks: Option<Peaks>,
    /// The most bytes that were in use.
    pub peak_bytes: u64,
    /// What those bytes were.
    pub memory: PeakMemory,
    /// Reasons to trust the figures less. The terminal and the page both show this list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// Where better kernels could win time, largest first.
    pub opportunities: Vec<Opportunity>,
    /// What the model's owner could change, with the largest gain first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
    /// Changes that were tried, after a trial of the model as it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub what_if: Vec<WhatIfTrial>,
    /// The kernels, in the order in which they started.
    pub kernels: Vec<SavedKernel>,
    /// The scopes and the host's other work, in the order in which they started.
    pub spans: Vec<Span>,
    /// The tree of scopes and layers, with each parent before its children and their children.
    pub layers: Vec<Layer>,
    /// What became of each node of the model, if there was one.
    pub source_nodes: Vec<SourceNode>,
    /// The WGSL of each distinct shader.
    pub shaders: Vec<String>,
    /// If this is a decoding step of a language model, the rest of its generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<Box<GenerationProfile>>,
}

/// One step of a run in a [`Report`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SavedKernel {
    /// The kernel's description.
    #[serde(flatten)]
    pub kernel: Kernel,
    /// Its median time without the kernels nested in it, if that is valid.
    pub time_ms: Option<f64>,
    /// `gpu` or `host` for the clock that took the time, or else why there is none.
    pub clock: String,
    /// The spread of that time, if there were several runs and the clock is fine enough to show it.
    pub spread: Option<Spread>,
    /// If the timestamps are coarse, the time is a mean, and within this of the truth in 19 cases of 20.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt_ms: Option<f64>,
    /// What limits it, if the device's peaks are known.
    pub bound: Option<Bound>,
    /// The time that it would take at that limit, unless the report's kernels show that peak to be too low.
    pub ideal_ms: Option<f64>,
    /// Its time beyond that, without the cost of its timestamps.
    pub winnable_ms: Option<f64>,
    /// The programs that it launched.
    pub programs: Vec<SavedProgram>,
    /// Its index in [`Report::layers`], unless it belongs to none.
    pub layer: Option<usize>,
    /// The file and line that asked for it: of a script, or else of Rust code if it has no source nodes.
    pub caller: Option<String>,
    /// How many spans and kernels enclose it.
    pub depth: usize,
    /// When the host queued it, or ran it.
    pub host: Interval,
    /// When the GPU ran it, with the kernels nested in it.
    pub gpu: Option<Interval>,
    /// The bytes in use while it ran, with its scratch memory.
    pub bytes_in_use: u64,
}

/// A program that a [`SavedKernel`] launched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SavedProgram {
    /// Its label.
    pub name: String,
    /// Its median time, if that is valid.
    pub time_ms: Option<f64>,
    /// Its index in [`Report::shaders`], if it is a shader.
    pub shader: Option<usize>,
}

/// The limit that a kernel would meet first, if it were perfect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// The device's arithmetic.
    Compute,
    /// Its memory's bandwidth.
    Memory,
    /// The cost of a dispatch, which is more than that of the work.
    Launch,
}

/// The wall time of one run, in parts that add up to it.
///
/// A moment at which the GPU works counts as that, whatever the host does meanwhile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Accounting {
    /// Planning.
    pub plan_ms: f64,
    /// Compiling.
    pub compile_ms: f64,
    /// Uploads.
    pub upload_ms: f64,
    /// Kernels on the GPU.
    pub gpu_ms: f64,
    /// Kernels on the host: host steps, or all of them on the CPU backend.
    pub host_ms: f64,
    /// The rest, in which the device waits for the host to queue and submit work.
    pub idle_ms: f64,
    /// Downloads, and waits for values that decide a shape or a branch.
    pub download_ms: f64,
}

/// A scope, or a part of a model as its nodes' modules or names tell it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Layer {
    /// The last part of its path, such as `attention`.
    pub name: String,
    /// The index in [`Report::layers`] of the layer that holds it.
    pub parent: Option<usize>,
    /// How many kernels it holds, with those of its inner layers.
    pub kernels: usize,
    /// Their time, by the device's clock.
    pub time_ms: f64,
    /// The part of that which could be won.
    pub winnable_ms: f64,
}

/// A reason to trust the figures of a [`Report`] less.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Warning {
    /// What is wrong, in a few words, such as `not steady`.
    pub title: String,
    /// What was seen, and what follows from it.
    pub detail: String,
}

/// Time that could be won, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Opportunity {
    /// At most how much.
    pub winnable_ms: f64,
    /// What is slow, in a few words.
    pub title: String,
    /// Why, in sentences.
    pub detail: String,
    /// The indices in [`Report::kernels`] of the kernels that it is about.
    pub kernels: Vec<usize>,
}

/// A change that a model's owner could make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Advice {
    /// Which change it is, such as `half_precision`. `docs/profiling.md` lists them.
    pub kind: String,
    /// An estimate of the time that it would save. `None` if the gain is in memory, or on another device.
    pub winnable_ms: Option<f64>,
    /// The change, in a few words.
    pub title: String,
    /// What the profile shows, in sentences.
    pub detail: String,
    /// The flag to give or the edit to make. Flags and code are in backticks.
    pub action: String,
    /// The indices in [`Report::kernels`] of the kernels that it is about.
    pub kernels: Vec<usize>,
}

/// A change to a model or to how it runs, as it was measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WhatIfTrial {
    /// The flag, or the change in a few words.
    pub option: String,
    /// The median warm run. That of a larger batch is scaled to the profile's. `None` if the trial failed.
    pub time_ms: Option<f64>,
    /// The largest error in any output, relative to the size of its row in the unchanged model's, and at most 1.
    pub error: Option<f64>,
    /// Which output has that error, or why the trial failed.
    pub note: String,
}

/// An axis of a model's input that may have any size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenAxis {
    /// The input's index in [`Report::inputs`].
    pub input: usize,
    /// The position of the axis.
    pub axis: usize,
    /// The model's name for its size, if it has one.
    pub name: Option<String>,
}

impl OpenAxis {
    /// Describes an axis.
    pub fn new(input: usize, axis: usize, name: Option<String>) -> Self {
        Self { input, axis, name }
    }
}

/// A node of a model, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceNode {
    /// The node's name.
    pub name: String,
    /// Its operator.
    pub op: String,
    /// What became of it.
    pub fate: Fate,
    /// The layers that it is in, joined by `/`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub layer: String,
    /// The module that it was exported from, such as `model.layers.3.mlp`, if the model says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// The file and line that it was exported from, if the model says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub location: String,
    /// The text of that line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub code: String,
    /// The names of the tensors that it reads. A branch, a loop or a call also reads what its body returns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// The names of the tensors that it writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
}

impl SourceNode {
    /// Describes a node.
    pub fn new(name: &str, op: &str, fate: Fate) -> Self {
        Self {
            name: name.to_owned(),
            op: op.to_owned(),
            fate,
            layer: String::new(),
            module: String::new(),
            location: String::new(),
            code: String::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        }
    }
}

/// What planning made of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fate {
    /// Its work is done by the steps with these indices.
    Ran(Vec<usize>),
    /// Its result was computed once, while planning.
    Folded,
    /// Its result is another view of existing data.
    View,
    /// No output depends on its values.
    Dead,
}
