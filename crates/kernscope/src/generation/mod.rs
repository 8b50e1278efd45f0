//! Generates tokens with language models, on a few plans that serve every length.
//!
//! A [`LanguageModel`] is what was learnt about an export. A `Batch` is some sequences that share a cache, and
//! [`Sequences`] is as many batches as its prompts need. [`Generation`] and [`Decoder`] drive those.

mod batch;
mod cache;
mod chunks;
mod config;
mod decoder;
mod encoder;
mod forbidden;
mod language_model;
mod options;
mod padding;
mod plain_calls;
mod prompt;
mod sampling;
mod sequences;
mod signature;
mod step;
mod stream;

pub use decoder::Decoder;
pub use language_model::{LanguageModel, LanguageModelParts};
pub use options::GenerationOptions;
pub use plain_calls::ModelCall;
pub use prompt::Prompt;
pub use sequences::Sequences;
pub use stream::{GeneratedToken, Generation, SequenceEnd};
