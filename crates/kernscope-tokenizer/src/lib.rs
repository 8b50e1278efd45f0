//! Turns a prompt into a language model's tokens, and its tokens into text, as transformers does.
//!
//! It knows nothing of models or devices, so that a web page can load it apart from the runtime.
//!
//! ```no_run
//! use kernscope_tokenizer::{ChatMessage, TextPrompt, Tokenizer};
//!
//! let tokenizer = Tokenizer::from_files(|name| std::fs::read_to_string(name).ok())?;
//! let prompt = TextPrompt::Chat(vec![ChatMessage::user("Why is the sky blue?")]);
//! let mut stream = tokenizer.stream(&[]);
//! for token in tokenizer.encode(&prompt)? {
//!     print!("{}", stream.push(token)?);
//! }
//! println!("{}", stream.finish()?);
//! # Ok::<(), kernscope_tokenizer::TokenizerError>(())
//! ```

mod config;
mod error;
mod prompt;
mod spaces;
mod stream;
mod template;
#[cfg(test)]
mod tests;
mod tokenizer;
mod vocabulary;

pub use error::TokenizerError;
pub use prompt::{ChatMessage, TextPrompt};
pub use stream::TextStream;
pub use tokenizer::Tokenizer;
