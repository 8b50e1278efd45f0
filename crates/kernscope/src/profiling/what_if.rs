//! Runs a model with each change that can be made in memory, and measures its time and its error.

use std::cell::Cell;

use kernscope_debug::distance;
use kernscope_graph::{Tensor, Value};
use kernscope_profiler::{Benchmark, Report, WhatIfTrial};
use kernscope_runtime::{PlanCache, Precision};
use kernscope_tensor::{ErrorKind, HostTensor, Layout, Result, ensure};

use super::variant::{EditingVisitor, NodeEdit};
use crate::model::Model;

/// Named inputs on the host, from where a timed run starts.
type HostInputs<'a> = Vec<(&'a str, Value<HostTensor>)>;

/// One way to run a model.
struct ModelVariant<'a> {
    /// The flag, or the change in a few words.
    option: String,
    precision: Precision,
    edit: NodeEdit<'a>,
    /// Whether the batch is [`Report::BATCH_FACTOR`] copies of the given one.
    repeats_batch: bool,
}

/// What the runs of a variant gave.
struct VariantRuns {
    median_ms: f64,
    /// The outputs of the first run, and of one after the timed runs.
    first_outputs: Vec<HostTensor>,
    last_outputs: Vec<HostTensor>,
}

impl Model {
    /// Tries the model as it is, in half precision, on a larger batch, with logits for the last token only, and with
    /// 8-bit and 4-bit weights, as far as each applies. The result is for [`Report::what_if`].
    ///
    /// `report` is of these inputs, and has been through [`Model::annotate`]. Each trial takes a `benchmark`, and
    /// `on_trial` first gets its option, how many are done, and how many there are. A change that the model or
    /// the device refuses gives a trial with no time, and not an error.
    pub fn what_if(
        &self,
        report: &Report,
        inputs: &[(&str, impl Into<Value> + Clone)],
        benchmark: Benchmark,
        mut on_trial: impl FnMut(&str, usize, usize),
    ) -> Result<Vec<WhatIfTrial>> {
        let mut host_inputs = HostInputs::new();
        for (name, value) in inputs {
            let value: Value = value.clone().into();
            host_inputs.push((name, value.try_map(|tensor| tensor.to_host())?));
        }

        let variants = self.variants(report);
        let mut trials = Vec::new();
        let mut expected = None;
        for (done, variant) in variants.iter().enumerate() {
            on_trial(&variant.option, done, variants.len());
            let mut trial = WhatIfTrial::default();
            trial.option.clone_from(&variant.option);
            match self.measure(variant, report, &host_inputs, benchmark) {
                Ok(None) => continue,
                Ok(Some(runs)) => {
                    trial.time_ms = Some(runs.median_ms);
                    // The first trial is compared with itself, which shows whether the model draws random numbers.
                    let expected = expected.get_or_insert(runs.first_outputs);
                    judge(&mut trial, variant, report, &runs.last_outputs, expected)?;
                }
                Err(error) if expected.is_some() && is_refusal(error.kind()) => {
                    trial.note = format!("it failed: {error}");
                }
                Err(error) => return Err(error),
            }
            trials.push(trial);
            self.0.device.trim();
        }
        Ok(trials)
    }

