//! How a model's authors want it to generate, as transformers reads that from its configs.

use std::collections::BTreeMap;

use kernscope::Result;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::invalid;
use crate::export::{BUILDER_CONFIG, CONFIG, Export, GENERATION_CONFIG};

/// What transformers assumes, and so wrote into many configs that ask for no length.
const UNSET_MAX_LENGTH: usize = 20;
/// Where the config of a model with several parts has that of its decoder.
const DECODER_SECTIONS: [&str; 3] = ["decoder", "generator", "text_config"];
const STOP_TOKENS: &str = "eos_token_id";
const SAMPLING_SETTINGS: [&str; 3] = ["temperature", "top_k", "top_p"];

/// The settings that change which tokens transformers picks and are not applied here, each with its value that
/// changes nothing, if it has one.
const UNAPPLIED_SETTINGS: [(&str, Option<f64>); 12] = [
    ("num_beams", Some(1.0)),
    ("encoder_no_repeat_ngram_size", Some(0.0)),
    ("encoder_repetition_penalty", Some(1.0)),
    ("typical_p", Some(1.0)),
    ("epsilon_cutoff", Some(0.0)),
    ("eta_cutoff", Some(0.0)),
    ("penalty_alpha", Some(0.0)),
    ("guidance_scale", Some(1.0)),
    ("top_h", None),
    ("sequence_bias", None),
    ("exponential_decay_length_penalty", None),
    ("stop_strings", None),
];

/// The fields have the names of `generation_config.json`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct GenerationDefaults {
    pub(crate) do_sample: bool,
    pub(crate) temperature: Option<f32>,
    pub(crate) top_k: Option<usize>,
    pub(crate) top_p: Option<f32>,
    pub(crate) min_p: f32,
    pub(crate) no_repeat_ngram_size: usize,
    pub(crate) repetition_penalty: Option<f32>,
    pub(crate) max_new_tokens: Option<usize>,
    /// It counts the decoder's prompt too.
    pub(crate) max_length: Option<usize>,
    pub(crate) min_new_tokens: Option<usize>,
    /// So does this.
    pub(crate) min_length: usize,
    pub(crate) eos_token_id: TokenList,
    pub(crate) bos_token_id: Option<i64>,
    pub(crate) decoder_start_token_id: Option<i64>,
    pub(crate) forced_bos_token_id: Option<i64>,
    pub(crate) forced_eos_token_id: TokenList,
    pub(crate) suppress_tokens: Vec<i64>,
    pub(crate) begin_suppress_tokens: Vec<i64>,
    bad_words_ids: Vec<Vec<i64>>,

    // The rest are Whisper's.
    /// Positions in the decoder's prompt, with their tokens. That of the language may be left open.
    pub(crate) forced_decoder_ids: Vec<(usize, Option<i64>)>,
    pub(crate) lang_to_id: BTreeMap<String, i64>,
    pub(crate) task_to_id: BTreeMap<String, i64>,
    pub(crate) no_timestamps_token_id: Option<i64>,
    pub(crate) language: Option<String>,
    pub(crate) task: Option<String>,

    /// The settings that are not applied, as `num_beams = 4`.
    #[serde(skip)]
    pub(crate) unapplied: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a token or a list of tokens")]
pub(crate) enum TokenList {
    One(i64),
    Several(Vec<i64>),
}

impl Default for TokenList {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

impl TokenList {
    pub(crate) fn as_slice(&self) -> &[i64] {
        match self {
            Self::One(token) => std::slice::from_ref(token),
            Self::Several(tokens) => tokens,
        }
    }
}

type Settings = Map<String, Value>;

impl GenerationDefaults {
    /// One file counts: the generation config, or else the model builder's, or else the model's own. The model's own
    /// also gives the stop tokens if the other has none, since the text would otherwise never end.
    pub(crate) fn of(export: &Export) -> Result<Self> {
        let (file, mut settings) = if let Some(config) = export.json(GENERATION_CONFIG)? {
            (GENERATION_CONFIG, settings_in(&config))
        } else if let Some(config) = export.json(BUILDER_CONFIG)? {
            (BUILDER_CONFIG, settings_of_builder(&config))
        } else if let Some(config) = export.json(CONFIG)? {
            (CONFIG, settings_of_model(&config))
        } else {
            return Ok(Self::default());
        };
        if let Some(config) = export.json(CONFIG)?
            && let Some(stop_tokens) = settings_of_model(&config).remove(STOP_TOKENS)
        {
            settings.entry(STOP_TOKENS).or_insert(stop_tokens);
        }
        Self::parse(settings).map_err(|error| error.at(file))
    }

