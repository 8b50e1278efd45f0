//! Language models, their streams of tokens, and the tasks on a generation.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kernscope::SequenceEnd;
use kernscope_text::{ChatMessage, TextGeneration, TextOptions, TextPrompt};
use kernscope_workload::{
    ExportSource, GenerationReference, GenerationTask, LoadedTextModel, debug_options,
};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::work;
use crate::device::DeviceHandle;
use crate::messages;
use crate::model::LoadArguments;
use crate::process::Held;
use crate::reports::{DiagnosisHandle, ReportHandle};
use crate::tasks::{copy_array, duration};

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct ExportHandle(ExportSource);

#[pymethods]
impl ExportHandle {
    #[new]
    fn new(py: Python<'_>, argument: PathBuf, variant: Option<&str>) -> PyResult<Self> {
        work(py, || {
            ExportSource::find(&argument, variant, &messages::listener())
        })
        .map(Self)
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }
}

/// A text, or else the role and the content of each message.
#[derive(FromPyObject)]
enum PromptArgument {
    Text(String),
    Chat(Vec<(String, String)>),
}

/// The attributes of `kernscope._prompts.GenerationRequest`.
#[derive(FromPyObject)]
pub(crate) struct GenerationArguments {
    prompts: Vec<PromptArgument>,
    raw: bool,
    greedy: bool,
    max_tokens: Option<usize>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    repetition_penalty: Option<f32>,
    seed: Option<u64>,
}

impl GenerationArguments {
    fn prompts(&self) -> Vec<TextPrompt> {
        let prompt = |argument: &PromptArgument| match argument {
            PromptArgument::Text(text) if self.raw => TextPrompt::Raw(text.clone()),
            PromptArgument::Text(text) => TextPrompt::Text(text.clone()),
            PromptArgument::Chat(turns) => {
                let messages = turns
                    .iter()
                    .map(|(role, text)| ChatMessage::new(role, text));
                TextPrompt::Chat(messages.collect())
            }
        };
        self.prompts.iter().map(prompt).collect()
    }

    fn options(&self) -> TextOptions {
        TextOptions {
            greedy: self.greedy,
            max_tokens: self.max_tokens,
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            repetition_penalty: self.repetition_penalty,
            seed: self.seed,
            ..TextOptions::default()
        }
    }
}

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct TextModelHandle(Held<LoadedTextModel>);

impl TextModelHandle {
    /// The package gives a task exactly one prompt.
    fn task(&self, request: &GenerationArguments) -> PyResult<GenerationTask> {
        Ok(GenerationTask {
            loaded: self.0.get()?.clone(),
            prompt: request.prompts().swap_remove(0),
            options: request.options(),
            listener: messages::listener(),
        })
    }

    fn stream(&self, generation: TextGeneration) -> GenerationHandle {
        GenerationHandle(self.0.beside(Mutex::new(generation)))
    }
}

#[pymethods]
impl TextModelHandle {
    #[new]
    fn new(
        py: Python<'_>,
        device: &DeviceHandle,
        source: &ExportHandle,
        arguments: LoadArguments,
    ) -> PyResult<Self> {
        let options = arguments.into_options()?;
        let open_device = device.device.get()?;
        let load = || LoadedTextModel::on(open_device, &source.0, &options, &messages::listener());
        Ok(Self(device.device.beside(work(py, load)?)))
    }

    fn encode(&self, py: Python<'_>, request: GenerationArguments) -> PyResult<Vec<Vec<i64>>> {
        let tokenizer = self.0.get()?.model.tokenizer();
        let prompts = request.prompts();
        work(py, || {
            let encoded = prompts.iter().map(|prompt| tokenizer.encode(prompt));
            encoded.collect::<Result<_, _>>()
        })
    }

    fn decode(&self, py: Python<'_>, tokens: Vec<i64>) -> PyResult<String> {
        let tokenizer = self.0.get()?.model.tokenizer();
        work(py, || tokenizer.decode(&tokens))
    }

