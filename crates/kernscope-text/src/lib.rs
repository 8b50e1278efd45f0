//! Generates text from a language model as optimum or ONNX Runtime's model builder exports it.
//! `docs/generation.md` is the guide.
//!
//! ```no_run
//! use kernscope::Device;
//! use kernscope_text::{TextModel, TextOptions};
//!
//! let model = TextModel::load(&Device::best(), "smollm2")?;
//! let options = TextOptions { max_tokens: Some(64), ..TextOptions::default() };
//! for token in model.generate("Why is the sky blue?", &options)? {
//!     print!("{}", token?.text);
//! }
//! # Ok::<(), kernscope::Error>(())
//! ```
//!
//! An [`Export`] is a model's files. A [`TokenModel`] runs them with the defaults of their configs, and a
//! [`TextModel`] adds the tokenizer.

mod defaults;
mod error;
mod export;
mod options;
mod speech;
mod speed;
#[cfg(feature = "tokenizer")]
mod text_model;
mod token_model;
#[cfg(feature = "tokenizer")]
mod tools;

pub use export::{Export, ExportFolder, LocalFolder, Networks};
#[cfg(feature = "tokenizer")]
pub use kernscope_tokenizer::{ChatMessage, TextPrompt, TextStream, Tokenizer, TokenizerError};
pub use options::TextOptions;
pub use speed::GenerationSpeed;
#[cfg(feature = "tokenizer")]
pub use text_model::{TextGeneration, TextModel, TextToken};
pub use token_model::{TokenModel, TokenStream};