    fn parse(mut settings: Settings) -> Result<Self> {
        // Python takes 50.0 for 50.
        for value in settings.values_mut().filter(|value| value.is_f64()) {
            if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
                *value = Value::from(whole as i64);
            }
        }
        // Configs that were written for vLLM turn top-k off so.
        if settings.get("top_k") == Some(&Value::from(-1)) {
            settings.insert("top_k".to_owned(), Value::from(0));
        }
        let mut unapplied = unapplied_in(&settings);
        // Each setting is tried alone, since serde's message does not name the field.
        for (name, value) in &settings {
            let alone = Settings::from_iter([(name.clone(), value.clone())]);
            Self::deserialize(alone).map_err(|cause| invalid(cause).at(name))?;
        }
        let mut defaults = Self::deserialize(settings).map_err(invalid)?;
        defaults
            .max_length
            .take_if(|length| *length == UNSET_MAX_LENGTH);
        for word in &defaults.bad_words_ids {
            match word[..] {
                [token] if defaults.eos_token_id.as_slice().contains(&token) => {}
                [token] => defaults.suppress_tokens.push(token),
                _ => unapplied.push(format!("bad_words_ids = {word:?}")),
            }
        }
        defaults.unapplied = unapplied;
        Ok(defaults)
    }
}

/// The entries of an object that are set.
fn settings_in(config: &Value) -> Settings {
    let mut settings = config.as_object().cloned().unwrap_or_default();
    settings.retain(|_, value| !value.is_null());
    settings
}

fn settings_of_model(config: &Value) -> Settings {
    let section = DECODER_SECTIONS
        .iter()
        .find(|name| config[name].is_object());
    let mut settings = section.map_or_else(Settings::new, |name| settings_in(&config[name]));
    settings.extend(settings_in(config));
    settings
}

/// The builder fills in every setting, whether or not the model's authors chose it.
fn settings_of_builder(config: &Value) -> Settings {
    let mut settings = settings_in(&config["model"]);
    settings.extend(settings_in(&config["search"]));
    settings.remove("max_length");
    if config["search"]["do_sample"] != true {
        settings.retain(|name, _| !SAMPLING_SETTINGS.contains(&name.as_str()));
    }
    settings
}

fn unapplied_in(settings: &Settings) -> Vec<String> {
    let mut unapplied = Vec::new();
    for (name, neutral) in UNAPPLIED_SETTINGS {
        match settings.get(name) {
            Some(Value::Number(number)) if number.as_f64() == neutral => {}
            Some(Value::Number(number)) => unapplied.push(format!("{name} = {number}")),
            Some(_) => unapplied.push(name.to_owned()),
            None => {}
        }
    }
    unapplied
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_models_own_settings_come_before_those_of_its_decoder() {
        let config = json!({
            "eos_token_id": null, "top_k": 5, "max_length": 20, "num_beams": 1,
            "text_config": {"eos_token_id": [1, 2], "top_k": 7},
        });
        let defaults = GenerationDefaults::parse(settings_of_model(&config)).unwrap();
        assert_eq!(defaults.eos_token_id.as_slice(), [1, 2]);
        assert_eq!((defaults.top_k, defaults.max_length), (Some(5), None));
        assert!(defaults.unapplied.is_empty());
    }

    #[test]
    fn the_builders_sampling_counts_only_if_it_is_on() {
        for (do_sample, top_k) in [(true, Some(1)), (false, None)] {
            let config = json!({
                "model": {"eos_token_id": 2},
                "search": {"do_sample": do_sample, "top_k": 1, "max_length": 4096},
            });
            let defaults = GenerationDefaults::parse(settings_of_builder(&config)).unwrap();
            assert_eq!(defaults.eos_token_id.as_slice(), [2]);
            assert_eq!((defaults.top_k, defaults.max_length), (top_k, None));
        }
    }

    #[test]
    fn a_count_may_be_a_float_and_minus_one_turns_top_k_off() {
        for (written, top_k) in [(json!(50.0), 50), (json!(-1), 0)] {
            let config = json!({"top_k": written, "temperature": 1.0});
            let defaults = GenerationDefaults::parse(settings_in(&config)).unwrap();
            assert_eq!(
                (defaults.top_k, defaults.temperature),
                (Some(top_k), Some(1.0))
            );
        }
    }

    #[test]
    fn what_is_not_applied_or_not_understood_is_named() {
        let config =
            json!({"num_beams": 4, "eos_token_id": 2, "bad_words_ids": [[2], [7], [8, 9]]});
        let defaults = GenerationDefaults::parse(settings_in(&config)).unwrap();
        assert_eq!(defaults.suppress_tokens, [7]);
        assert_eq!(
            defaults.unapplied,
            ["num_beams = 4", "bad_words_ids = [8, 9]"]
        );

        let error = GenerationDefaults::parse(settings_in(&json!({"top_p": "high"}))).unwrap_err();
        assert!(
            error.to_string().starts_with("top_p: invalid type"),
            "{error}"
        );
    }
}