    fn generate(&self, py: Python<'_>, request: GenerationArguments) -> PyResult<GenerationHandle> {
        let model = &self.0.get()?.model;
        let start = || model.generate_batch(&request.prompts(), &request.options());
        Ok(self.stream(work(py, start)?))
    }

    fn generate_from_features(
        &self,
        py: Python<'_>,
        features: &Bound<'_, PyAny>,
        request: GenerationArguments,
        language: Option<String>,
        translate: bool,
    ) -> PyResult<GenerationHandle> {
        let loaded = self.0.get()?;
        let features = copy_array("input", "features", features)?;
        let options = TextOptions {
            language,
            translate,
            ..request.options()
        };
        let start = || {
            let features = loaded.device.upload(&features)?;
            loaded.model.generate_from_features(&features, &options)
        };
        Ok(self.stream(work(py, start)?))
    }

    /// The figures as text and as JSON.
    fn bench(
        &self,
        py: Python<'_>,
        request: GenerationArguments,
        seconds: f64,
    ) -> PyResult<(String, String)> {
        let length = duration(seconds)?;
        let task = self.task(&request)?;
        work(py, move || {
            let figures = task.bench(length)?;
            anyhow::Ok((figures.to_string(), figures.to_json()?))
        })
    }

    fn profile(
        &self,
        py: Python<'_>,
        request: GenerationArguments,
        seconds: f64,
    ) -> PyResult<ReportHandle> {
        let length = duration(seconds)?;
        let task = self.task(&request)?;
        work(py, move || task.profile(length)).map(ReportHandle)
    }

    fn check(
        &self,
        py: Python<'_>,
        request: GenerationArguments,
        ignored: Vec<String>,
        quick: bool,
    ) -> PyResult<DiagnosisHandle> {
        let task = self.task(&request)?;
        work(py, move || {
            task.check(&debug_options(&ignored).quick(quick))
        })
        .map(DiagnosisHandle)
    }

    fn compare(
        &self,
        py: Python<'_>,
        request: GenerationArguments,
        against: PathBuf,
        reference_name: Option<String>,
        ignored: Vec<String>,
    ) -> PyResult<DiagnosisHandle> {
        let task = self.task(&request)?;
        let mut diagnosis = work(py, move || {
            let reference =
                GenerationReference::find(&against, &task.loaded.source, &task.listener)?;
            task.compare(&reference, &debug_options(&ignored))
        })?;
        diagnosis.reference = reference_name.or(diagnosis.reference);
        Ok(DiagnosisHandle(diagnosis))
    }
}

/// The sequence, the id, the text, and why the sequence ends.
type TokenFields = (usize, i64, String, Option<&'static str>);

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct GenerationHandle(Held<Mutex<TextGeneration>>);

impl GenerationHandle {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        task: impl FnOnce(&mut TextGeneration) -> kernscope::Result<T> + Send,
    ) -> PyResult<T> {
        let generation = self.0.get()?;
        work(py, || {
            task(&mut generation.lock().unwrap_or_else(PoisonError::into_inner))
        })
    }
}

#[pymethods]
impl GenerationHandle {
    fn next_token(&self, py: Python<'_>) -> PyResult<Option<TokenFields>> {
        let token = self.with(py, |generation| generation.next().transpose())?;
        Ok(token.map(|token| (token.sequence, token.id, token.text, token.end.map(name_of))))
    }

    /// The figures as JSON.
    fn speed(&self, py: Python<'_>) -> PyResult<String> {
        let speed = self.with(py, |generation| Ok(generation.speed()))?;
        let figures = json!({
            "prompt_tokens": speed.prompt_tokens,
            "new_tokens": speed.new_tokens,
            "first_token_ms": speed.first_token.map(|time| time.as_secs_f64() * 1e3),
            "prefill_tokens_per_second": speed.prefill_tokens_per_second,
            "decoding_tokens_per_second": speed.decoding_tokens_per_second,
        });
        Ok(figures.to_string())
    }
}

fn name_of(end: SequenceEnd) -> &'static str {
    match end {
        SequenceEnd::StopToken => "stop_token",
        SequenceEnd::Context => "context",
        _ => "max_tokens",
    }
}
