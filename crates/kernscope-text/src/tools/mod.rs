//! The benchmark, the profiler and the debugger on a real generation.

mod check;
mod compare;
mod merging;
mod timing;

use kernscope::{ExaminedGeneration, ModelCall, Prompt, Result, Tensor};

use crate::error::invalid;
use crate::options::TextOptions;
use crate::text_model::TextModel;

/// How many tokens a tool generates unless its options say.
const DEFAULT_TOKENS: usize = 64;
/// A verdict quotes this many characters of the text before a token.
const QUOTED_CHARACTERS: usize = 60;

fn with_limit(options: &TextOptions) -> TextOptions {
    TextOptions {
        max_tokens: options.max_tokens.or(Some(DEFAULT_TOKENS)),
        ..options.clone()
    }
}

fn inputs_of(call: &ModelCall) -> Vec<(&str, &Tensor)> {
    let inputs = call.inputs.iter();
    inputs
        .map(|(name, tensor)| (name.as_str(), tensor))
        .collect()
}

impl TextModel {
    /// The plain runs of any encoder, and of the decoder on a whole sequence.
    fn calls(&self, sequence: &Prompt) -> Result<(Option<ModelCall>, ModelCall)> {
        let mut calls = self.tokens.engine().prefill_calls(sequence)?;
        let decoder = calls.pop().expect("a language model has a decoder");
        Ok((calls.pop(), decoder))
    }

    /// The record of a generation, with no verdict yet.
    fn examined(&self, prompt: &[i64], tokens: &[i64]) -> Result<ExaminedGeneration> {
        let mut generation = ExaminedGeneration::default();
        generation.prompt_tokens = prompt.len();
        generation.tokens = tokens.to_vec();
        generation.text = self.tokenizer.decode(tokens).map_err(invalid)?;
        Ok(generation)
    }

    /// A token as a verdict names it, such as `" Paris" (7042)`.
    fn quote(&self, token: i64) -> String {
        format!("{:?} ({token})", self.tokenizer.describe(token))
    }

    /// The end of the text before a token, as in `, after "The capital is"`, if there is any.
    fn quote_context(&self, earlier: &[i64]) -> Result<String> {
        let text = self.tokenizer.decode(earlier).map_err(invalid)?;
        Ok(match text.char_indices().nth_back(QUOTED_CHARACTERS) {
            Some((start, _)) => format!(", after …{:?}", &text[start..]),
            None if text.is_empty() => String::new(),
            None => format!(", after {text:?}"),
        })
    }
}
