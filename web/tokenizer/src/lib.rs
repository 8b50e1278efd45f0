//! The tokenizer of the npm package. It is a module of its own, so that only a page with a language model loads it.
//!
//! Nothing here blocks or touches the device. Tokens cross as 32-bit numbers, which need no `BigInt`.

#![cfg(target_family = "wasm")]

use std::collections::HashMap;

use kernscope_tokenizer::{ChatMessage, TextPrompt, TextStream, Tokenizer};
use serde_json::Value;
use wasm_bindgen::prelude::*;

/// The names of the files that a tokenizer is made from.
#[wasm_bindgen(js_name = fileNames)]
pub fn file_names() -> Vec<String> {
    Tokenizer::FILES.map(String::from).into()
}

/// A model's tokenizer and chat template.
#[wasm_bindgen]
pub struct NativeTokenizer(Tokenizer);

#[wasm_bindgen]
impl NativeTokenizer {
    /// Takes the names of the files that the model has, and their texts.
    #[wasm_bindgen(constructor)]
    pub fn new(names: Vec<String>, texts: Vec<String>) -> Result<Self, JsError> {
        let files: HashMap<_, _> = names.into_iter().zip(texts).collect();
        Ok(Self(Tokenizer::from_files(|name| {
            files.get(name).cloned()
        })?))
    }

    /// Whether a text is put into a chat template, unless it is raw.
    #[wasm_bindgen(js_name = hasChatTemplate)]
    pub fn has_chat_template(&self) -> bool {
        self.0.has_chat_template()
    }

    /// The tokens of the JSON of a text, or of a list of messages.
    pub fn encode(&self, prompt_json: &str, is_raw: bool) -> Result<Vec<u32>, JsError> {
        let prompt = match serde_json::from_str(prompt_json)? {
            Value::String(text) if is_raw => TextPrompt::Raw(text),
            Value::String(text) => TextPrompt::Text(text),
            Value::Array(turns) => {
                TextPrompt::Chat(turns.iter().map(message).collect::<Result<_, _>>()?)
            }
            _ => return Err(JsError::new("a prompt is a text or a list of messages")),
        };
        let tokens = self.0.encode(&prompt)?;
        Ok(tokens.into_iter().map(|token| token as u32).collect())
    }

    /// The text of tokens, without the special ones.
    pub fn decode(&self, tokens: Vec<u32>) -> Result<String, JsError> {
        Ok(self.0.decode(&widened(tokens))?)
    }

    /// Starts to decode the tokens that follow `context`.
    pub fn stream(&self, context: Vec<u32>) -> NativeTextStream {
        NativeTextStream(self.0.stream(&widened(context)))
    }
}

/// Text that grows a token at a time.
#[wasm_bindgen]
pub struct NativeTextStream(TextStream);

#[wasm_bindgen]
impl NativeTextStream {
    /// Adds a token, and returns the text that is now certain.
    pub fn push(&mut self, token: u32) -> Result<String, JsError> {
        Ok(self.0.push(token.into())?)
    }

    /// Ends the text, and returns what was held back.
    pub fn finish(&mut self) -> Result<String, JsError> {
        Ok(self.0.finish()?)
    }
}

fn message(turn: &Value) -> Result<ChatMessage, JsError> {
    match (turn["role"].as_str(), turn["content"].as_str()) {
        (Some(role), Some(content)) => Ok(ChatMessage::new(role, content)),
        _ => Err(JsError::new(
            "a message has a role and a content, which are texts",
        )),
    }
}

fn widened(tokens: Vec<u32>) -> Vec<i64> {
    tokens.into_iter().map(i64::from).collect()
}
