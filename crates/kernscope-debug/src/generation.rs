//! What a diagnosis of a language model says about the tokens that it generated.

use serde::{Deserialize, Serialize};

/// The generation that a check or a comparison examined, and the token at which it first went wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ExaminedGeneration {
    /// The length of the prompt.
    pub prompt_tokens: usize,
    /// The tokens that were generated before anything went wrong.
    pub tokens: Vec<i64>,
    /// Their text.
    pub text: String,
    /// Where it first went wrong, if it did at one token.
    pub fault: Option<FaultyToken>,
    /// The outcome in words.
    pub verdict: String,
}

/// The token that a model was reading when it first made a NaN, or the first that it picked and its reference did not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FaultyToken {
    /// Whether it is one of the prompt, and not a new one.
    pub in_prompt: bool,
    /// Its index in the prompt, or among the new tokens.
    pub index: usize,
    /// Its number in the vocabulary. A model whose logits are not finite picks none.
    pub id: Option<i64>,
    /// In a comparison, the token that the reference picked.
    pub expected: Option<i64>,
}
