//! Benchmarks, profiles, checks and comparisons of a real generation.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use kernscope::{Benchmark, DebugOptions, Device, Diagnosis, Report, TensorInfo};
use kernscope_text::{TextOptions, TextPrompt};

use super::loading::LoadedTextModel;
use super::source::ExportSource;
use crate::bench::{BenchFigures, BenchSubject};
use crate::listener::Listener;
use crate::loading::{ComputeType, LoadOptions};
use crate::profile::with_peaks;

/// A language model on a device, with a prompt.
#[derive(Clone)]
pub struct GenerationTask {
    /// The model and its device.
    pub loaded: LoadedTextModel,
    /// What it is asked.
    pub prompt: TextPrompt,
    /// How it generates.
    pub options: TextOptions,
    /// Where the task sends its messages.
    pub listener: Listener,
}

/// What a comparison of generations takes to be right.
#[derive(Clone)]
pub enum GenerationReference {
    /// The same model on the CPU backend.
    Cpu,
    /// The same files, with every node in `f32`.
    F32,
    /// Other files, with every node in `f32`.
    Export(Box<ExportSource>),
}

impl GenerationReference {
    /// The reference that `cpu`, `f32` or another export's path or address stands for.
    ///
    /// For a variant, `f32` is the same export in full precision if it has that, which may take a download.
    pub fn find(against: &Path, model: &ExportSource, listener: &Listener) -> Result<Self> {
        let export = match against.to_str() {
            Some("cpu") => return Ok(Self::Cpu),
            Some("f32") => model.in_full_precision(listener)?,
            _ => Some(ExportSource::find(against, None, listener)?),
        };
        Ok(export.map_or(Self::F32, |export| Self::Export(Box::new(export))))
    }
}

impl GenerationTask {
    /// Times a first token, warms up for `length`, and then times whole generations for as long again.
    pub fn bench(&self, length: Duration) -> Result<BenchFigures> {
        self.listener.warn_of_debug_build();
        let loaded = &self.loaded;
        let first_token = || {
            let mut generation = loaded.model.generate(self.prompt.clone(), &self.options)?;
            generation.next().transpose()
        };
        let start = Instant::now();
        first_token()?;
        let first_result = loaded.load_time + start.elapsed();
        let benchmark = Benchmark::new(length, length);
        let (warm, rates) = loaded.model.bench(&self.prompt, &self.options, benchmark)?;
        let memory = loaded.device.memory();
        let (_, profile) = loaded.device.profile(first_token)?;
        let subject = BenchSubject {
            name: &loaded.source.name,
            device: &loaded.device,
            options: &loaded.options,
            inputs: prompt_input(rates.prompt_tokens),
            load_time: loaded.load_time,
        };
        let kernels = profile.kernels.len();
        let mut figures = subject.figures(first_result, warm, kernels, memory, &self.listener);
        figures.generation = Some(rates);
        Ok(figures)
    }

    /// Profiles the prefill and a decoding step, and times whole generations. Each warms up for `length`, and is
    /// measured for as long again.
    pub fn profile(self, length: Duration) -> Result<Report> {
        self.listener.warn_of_debug_build();
        let loaded = self.loaded;
        let benchmark = Benchmark::new(length, length);
        let mut report = loaded
            .model
            .profile(&self.prompt, &self.options, benchmark)?;
        report.title.clone_from(&loaded.source.name);
        if let Some(generation) = &mut report.generation {
            report.inputs = prompt_input(generation.rates.prompt_tokens);
            generation.prefill.title.clone_from(&loaded.source.name);
            generation.prefill.load_ms = Some(loaded.load_time.as_secs_f64() * 1e3);
        }
        // The probes get the device to themselves, and the memory that the model had.
        let device = loaded.device.clone();
        drop(loaded);
        Ok(with_peaks(report, &device))
    }

    /// Names the token and the node at which a NaN or an infinity first appears.
    pub fn check(&self, options: &DebugOptions) -> Result<Diagnosis> {
        let loaded = &self.loaded;
        let mut diagnosis = loaded.model.check(&self.prompt, &self.options, options)?;
        diagnosis.model.clone_from(&loaded.source.name);
        Ok(diagnosis)
    }

    /// Names the first token at which the model leaves the reference, and the layers that cause that.
    pub fn compare(
        &self,
        reference: &GenerationReference,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        let loaded = &self.loaded;
        let in_f32 = LoadOptions {
            precision: Some(ComputeType::F32),
            kept_in_f32: Vec::new(),
            ..loaded.options.clone()
        };
        let (exact, name) = match reference {
            GenerationReference::Cpu => {
                if !loaded.device.is_gpu() {
                    self.listener
                        .warning("the CPU backend is being compared with itself");
                }
                let cpu = Device::cpu();
                (
                    LoadedTextModel::quietly(&cpu, &loaded.source, &loaded.options)?,
                    "cpu",
                )
            }
            GenerationReference::F32 => {
                self.mind_what_f32_changes()?;
                (
                    LoadedTextModel::quietly(&loaded.device, &loaded.source, &in_f32)?,
                    "f32",
                )
            }
            GenerationReference::Export(source) => (
                LoadedTextModel::quietly(&loaded.device, source, &in_f32)?,
                &*source.name,
            ),
        };
        let mut diagnosis =
            loaded
                .model
                .compare(&exact.model, &self.prompt, &self.options, options)?;
        diagnosis.model.clone_from(&loaded.source.name);
        diagnosis.reference = Some(name.to_owned());
        Ok(diagnosis)
    }

    /// Running in `f32` undoes only half precision, so such a reference could agree for the wrong reason.
    fn mind_what_f32_changes(&self) -> Result<()> {
        if !self.loaded.has_quantised_weights() {
            if !self.loaded.is_in_half_precision() {
                self.listener.warning("the model's outputs are f32, so unless it is in half precision inside, it is being compared with itself");
            }
            return Ok(());
        }
        let option = self.listener.spelled("--against FOLDER", "against=FOLDER");
        let cause = format!(
            "the weights are quantised, and the export has no files in full precision; name those with {option}"
        );
        if !self.loaded.is_in_half_precision() {
            bail!(cause);
        }
        self.listener.warning(format_args!(
            "only half precision is compared, since {cause}"
        ));
        Ok(())
    }
}

/// The prompt as a report lists an input, so that a diff notices another length.
fn prompt_input(tokens: usize) -> Vec<TensorInfo> {
    vec![TensorInfo::new("prompt", "i64", &[tokens])]
}
