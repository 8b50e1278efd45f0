//! How tokens are picked, and when a sequence ends.

use kernscope_tensor::{Result, ensure};

/// How tokens are picked, and when a sequence ends. By default each is the likeliest, until the context is full.
///
/// The settings mean what they mean in transformers, and apply in its order: the penalty, whatever forbids tokens, the
/// temperature, top-k, top-p and min-p.
#[derive(Clone, Debug)]
#[must_use]
pub struct GenerationOptions {
    pub(super) max_tokens: usize,
    pub(super) min_tokens: usize,
    pub(super) stop_tokens: Vec<i64>,
    pub(super) temperature: f32,
    pub(super) top_k: usize,
    pub(super) top_p: f32,
    pub(super) min_p: f32,
    pub(super) repetition_penalty: f32,
    pub(super) unrepeated_ngram: usize,
    pub(super) seed: Option<u64>,
    pub(super) suppressed: Vec<i64>,
    pub(super) suppressed_at_start: Vec<i64>,
}

impl Default for GenerationOptions {
    fn default() -> Self {
        Self {
            max_tokens: usize::MAX,
            min_tokens: 0,
            stop_tokens: Vec::new(),
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            repetition_penalty: 1.0,
            unrepeated_ngram: 0,
            seed: None,
            suppressed: Vec::new(),
            suppressed_at_start: Vec::new(),
        }
    }
}

impl GenerationOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends each sequence after this many new tokens.
    pub fn max_tokens(mut self, count: usize) -> Self {
        self.max_tokens = count;
        self
    }

    /// Picks no stop token before a sequence has this many new tokens.
    pub fn min_tokens(mut self, count: usize) -> Self {
        self.min_tokens = count;
        self
    }

    /// Ends a sequence with the first of these tokens that it gets.
    pub fn stop_tokens(mut self, tokens: &[i64]) -> Self {
        self.stop_tokens = tokens.to_vec();
        self
    }

    /// Draws each token from the softmax of the logits over `temperature`. Zero takes the likeliest.
    pub fn temperature(mut self, temperature: f32) -> Self {
        self.temperature = temperature;
        self
    }

    /// Draws only from the `k` likeliest tokens, and any that tie with the last. Zero leaves all.
    pub fn top_k(mut self, k: usize) -> Self {
        self.top_k = k;
        self
    }

    /// Draws only from the fewest likeliest tokens whose probabilities sum to `p`, and any that tie with the last.
    pub fn top_p(mut self, p: f32) -> Self {
        self.top_p = p;
        self
    }

    /// Draws only from the tokens that are at least `p` times as likely as the likeliest.
    pub fn min_p(mut self, p: f32) -> Self {
        self.min_p = p;
        self
    }

    /// Picks no token that would repeat a run of `size` tokens. Zero allows all. Each step then waits for the one before.
    pub fn no_repeat_ngram_size(mut self, size: usize) -> Self {
        self.unrepeated_ngram = size;
        self
    }

    /// For each token that the decoder has seen, divides a positive logit by `penalty` and multiplies a negative one.
    pub fn repetition_penalty(mut self, penalty: f32) -> Self {
        self.repetition_penalty = penalty;
        self
    }

    /// Makes the draws repeatable. A prompt gets the same ones alone as in a batch, but each repeat of it in a batch gets others.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Never picks these tokens.
    pub fn suppress(mut self, tokens: &[i64]) -> Self {
        self.suppressed = tokens.to_vec();
        self
    }

    /// Does not pick these as the first new token.
    pub fn suppress_at_start(mut self, tokens: &[i64]) -> Self {
        self.suppressed_at_start = tokens.to_vec();
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self {
            temperature,
            top_p,
            min_p,
            repetition_penalty,
            ..
        } = *self;
        ensure!(
            temperature >= 0.0 && temperature.is_finite(),
            "the temperature is {temperature}, but must be zero or a positive number"
        );
        ensure!(
            (0.0..=1.0).contains(&top_p),
            "top-p is {top_p}, but must be from 0 to 1"
        );
        ensure!(
            (0.0..=1.0).contains(&min_p),
            "min-p is {min_p}, but must be from 0 to 1"
        );
        ensure!(
            repetition_penalty > 0.0 && repetition_penalty.is_finite(),
            "the repetition penalty is {repetition_penalty}, but must be a positive number"
        );
        Ok(())
    }
}