    fn variants<'a>(&self, report: &'a Report) -> Vec<ModelVariant<'a>> {
        let precision = self.0.plans.options().precision;
        let named = |option: &str| ModelVariant {
            option: option.to_owned(),
            precision,
            edit: NodeEdit::Nothing,
            repeats_batch: false,
        };
        let mut variants = vec![named("as it is")];
        if precision != Precision::F16 && !report.f32_contractions().is_empty() {
            variants.push(ModelVariant {
                precision: Precision::F16,
                ..named("--precision f16")
            });
        }
        if let Some(flags) = report.larger_batch_flags() {
            variants.push(ModelVariant {
                repeats_batch: true,
                ..named(&flags)
            });
        }
        if let Some(index) = report.logits_kernel() {
            variants.push(ModelVariant {
                edit: NodeEdit::LastToken(&report.kernels[index].kernel.nodes),
                ..named("logits for the last token")
            });
        }
        let mut kernels = report.kernels.iter().map(|saved| &saved.kernel);
        if kernels.any(|kernel| kernel.op == "MatMul" && !kernel.weights.is_empty()) {
            for bits in [8, 4] {
                variants.push(ModelVariant {
                    edit: NodeEdit::Quantise(bits),
                    ..named(&format!("{bits}-bit weights"))
                });
            }
        }
        variants
    }

    /// `None` if the variant's edit applies to no node.
    fn measure(
        &self,
        variant: &ModelVariant<'_>,
        report: &Report,
        inputs: &HostInputs<'_>,
        benchmark: Benchmark,
    ) -> Result<Option<VariantRuns>> {
        let device = &self.0.device;
        let mut inputs = inputs.clone();
        let mut runs_in_one = 1;
        if variant.repeats_batch {
            runs_in_one = Report::BATCH_FACTOR;
            for open in report.batch_axes() {
                let batched = &report.inputs[open.input].name;
                for (_, value) in inputs.iter_mut().filter(|(name, _)| name == batched) {
                    *value = value.try_map(|tensor| repeat(tensor, open.axis, runs_in_one))?;
                }
            }
        }

        let mut options = self.0.plans.options().clone();
        options.precision = variant.precision;
        let plans = PlanCache::new(device.engine().clone(), options);
        let has_edited = Cell::new(false);
        let run = || -> Result<Vec<HostTensor>> {
            let mut uploaded = Vec::new();
            for (name, value) in &inputs {
                uploaded.push((*name, value.try_map(|tensor| device.upload(tensor))?));
            }
            let queued = plans.run(&self.in_order(&uploaded)?, |recorder, inputs| {
                let visitor = EditingVisitor {
                    recorder,
                    edit: variant.edit,
                    has_edited: &has_edited,
                };
                self.0.onnx.lower(&visitor, inputs, &device.custom_ops())
            })?;
            let outputs: Vec<&Tensor> = queued.outputs.iter().flat_map(Value::tensors).collect();
            device.download(&outputs)
        };

        let first_outputs = run()?;
        if !matches!(variant.edit, NodeEdit::Nothing) && !has_edited.get() {
            return Ok(None);
        }
        let mut last_outputs = Vec::new();
        let statistics = benchmark.run(|| run().map(|outputs| last_outputs = outputs))?;
        Ok(Some(VariantRuns {
            median_ms: statistics.median_ms / runs_in_one as f64,
            first_outputs,
            last_outputs,
        }))
    }
}

/// Whether an error is about one variant, so that the others can still be tried.
fn is_refusal(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::OutOfMemory
    )
}

/// Gives a trial the largest error of any output, and a note that names that output.
fn judge(
    trial: &mut WhatIfTrial,
    variant: &ModelVariant<'_>,
    report: &Report,
    actual: &[HostTensor],
    expected: &[HostTensor],
) -> Result<()> {
    let mut notes = Vec::new();
    if variant.repeats_batch {
        notes.push(format!("1/{} of a run's time", Report::BATCH_FACTOR));
    }
    let mut worst_error = 0.0;
    let mut worst_output = None;
    for ((actual, expected), output) in actual.iter().zip(expected).zip(&report.outputs) {
        let error = output_error(variant, actual, expected)?;
        if error > worst_error {
            worst_error = error;
            worst_output = Some(&output.name);
        }
    }
    if actual.len() != expected.len() {
        worst_error = 1.0;
        notes.push("the number of outputs changed".to_owned());
    } else if let Some(name) = worst_output {
        notes.push(format!("the error is in '{name}'"));
    }
    trial.error = Some(worst_error);
    trial.note = notes.join("; ");
    Ok(())
}

/// The error in what two outputs have in common. Any other difference in shape is as wrong as can be.
fn output_error(
    variant: &ModelVariant<'_>,
    actual: &HostTensor,
    expected: &HostTensor,
) -> Result<f64> {
    let mut actual = actual.clone();
    let mut expected = expected.clone();
    let mut sizes = actual.shape().iter().zip(expected.shape().iter());
    if let Some(axis) = sizes.position(|(a, b)| a != b) {
        let actual_size = actual.shape()[axis];
        let expected_size = expected.shape()[axis];
        if variant.repeats_batch && actual_size == Report::BATCH_FACTOR * expected_size {
            actual = last_along(&actual, axis, expected_size)?;
        } else if matches!(variant.edit, NodeEdit::LastToken(_)) && actual_size < expected_size {
            expected = last_along(&expected, axis, actual_size)?;
        }
    }
    if actual.ty() == expected.ty() {
        Ok(distance(&actual, &expected))
    } else {
        Ok(1.0)
    }
}

fn last_along(tensor: &HostTensor, axis: usize, count: usize) -> Result<HostTensor> {
    let start = tensor.shape()[axis] - count;
    tensor.view(&Layout::contiguous(tensor.shape()).slice(axis, start, count, 1)?)
}

/// Copies of a tensor, joined along an axis.
fn repeat(tensor: &HostTensor, axis: usize, copies: usize) -> Result<HostTensor> {
    let shape = tensor.shape();
    ensure!(axis < shape.rank(), "the report is of other inputs");
    let inner_elements: usize = shape[axis..].iter().product();
    let inner_bytes = inner_elements * tensor.dtype().size();
    let mut bytes = Vec::new();
    for inner in tensor.bytes().chunks(inner_bytes.max(1)) {
        bytes.extend(inner.repeat(copies));
    }
    let mut ty = tensor.ty().clone();
    ty.shape = shape.with(axis, shape[axis] * copies);
    HostTensor::from_bytes(ty, bytes)
}
