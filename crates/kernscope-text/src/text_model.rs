//! A language model with its tokenizer: from a prompt to a stream of text.

use std::path::Path;

use kernscope::{Device, Error, Model, ModelOptions, Result, SequenceEnd, Tensor};
use kernscope_tokenizer::{TextPrompt, TextStream, Tokenizer};

use crate::error::invalid;
use crate::export::{Export, LocalFolder};
use crate::options::TextOptions;
use crate::speed::GenerationSpeed;
use crate::token_model::{TokenModel, TokenStream};

/// A language model on a device, with its tokenizer, its chat template and its authors' defaults.
///
/// Clones share its weights and plans.
#[derive(Clone, Debug)]
pub struct TextModel {
    pub(crate) tokens: TokenModel,
    pub(crate) tokenizer: Tokenizer,
}

impl TextModel {
    /// Reads an export's folder, or the export that one of its ONNX files belongs to.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(device, path, None, &ModelOptions::new())
    }

    /// Like [`TextModel::load`], for a variant such as `q4f16`. The options are those of each network.
    pub fn load_with(
        device: &Device,
        path: impl AsRef<Path>,
        variant: Option<&str>,
        options: &ModelOptions,
    ) -> Result<Self> {
        let at_path = |error: Error| error.at(path.as_ref().display());
        let (folder, start) = LocalFolder::around(path.as_ref()).map_err(at_path)?;
        let export = Export::find(&folder, &start, variant).map_err(at_path)?;
        Self::new(&export, |network| {
            Model::load_with(device, folder.path(network), options)
        })
    }

    /// `load` reads the network at each of the export's paths.
    pub fn new(export: &Export, load: impl FnMut(&str) -> Result<Model>) -> Result<Self> {
        let tokenizer = Tokenizer::from_files(|name| export.text(name).map(str::to_owned));
        Ok(Self {
            tokenizer: tokenizer.map_err(invalid)?,
            tokens: TokenModel::new(export, load)?,
        })
    }

    /// The tokenizer, with the chat template.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The same model for prompts that are already tokens.
    pub fn token_model(&self) -> &TokenModel {
        &self.tokens
    }

    /// Starts the answer to a prompt. A string is a user's message if the model has a chat template, and otherwise
    /// a text to continue.
    pub fn generate(
        &self,
        prompt: impl Into<TextPrompt>,
        options: &TextOptions,
    ) -> Result<TextGeneration> {
        self.generate_batch(&[prompt.into()], options)
    }

    /// Starts the answers to several prompts, which are decoded together.
    pub fn generate_batch(
        &self,
        prompts: &[TextPrompt],
        options: &TextOptions,
    ) -> Result<TextGeneration> {
        let mut encoded = Vec::new();
        let mut texts = Vec::new();
        for prompt in prompts {
            let tokens = self.encode(prompt)?;
            let begins_a_text =
                self.tokenizer.is_chat(prompt) || self.tokens.engine().has_encoder();
            let context = if begins_a_text { &[] } else { &tokens[..] };
            texts.push(self.tokenizer.stream(context));
            encoded.push(tokens);
        }
        let tokens = self.tokens.generate(&encoded, options)?;
        Ok(TextGeneration { tokens, texts })
    }

    /// Starts the text for an encoder's features, such as Whisper's `[1, mel bins, frames]`.
    pub fn generate_from_features(
        &self,
        features: &Tensor,
        options: &TextOptions,
    ) -> Result<TextGeneration> {
        Ok(TextGeneration {
            tokens: self.tokens.generate_from_features(features, options)?,
            texts: vec![self.tokenizer.stream(&[])],
        })
    }

    pub(crate) fn encode(&self, prompt: &TextPrompt) -> Result<Vec<i64>> {
        self.tokenizer.encode(prompt).map_err(invalid)
    }
}

/// A new token, and what it adds to the text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextToken {
    /// The index of its prompt.
    pub sequence: usize,
    /// Its number in the vocabulary.
    pub id: i64,
    /// Whole characters. It is empty for a stop token or a special one, and while a character is incomplete.
    pub text: String,
    /// Why its sequence ends with it, if it does.
    pub end: Option<SequenceEnd>,
}

/// The new tokens of some prompts, with their text, as they come. Dropping it ends the work.
#[derive(Debug)]
pub struct TextGeneration {
    tokens: TokenStream,
    texts: Vec<TextStream>,
}

impl TextGeneration {
    /// How fast it has gone so far.
    pub fn speed(&self) -> GenerationSpeed {
        self.tokens.speed()
    }

    /// Generates the rest, and returns that text for each prompt.
    pub fn into_texts(self) -> Result<Vec<String>> {
        let mut texts = vec![String::new(); self.texts.len()];
        for token in self {
            let token = token?;
            texts[token.sequence] += &token.text;
        }
        Ok(texts)
    }
}

impl Iterator for TextGeneration {
    type Item = Result<TextToken>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.tokens.next()?.and_then(|generated| {
            let stream = &mut self.texts[generated.sequence];
            let mut text = String::new();
            if generated.end != Some(SequenceEnd::StopToken) {
                text = stream.push(generated.token).map_err(invalid)?;
            }
            if generated.end.is_some() {
                text += &stream.finish().map_err(invalid)?;
            }
            Ok(TextToken {
                sequence: generated.sequence,
                id: generated.token,
                text,
                end: generated.end,
            })
        }))
    }
}
