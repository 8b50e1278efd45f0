//! What a model is asked.

/// The text that a model answers or continues.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextPrompt {
    /// A user's message in the model's chat template if it has one, and otherwise [`TextPrompt::Raw`].
    Text(String),
    /// Text as it is, with the special tokens that the tokenizer puts around any text.
    Raw(String),
    /// A conversation in the model's chat template, which ends where the assistant's answer begins.
    Chat(Vec<ChatMessage>),
}

impl From<&str> for TextPrompt {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for TextPrompt {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<ChatMessage>> for TextPrompt {
    fn from(messages: Vec<ChatMessage>) -> Self {
        Self::Chat(messages)
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatMessage {
    /// Who speaks: `system`, `user`, `assistant`, or any other that the chat template knows.
    pub role: String,
    /// What they say.
    pub content: String,
}

impl ChatMessage {
    /// A message in any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            role: role.into(),
            content: content.into(),
        }
    }

    /// The instructions that open a conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// An earlier answer of the model.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }
}
