//! A model's file in mixed precision, with the figures by which to judge it.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kernscope_debug::{Case, Convertible, KeptNodes, MixedModel, OutputErrors, RepairOptions};
use kernscope_graph::{CustomOp, Value};
use kernscope_onnx::{Converted, Converter, ModelFile, NodePrecision};
use kernscope_profiler::clock::Instant;
use kernscope_runtime::Precision;
use kernscope_tensor::{ErrorKind, Result, ensure};

use super::subject::OnnxSubject;
use crate::model::{Model, ModelOptions};

/// A time is the median of this many runs, or of as many as begin within [`TIMING_BUDGET`].
const TIMED_RUNS: usize = 21;
const TIMING_BUDGET: Duration = Duration::from_secs(1);

/// The model in mixed precision that [`Model::repair`] made. It prints as a report.
#[derive(Clone)]
#[non_exhaustive]
pub struct Repair {
    /// The patterns for the nodes that were found to need `f32`, beside any in the model's options.
    pub keep_f32: Vec<String>,
    /// The greatest error that was allowed.
    pub tolerance: f64,
    /// How many of the model's nodes compute in a 16-bit float.
    pub f16_nodes: usize,
    /// How many compute in `f32`. Casts that the repair added are in neither count.
    pub f32_nodes: usize,
    /// The model's file as it is.
    pub before: RepairFigures,
    /// The repaired file.
    pub after: RepairFigures,
    /// What could not be checked.
    pub notes: Vec<String>,
    flags: String,
    file: ModelFile,
}

/// The error, the size and the time of a model's file.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RepairFigures {
    /// How far its outputs are from those in `f32` when each node runs alone, as a share of the size of their rows.
    pub error: f64,
    /// The same in the real plan, whose fused kernels keep the values inside them in `f32`.
    pub fused_error: f64,
    /// Its size, with its external data.
    pub bytes: u64,
    /// The time of a run on the model's device, until its outputs are on the host. It is zero if the run fails.
    pub time: Duration,
}

impl Repair {
    pub(super) fn new(
        model: &Model,
        case: &Case<'_>,
        inputs: &[(&str, Value)],
        options: &RepairOptions,
    ) -> Result<Self> {
        let narrows = model.0.plans.options().precision == Precision::F16;
        let mut input_types = HashMap::new();
        for (name, value) in inputs {
            if let Some(tensor) = value.tensors().first() {
                input_types.insert((*name).to_owned(), tensor.dtype());
            }
        }
        let convertible = OnnxConvertible {
            converter: model.0.onnx.converter(narrows, input_types)?,
            custom_ops: model.0.device.custom_ops(),
        };
        ensure!(
            narrows || convertible.has_half_precision()?,
            "no node of the model is in half precision; \
             to convert it, give {}",
            model
                .0
                .options
                .spelling
                .pick("--precision f16 or `Precision::F16`", r#"precision="f16""#)
        );
        let repaired = case.repair(&convertible, options)?;
        let converted = convertible.converted(&repaired.kept)?;

        let nodes = &converted.nodes;
        let f16_nodes = nodes.iter().filter(|node| node.half.is_some()).count();
        let unreached = nodes
            .iter()
            .filter(|node| !repaired.kept.reaches(&node.name, &node.operator));
        let mut notes = Vec::new();
        if let count @ 1.. = unreached.count() {
            notes.push(format!(
                "Nodes that these inputs do not reach cannot be checked, so they are in f32: {count}."
            ));
        }
        let source = convertible.converter.source();
        Ok(Self {
            keep_f32: repaired.patterns,
            tolerance: repaired.tolerance,
            f16_nodes,
            f32_nodes: nodes.len() - f16_nodes,
            before: RepairFigures::measure(model, source, repaired.before, inputs)?,
            after: RepairFigures::measure(model, &converted.file, repaired.after, inputs)?,
            notes,
            flags: repaired.flags,
            file: converted.file,
        })
    }

    /// Writes the repaired model, and returns the paths of its files. A failure leaves earlier files as they were.
    ///
    /// The weights go to `PATH.data` if those of the original are external data, or if one file cannot hold them.
    /// It refuses to replace a file of the original.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        self.file.save(path.as_ref())
    }

    /// The repaired model as the contents of one file. It is an error if they are past protobuf's limit of 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.file.to_bytes()
    }
}

