//! What the files beside `tokenizer.json` add to it.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::error::{Result, TokenizerError};

pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const TEMPLATE: &str = "chat_template.jinja";
/// Where the processors of multimodal models keep their template.
pub(crate) const PROCESSOR_TEMPLATE: &str = "chat_template.json";

type JsonObject = Map<String, Value>;

pub(crate) struct TokenizerConfig {
    pub(crate) chat_template: Option<String>,
    /// The text of each special token by its role, such as `bos_token`. They are variables of the template.
    pub(crate) special_tokens: BTreeMap<String, String>,
    pub(crate) cleans_up_spaces: bool,
}

impl TokenizerConfig {
    pub(crate) fn read(file: &impl Fn(&str) -> Option<String>) -> Result<Self> {
        let object = |name| match file(name) {
            Some(text) => serde_json::from_str::<JsonObject>(&text)
                .map_err(|cause| TokenizerError::at(name, cause)),
            None => Ok(JsonObject::new()),
        };
        let config = object(TOKENIZER_CONFIG)?;
        let processor_config = object(PROCESSOR_TEMPLATE)?;

        let mut special_tokens = special_tokens_in(&object(SPECIAL_TOKENS)?);
        special_tokens.extend(special_tokens_in(&config));
        if let Some(Value::Object(extra)) = config.get("extra_special_tokens") {
            special_tokens.extend(special_tokens_in(extra));
        }
        Ok(Self {
            chat_template: file(TEMPLATE)
                .or_else(|| template_in(&config))
                .or_else(|| template_in(&processor_config)),
            special_tokens,
            cleans_up_spaces: config.get("clean_up_tokenization_spaces") == Some(&true.into()),
        })
    }
}

/// A token is saved as its text, or as an object whose `content` is.
fn special_tokens_in(config: &JsonObject) -> BTreeMap<String, String> {
    let mut tokens = BTreeMap::new();
    for (role, token) in config {
        let text = token.as_str().or(token["content"].as_str());
        if let Some(text) = text
            && role.ends_with("_token")
        {
            tokens.insert(role.clone(), text.to_owned());
        }
    }
    tokens
}

/// A config has one template, or a list of named ones, of which `default` is for chats without tools.
fn template_in(config: &JsonObject) -> Option<String> {
    let template = match config.get("chat_template")? {
        Value::Array(named) => {
            let default = named.iter().find(|entry| entry["name"] == "default")?;
            &default["template"]
        }
        only => only,
    };
    template.as_str().map(str::to_owned)
}
