//! A model's vocabulary together with its chat template.

use std::fmt;
use std::sync::Arc;

use crate::config::{self, TokenizerConfig};
use crate::error::{Result, TokenizerError};
use crate::prompt::{ChatMessage, TextPrompt};
use crate::stream::TextStream;
use crate::vocabulary::{self, Vocabulary};
use crate::{spaces, template};

/// A model's tokenizer and chat template. Clones share them.
#[derive(Clone)]
pub struct Tokenizer {
    vocabulary: Vocabulary,
    config: Arc<TokenizerConfig>,
}

impl Tokenizer {
    /// The files that it reads. Only the first must exist.
    pub const FILES: [&str; 5] = [
        vocabulary::TOKENIZER,
        config::TOKENIZER_CONFIG,
        config::SPECIAL_TOKENS,
        config::TEMPLATE,
        config::PROCESSOR_TEMPLATE,
    ];

    /// Reads a tokenizer. `contents` gives the text of each of [`Tokenizer::FILES`] that the model has.
    pub fn from_files(contents: impl Fn(&str) -> Option<String>) -> Result<Self> {
        // Some editors start a file with a byte order mark.
        let file = |name: &str| Some(contents(name)?.trim_start_matches('\u{feff}').to_owned());
        let json = file(vocabulary::TOKENIZER).ok_or_else(|| {
            TokenizerError::new(
                "it has no tokenizer.json, which transformers writes with \
                 AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)",
            )
        })?;
        let vocabulary = Vocabulary::parse(&json)?;
        let mut config = TokenizerConfig::read(&file)?;
        // Byte pairs keep a text's own spaces, so transformers ignores the setting for them.
        config.cleans_up_spaces &= !vocabulary.is_byte_pair_encoding();
        Ok(Self {
            vocabulary,
            config: Arc::new(config),
        })
    }

    /// Whether the model has a chat template.
    pub fn has_chat_template(&self) -> bool {
        self.config.chat_template.is_some()
    }

    /// Whether a prompt goes into the chat template, so that what follows it is an answer and not more of its text.
    pub fn is_chat(&self, prompt: &TextPrompt) -> bool {
        match prompt {
            TextPrompt::Text(_) => self.has_chat_template(),
            TextPrompt::Raw(_) => false,
            TextPrompt::Chat(_) => true,
        }
    }

    /// The text that a prompt is encoded from.
    pub fn render(&self, prompt: &TextPrompt) -> Result<String> {
        match prompt {
            TextPrompt::Text(text) if self.has_chat_template() => {
                self.render_chat(&[ChatMessage::user(text)])
            }
            TextPrompt::Text(text) | TextPrompt::Raw(text) => Ok(text.clone()),
            TextPrompt::Chat(messages) => self.render_chat(messages),
        }
    }

    /// The tokens of a prompt.
    pub fn encode(&self, prompt: &TextPrompt) -> Result<Vec<i64>> {
        // A template writes its own special tokens.
        let adds_special_tokens = !self.is_chat(prompt);
        self.vocabulary
            .encode(&self.render(prompt)?, adds_special_tokens)
    }

    /// The text of tokens, without the special ones.
    pub fn decode(&self, tokens: &[i64]) -> Result<String> {
        let text = self.vocabulary.decode(tokens)?;
        if self.config.cleans_up_spaces {
            Ok(spaces::clean_up(&text))
        } else {
            Ok(text)
        }
    }

    /// Starts to decode the tokens that follow `context`, whose own text is left out. With an empty context they
    /// begin a text, and so may lose a leading space.
    pub fn stream(&self, context: &[i64]) -> TextStream {
        let cleans_up_spaces = self.config.cleans_up_spaces;
        TextStream::new(self.vocabulary.clone(), cleans_up_spaces, context)
    }

    /// A token for a person to read: its text with any leading space, or else its entry in the vocabulary.
    pub fn describe(&self, token: i64) -> String {
        // Only the second of a pair keeps its leading space.
        let mut stream = TextStream::new(self.vocabulary.clone(), false, &[token]);
        match stream.push(token) {
            Ok(text) if !text.is_empty() && !text.contains(char::REPLACEMENT_CHARACTER) => text,
            _ => {
                let entry = self.vocabulary.entry(token);
                entry.unwrap_or_else(|| format!("<{token}>"))
            }
        }
    }

    fn render_chat(&self, messages: &[ChatMessage]) -> Result<String> {
        let Some(source) = &self.config.chat_template else {
            return Err(TokenizerError::new(
                "the model has no chat template, so it takes plain text and no messages",
            ));
        };
        template::render(source, messages, &self.config.special_tokens)
            .map_err(|cause| TokenizerError::at("the chat template", cause))
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("has_chat_template", &self.has_chat_template())
            .finish_non_exhaustive()
    }
}
