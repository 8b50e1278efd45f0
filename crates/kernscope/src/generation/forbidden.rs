//! The tokens that a sequence may not get next.

use super::options::GenerationOptions;

pub(super) struct ForbiddenTokens {
    options: GenerationOptions,
    /// For each sequence, the new tokens that it must have before it may stop.
    min_tokens: Vec<usize>,
    /// The tokens of each sequence, as far as the host knows them.
    histories: Vec<Vec<i64>>,
}

impl ForbiddenTokens {
    pub(super) fn new(
        options: &GenerationOptions,
        min_tokens: Vec<usize>,
        prompts: &[Vec<i64>],
    ) -> Self {
        Self {
            options: options.clone(),
            min_tokens,
            histories: prompts.to_vec(),
        }
    }

    /// Whether any token is ever forbidden.
    pub(super) fn are_possible(&self) -> bool {
        self.depend_on_history() || self.at(0).iter().any(|tokens| !tokens.is_empty())
    }

    /// Whether each pick must be [recorded](Self::record) before the next is made.
    pub(super) fn depend_on_history(&self) -> bool {
        self.options.unrepeated_ngram > 0
    }

    pub(super) fn record(&mut self, sequence: usize, token: i64) {
        self.histories[sequence].push(token);
    }

    /// For each sequence, what it may not get after this many new tokens.
    pub(super) fn at(&self, new_tokens: usize) -> Vec<Vec<i64>> {
        let options = &self.options;
        let mut for_all = options.suppressed.clone();
        if new_tokens == 0 {
            for_all.extend(&options.suppressed_at_start);
        }
        let for_one = |(history, &min_tokens): (&Vec<i64>, &usize)| {
            let mut tokens = repeating(history, options.unrepeated_ngram);
            tokens.extend(&for_all);
            if new_tokens < min_tokens {
                tokens.extend(&options.stop_tokens);
            }
            tokens
        };
        self.histories
            .iter()
            .zip(&self.min_tokens)
            .map(for_one)
            .collect()
    }
}

/// The tokens that would end a run of `size` tokens which `history` already has.
fn repeating(history: &[i64], size: usize) -> Vec<i64> {
    if size == 0 {
        return Vec::new();
    }
    let repeated = history
        .windows(size)
        .filter(|run| history.ends_with(&run[..size - 1]));
    repeated.map(|run| run[size - 1]).collect()
}
