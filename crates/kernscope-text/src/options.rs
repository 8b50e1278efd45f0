//! What a caller changes in a model's own way to generate.

use std::ops::RangeInclusive;

use kernscope::GenerationOptions;

use crate::defaults::GenerationDefaults;

/// The limit if neither the caller nor the model has one. A model that is not tuned for chat seldom stops by itself.
const DEFAULT_MAX_TOKENS: usize = 512;
/// What transformers takes for a model that asks for sampling and names no `top_k`.
const DEFAULT_TOP_K: usize = 50;

/// Changes to the defaults of a model's `generation_config.json`.
///
/// Setting the temperature, top-k or top-p turns sampling on. Later releases may add fields, so end each value with
/// `..TextOptions::default()`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextOptions {
    /// Ends the text after this many new tokens. The default is the model's limit, or else 512.
    pub max_tokens: Option<usize>,
    /// Always picks the likeliest token, whatever else is set.
    pub greedy: bool,
    /// Divides the logits before sampling. Zero is greedy.
    pub temperature: Option<f32>,
    /// Samples among this many of the likeliest tokens. Zero is all.
    pub top_k: Option<usize>,
    /// Samples among the fewest tokens that together have this probability.
    pub top_p: Option<f32>,
    /// Above 1, makes the tokens that are already in the sequence less likely.
    pub repetition_penalty: Option<f32>,
    /// Makes sampling repeatable.
    pub seed: Option<u64>,
    /// Goes on past the model's stop tokens.
    pub ignore_stop_tokens: bool,
    /// The language of speech, as a code such as `fr`. By default Whisper detects it.
    pub language: Option<String>,
    /// Makes Whisper translate speech into English.
    pub translate: bool,
}

impl TextOptions {
    pub(crate) fn asks_to_sample(&self) -> bool {
        self.temperature.is_some() || self.top_k.is_some() || self.top_p.is_some()
    }

    /// The limit on new tokens after a decoder's prompt of this length.
    fn limit(&self, defaults: &GenerationDefaults, prompt_length: usize) -> usize {
        let max_length = defaults.max_length.filter(|&length| length > prompt_length);
        self.max_tokens
            .or(defaults.max_new_tokens)
            .or(max_length.map(|length| length - prompt_length))
            .unwrap_or(DEFAULT_MAX_TOKENS)
    }

    /// How many new tokens the engine may add to a decoder's prompt of this length. The `forced` tokens that follow it
    /// count as new ones.
    pub(crate) fn new_tokens(
        &self,
        defaults: &GenerationDefaults,
        prompt_length: usize,
        forced: usize,
    ) -> RangeInclusive<usize> {
        let limit = self.limit(defaults, prompt_length);
        let minimum = defaults
            .min_new_tokens
            .unwrap_or(defaults.min_length.saturating_sub(prompt_length));
        let most = if limit > forced {
            limit - forced
        } else {
            limit
        };
        minimum.saturating_sub(forced)..=most
    }

    /// The engine's options for all prompts.
    pub(crate) fn over(&self, defaults: &GenerationDefaults) -> GenerationOptions {
        let mut options = GenerationOptions::new()
            .no_repeat_ngram_size(defaults.no_repeat_ngram_size)
            .suppress(&defaults.suppress_tokens)
            .suppress_at_start(&defaults.begin_suppress_tokens);
        if !self.ignore_stop_tokens {
            options = options.stop_tokens(defaults.eos_token_id.as_slice());
        }
        if let Some(penalty) = self.repetition_penalty.or(defaults.repetition_penalty) {
            options = options.repetition_penalty(penalty);
        }
        if let Some(seed) = self.seed {
            options = options.seed(seed);
        }
        if self.greedy || !(self.asks_to_sample() || defaults.do_sample) {
            return options;
        }
        let unset_top_k = if defaults.do_sample { DEFAULT_TOP_K } else { 0 };
        options
            .temperature(self.temperature.or(defaults.temperature).unwrap_or(1.0))
            .top_k(self.top_k.or(defaults.top_k).unwrap_or(unset_top_k))
            .top_p(self.top_p.or(defaults.top_p).unwrap_or(1.0))
            .min_p(defaults.min_p)
    }
}
