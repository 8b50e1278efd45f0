//! The crate's one error.

use std::fmt::Display;

pub(crate) type Result<T> = std::result::Result<T, TokenizerError>;

/// Why a tokenizer's files cannot be read, or why it refuses a prompt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TokenizerError(String);

impl TokenizerError {
    /// A cause may quote the model's files, whose control characters must not reach a terminal.
    pub(crate) fn new(cause: impl Display) -> Self {
        let mut message = String::new();
        for character in cause.to_string().chars() {
            if character.is_control() {
                message.extend(character.escape_debug());
            } else {
                message.push(character);
            }
        }
        Self(message)
    }

    /// An error at a place, such as a file.
    pub(crate) fn at(place: &str, cause: impl Display) -> Self {
        Self::new(format_args!("{place}: {cause}"))
    }
}
