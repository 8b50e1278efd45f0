//! What a sequence starts from.

use std::ops::RangeInclusive;

use kernscope_graph::Tensor;

/// What a sequence starts from.
#[derive(Clone, Debug)]
#[must_use]
pub struct Prompt {
    pub(super) input: PromptInput,
    pub(super) decoder_tokens: Option<Vec<i64>>,
    pub(super) new_tokens: Option<RangeInclusive<usize>>,
}

#[derive(Clone, Debug)]
pub(super) enum PromptInput {
    Tokens(Vec<i64>),
    Features(Tensor),
}

impl Prompt {
    /// Tokens to continue or, for an encoder-decoder, to encode.
    pub fn tokens(tokens: &[i64]) -> Self {
        Self {
            input: PromptInput::Tokens(tokens.to_vec()),
            decoder_tokens: None,
            new_tokens: None,
        }
    }

    /// What an encoder of sound or images takes, for a batch of one: `[1, bins, frames]` for Whisper.
    pub fn features(features: &Tensor) -> Self {
        Self {
            input: PromptInput::Features(features.clone()),
            decoder_tokens: None,
            new_tokens: None,
        }
    }

    /// Sets this sequence's own least and greatest number of new tokens, in place of `min_tokens` and `max_tokens`.
    pub fn new_tokens(mut self, counts: RangeInclusive<usize>) -> Self {
        self.new_tokens = Some(counts);
        self
    }

    /// Sets what the decoder of an encoder-decoder starts from, in place of the configuration's `decoder_start_token_id`.
    pub fn decoder_tokens(mut self, tokens: &[i64]) -> Self {
        self.decoder_tokens = Some(tokens.to_vec());
        self
    }
}
