//! An export's networks on a device, which generate tokens with the defaults of its configs.

use std::fmt;
use std::sync::Arc;

use kernscope::{
    GeneratedToken, Generation, GenerationOptions, LanguageModel, LanguageModelParts, Model,
    Prompt, Result, SequenceEnd, SourceNode, Tensor,
};

use crate::defaults::GenerationDefaults;
use crate::error::invalid;
use crate::export::{BUILDER_CONFIG, CONFIG, Export};
use crate::options::TextOptions;
use crate::speech;
use crate::speed::{GenerationSpeed, Speedometer};

/// A language model with its authors' stop tokens and defaults. Clones share its weights and plans.
#[derive(Clone)]
pub struct TokenModel {
    engine: LanguageModel,
    defaults: Arc<GenerationDefaults>,
}

impl TokenModel {
    /// `load` reads the network at each of the export's paths.
    pub fn new(export: &Export, mut load: impl FnMut(&str) -> Result<Model>) -> Result<Self> {
        let defaults = GenerationDefaults::of(export)?;
        let networks = &export.networks;
        let mut parts = LanguageModelParts::new(&load(&networks.decoder)?);
        if let Some(path) = &networks.decoder_with_past {
            parts = parts.with_past(&load(path)?);
        }
        if let Some(path) = &networks.encoder {
            parts = parts.encoder(&load(path)?);
        }
        if let Some(config) = export.text(BUILDER_CONFIG).or(export.text(CONFIG)) {
            parts = parts.config(config);
        }
        Ok(Self {
            engine: LanguageModel::from_parts(parts)?,
            defaults: Arc::new(defaults),
        })
    }

    /// The engine, which knows none of the defaults.
    pub fn engine(&self) -> &LanguageModel {
        &self.engine
    }

    /// Names the model's defaults that transformers applies and Kernscope does not, such as `num_beams`, if it has any.
    pub fn warning(&self) -> Option<String> {
        let unapplied = &self.defaults.unapplied;
        if unapplied.is_empty() {
            return None;
        }
        Some(format!(
            "the text may differ from that of transformers, since these of the model's defaults are not applied: {}",
            unapplied.join(", ")
        ))
    }

    /// Starts a sequence for each prompt. Those of an encoder-decoder go to its encoder.
    pub fn generate(&self, prompts: &[Vec<i64>], options: &TextOptions) -> Result<TokenStream> {
        let mut speedometer = Speedometer::start(prompts.len());
        speedometer.prompt_tokens = prompts.iter().map(Vec::len).sum();
        let mut engine_prompts = Vec::new();
        for tokens in prompts {
            let new_tokens = match self.decoder_start() {
                Some(start) => options.new_tokens(&self.defaults, 1, start.len() - 1),
                None => options.new_tokens(&self.defaults, tokens.len(), 0),
            };
            engine_prompts.push(self.prompt(tokens, &[])?.new_tokens(new_tokens));
        }
        let options = options.over(&self.defaults);
        self.start(&engine_prompts, &options, speedometer)
    }

    /// Starts the sequence for an encoder's features, such as Whisper's `[1, mel bins, frames]`.
    pub fn generate_from_features(
        &self,
        features: &Tensor,
        options: &TextOptions,
    ) -> Result<TokenStream> {
        let mut speedometer = Speedometer::start(1);
        if self.engine.encodes_tokens() {
            return Err(invalid("the model takes text, and not features"));
        }
        let Some(mut tokens) = self.decoder_start() else {
            return Err(invalid(
                "the model's configs have no decoder_start_token_id",
            ));
        };
        let instructions =
            speech::instructions(&self.engine, features, tokens[0], &self.defaults, options)?;
        tokens.extend(instructions);
        speedometer.prompt_tokens = tokens.len();
        let prompt = Prompt::features(features)
            .decoder_tokens(&tokens)
            .new_tokens(options.new_tokens(&self.defaults, tokens.len(), 0));
        let options = options.over(&self.defaults);
        self.start(&[prompt], &options, speedometer)
    }

    /// Another model's networks with this one's defaults.
    #[cfg(feature = "tokenizer")]
    pub(crate) fn with_networks_of(&self, other: &Self) -> Self {
        Self {
            engine: other.engine.clone(),
            defaults: self.defaults.clone(),
        }
    }

    /// The engine's prompt for these tokens, of which the decoder has already generated `answer`.
    pub(crate) fn prompt(&self, tokens: &[i64], answer: &[i64]) -> Result<Prompt> {
        if !self.engine.encodes_tokens() {
            return Err(invalid(
                "the model takes features, such as those of speech, and not text",
            ));
        }
        let starts_from_nothing = tokens.is_empty() && !self.engine.has_encoder();
        let tokens = match (starts_from_nothing, &self.defaults.bos_token_id) {
            (true, Some(start)) => std::slice::from_ref(start),
            _ => tokens,
        };
        match self.decoder_start() {
            Some(start) => Ok(Prompt::tokens(tokens).decoder_tokens(&[&start, answer].concat())),
            None if self.engine.has_encoder() && !answer.is_empty() => Err(invalid(
                "the model's configs have no decoder_start_token_id",
            )),
            None => Ok(Prompt::tokens(&[tokens, answer].concat())),
        }
    }

    /// What the decoder of an encoder-decoder starts from: its start token, and any that is forced to follow.
    fn decoder_start(&self) -> Option<Vec<i64>> {
        if !self.engine.has_encoder() {
            return None;
        }
        let defaults = &self.defaults;
        let mut tokens = vec![defaults.decoder_start_token_id.or(defaults.bos_token_id)?];
        tokens.extend(defaults.forced_bos_token_id);
        Some(tokens)
    }

    fn start(
        &self,
        prompts: &[Prompt],
        options: &GenerationOptions,
        speedometer: Speedometer,
    ) -> Result<TokenStream> {
        Ok(TokenStream {
            generation: self.engine.generate(prompts, options)?,
            forced_last: self
                .defaults
                .forced_eos_token_id
                .as_slice()
                .first()
                .copied(),
            speedometer,
        })
    }
}

impl fmt::Debug for TokenModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenModel").finish_non_exhaustive()
    }
}

/// The new tokens of some sequences, as they come. Dropping it ends the work.
pub struct TokenStream {
    generation: Generation,
    /// The token that ends a sequence which reaches its limit, as BART has one.
    forced_last: Option<i64>,
    speedometer: Speedometer,
}

impl TokenStream {
    /// How fast it has gone so far.
    pub fn speed(&self) -> GenerationSpeed {
        self.speedometer.speed()
    }

    /// What became of each of the decoder's nodes in the last step that was queued.
    pub fn source_nodes(&self) -> Vec<SourceNode> {
        self.generation.source_nodes()
    }

    /// The device memory of the key-value cache.
    pub fn cache_bytes(&self) -> u64 {
        self.generation.cache_bytes() as u64
    }
}

impl Iterator for TokenStream {
    type Item = Result<GeneratedToken>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut next = self.generation.next()?;
        if let Ok(generated) = &mut next {
            self.speedometer
                .count_token(self.generation.decoding_steps());
            if generated.end == Some(SequenceEnd::MaxTokens) {
                generated.token = self.forced_last.unwrap_or(generated.token);
            }
        }
        Some(next)
    }
}

impl fmt::Debug for TokenStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenStream").finish_non_exhaustive()
    }
}