impl RepairFigures {
    /// Times a file on the device of `model`, with no option that would change its precision.
    fn measure(
        model: &Model,
        file: &ModelFile,
        errors: OutputErrors,
        inputs: &[(&str, Value)],
    ) -> Result<Self> {
        let device = &model.0.device;
        let onnx = kernscope_onnx::Model::from_file(file)?;
        let loaded = Model::new(device, onnx, &ModelOptions::new())?;
        let timed_run = || -> Result<Duration> {
            let start = Instant::now();
            let outputs = loaded.run_values(inputs)?;
            let tensors: Vec<_> = outputs.iter().flat_map(Value::tensors).collect();
            device.download(&tensors)?;
            Ok(start.elapsed())
        };
        // The first run makes the plan. Half precision may end it with an error, and then there is no time.
        let mut times = Vec::new();
        let runs = match timed_run() {
            Ok(_) => TIMED_RUNS,
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => 0,
            Err(error) => return Err(error),
        };
        while times.len() < runs && times.iter().sum::<Duration>() < TIMING_BUDGET {
            times.push(timed_run()?);
        }
        times.sort();
        Ok(Self {
            error: errors.node_by_node,
            fused_error: errors.fused,
            bytes: file.size(),
            time: times.get(times.len() / 2).copied().unwrap_or_default(),
        })
    }
}

/// An ONNX model as the search for a repair, which knows no file format, sees it.
struct OnnxConvertible<'a> {
    converter: Converter<'a>,
    custom_ops: Vec<CustomOp>,
}

impl OnnxConvertible<'_> {
    fn has_half_precision(&self) -> Result<bool> {
        let converted = self.converter.convert(&|_, _, _| NodePrecision::Half)?;
        Ok(converted.nodes.iter().any(|node| node.is_declared_half))
    }

    fn converted(&self, kept: &KeptNodes) -> Result<Converted> {
        self.converter.convert(&|name, operator, details| {
            if kept.selects(name, operator, details) {
                NodePrecision::Single
            } else if kept.reaches(name, operator) {
                NodePrecision::Half
            } else {
                NodePrecision::SingleOnSharedWeights
            }
        })
    }
}

impl Convertible for OnnxConvertible<'_> {
    fn convert(&self, kept: &KeptNodes) -> Result<MixedModel> {
        let converted = self.converted(kept)?;
        let subject = OnnxSubject {
            model: Arc::new(kernscope_onnx::Model::from_file(&converted.file)?),
            custom_ops: self.custom_ops.clone(),
        };
        let mut half_nodes = HashMap::new();
        for node in converted.nodes {
            if let Some(dtype) = node.half {
                half_nodes.insert((node.name, node.operator), dtype);
            }
        }
        Ok(MixedModel::new(Box::new(subject), half_nodes))
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["error by node", "error fused", "bytes", "time"];
        write_row(f, "", header.map(str::to_owned))?;
        for (label, figures) in [("original", &self.before), ("repaired", &self.after)] {
            let cells = [
                format!("{:.1e}", figures.error),
                format!("{:.1e}", figures.fused_error),
                figures.bytes.to_string(),
                format!("{:.3} ms", 1e3 * figures.time.as_secs_f64()),
            ];
            write_row(f, label, cells)?;
        }
        let share = 100.0 * self.after.bytes as f64 / self.before.bytes as f64;
        write!(
            f,
            "\nAn error of {:.1e} is allowed. The file is {share:.0}% of the original's size.\n\
             Nodes in half precision: {}. Nodes in f32: {}.",
            self.tolerance, self.f16_nodes, self.f32_nodes
        )?;
        if !self.flags.is_empty() {
            write!(f, "\nFound to need f32: {}", self.flags)?;
        }
        for note in &self.notes {
            write!(f, "\n{note}")?;
        }
        Ok(())
    }
}

fn write_row(f: &mut fmt::Formatter<'_>, label: &str, cells: [String; 4]) -> fmt::Result {
    let [error, fused_error, size, time] = cells;
    writeln!(
        f,
        "{label:8}  {error:>13}  {fused_error:>11}  {size:>11}  {time:>12}"
    )
}

impl fmt::Debug for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repair")
            .field("keep_f32", &self.keep_f32)
            .field("before", &self.before)
            .field("after", &self.after)
            .finish_non_exhaustive()
    }
}
