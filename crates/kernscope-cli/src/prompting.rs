//! Turns the flags about a prompt into a task on a language model.

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};
use kernscope_text::{ChatMessage, TextOptions, TextPrompt};
use kernscope_workload::{
    DeviceOptions, ExportSource, GenerationReference, GenerationTask, LoadedTextModel,
};

use crate::arguments::{
    GenerateArguments, LoadingArguments, PromptArguments, TextArguments, WorkloadArguments,
};
use crate::console;

/// The prompt that stands for the text on stdin.
const STDIN: &str = "-";

impl GenerateArguments {
    pub(crate) fn open(&self) -> Result<GenerationTask> {
        let device = self.loading.fastest_device();
        self.text
            .open(&self.model, &self.prompt, &self.loading, &device)
    }
}

impl PromptArguments {
    /// The task on a real generation, if there is a prompt.
    pub(crate) fn open(&self, workload: &WorkloadArguments) -> Result<Option<GenerationTask>> {
        self.open_on(workload, &workload.loading.fastest_device())
    }

    pub(crate) fn open_on(
        &self,
        workload: &WorkloadArguments,
        device: &DeviceOptions,
    ) -> Result<Option<GenerationTask>> {
        let open = |prompt| {
            self.text
                .open(&workload.model, prompt, &workload.loading, device)
        };
        self.prompt.as_deref().map(open).transpose()
    }

    /// What `--against` stands for. It is found once, as the model is.
    pub(crate) fn reference(&self, model: &Path, against: &Path) -> Result<&GenerationReference> {
        if let Some(reference) = self.found_reference.get() {
            return Ok(reference);
        }
        let source = self.text.source(model)?;
        let reference = GenerationReference::find(against, source, &console::listener())?;
        Ok(self.found_reference.get_or_init(|| reference))
    }
}

impl TextArguments {
    /// The export that `MODEL` stands for. It is found once, so that all of a command sees one commit.
    pub(crate) fn source(&self, model: &Path) -> Result<&ExportSource> {
        if let Some(source) = self.found_source.get() {
            return Ok(source);
        }
        let source = ExportSource::find(model, self.variant.as_deref(), &console::listener())?;
        Ok(self.found_source.get_or_init(|| source))
    }

    fn open(
        &self,
        model: &Path,
        prompt: &str,
        loading: &LoadingArguments,
        device: &DeviceOptions,
    ) -> Result<GenerationTask> {
        let prompt = self.prompt(prompt)?;
        let listener = console::listener();
        let source = self.source(model)?;
        Ok(GenerationTask {
            loaded: LoadedTextModel::open(source, device, &loading.load_options(), &listener)?,
            prompt,
            options: self.options(),
            listener,
        })
    }

    fn prompt(&self, argument: &str) -> Result<TextPrompt> {
        let mut text = argument.to_owned();
        if argument == STDIN {
            let read = io::read_to_string(io::stdin()).context("cannot read the prompt")?;
            // Some editors start a file with a byte order mark.
            text = read.trim_start_matches('\u{feff}').to_owned();
        }
        Ok(match &self.system {
            Some(system) => vec![ChatMessage::system(system), ChatMessage::user(text)].into(),
            None if self.raw => TextPrompt::Raw(text),
            None => TextPrompt::Text(text),
        })
    }

    fn options(&self) -> TextOptions {
        TextOptions {
            greedy: self.greedy,
            max_tokens: self.max_tokens.map(NonZeroUsize::get),
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            repetition_penalty: self.repetition_penalty,
            seed: self.seed,
            ..TextOptions::default()
        }
    }
}
