//! A `tokenizer.json`, over the `tokenizers` crate.

use tokenizers::pipeline::Model;
use tokenizers::{DecodeOptions, EncodeOptions};

use crate::error::{Result, TokenizerError};

pub(crate) const TOKENIZER: &str = "tokenizer.json";

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Vocabulary(tokenizers::Tokenizer);

impl Vocabulary {
    pub(crate) fn parse(json: &str) -> Result<Self> {
        let parsed = tokenizers::from_str(json);
        parsed
            .map(Self)
            .map_err(|cause| TokenizerError::at(TOKENIZER, cause))
    }

    pub(crate) fn is_byte_pair_encoding(&self) -> bool {
        matches!(self.0.get_model(), Model::BPE(_))
    }

    pub(crate) fn encode(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<i64>> {
        // A file keeps the padding and truncation of its last use, which would cut a prompt in silence.
        let options = EncodeOptions::default()
            .with_add_special_tokens(adds_special_tokens)
            .without_padding()
            .without_truncation();
        let encodings = self.0.encode(text, &options).wait();
        let encodings = encodings.map_err(|cause| TokenizerError::at(TOKENIZER, cause))?;
        let ids = encodings.iter().flat_map(|encoding| encoding.ids());
        Ok(ids.map(|&id| id.into()).collect())
    }

    /// The text of tokens, without the special ones.
    pub(crate) fn decode(&self, tokens: &[i64]) -> Result<String> {
        let decoded = self.0.decode(&ids(tokens), &DecodeOptions::default());
        decoded.map_err(|cause| TokenizerError::at(TOKENIZER, cause))
    }

    /// How the vocabulary spells a token, unless it is special or not in it. A model may have more tokens than its
    /// tokenizer, to round the size of its embedding.
    pub(crate) fn ordinary_entry(&self, token: i64) -> Option<String> {
        let options = DecodeOptions::default();
        self.0.decode_tokens(&ids(&[token]), &options).pop()
    }

    /// How the vocabulary spells any token that it has.
    pub(crate) fn entry(&self, token: i64) -> Option<String> {
        self.0.id_to_token(token.try_into().ok()?)
    }
}

fn ids(tokens: &[i64]) -> Vec<u32> {
    let ids = tokens.iter().filter_map(|&token| token.try_into().ok());
    ids.collect()
}
