//! What generation takes from a model's `config.json`, or from the model builder's `genai_config.json`.

use kernscope_tensor::{Result, error};
use serde_json::Value as Json;

/// The objects in which a file may describe the decoder, from the most particular on.
const SECTIONS: [&str; 5] = ["/decoder", "/text_config", "/model/decoder", "/model", ""];

#[derive(Default)]
pub(super) struct DecoderConfig {
    /// The most tokens of a sequence.
    pub(super) context: Option<usize>,
    /// The most tokens that an encoder takes.
    pub(super) encoder_context: Option<usize>,
    pub(super) key_heads: Option<usize>,
    pub(super) head_size: Option<usize>,
    /// What the decoder of an encoder-decoder starts from.
    pub(super) start_token: Option<i64>,
}

impl DecoderConfig {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let json: Json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|fault| error!(Invalid, "its configuration is not JSON: {fault}"))?;
        let number = |keys: &[&str]| {
            let sections = SECTIONS.iter().filter_map(|path| json.pointer(path));
            let mut entries = sections.flat_map(|section| keys.iter().map(|key| &section[key]));
            entries.find_map(|entry| i32::try_from(entry.as_u64()?).ok())
        };
        let size = |keys: &[&str]| {
            number(keys)
                .filter(|&size| size > 0)
                .map(|size| size as usize)
        };

        let heads = size(&["num_attention_heads", "n_head", "n_heads", "num_heads"]);
        let width = size(&["hidden_size", "n_embd", "n_embed", "d_model"]);
        let width_of_head = width.zip(heads).map(|(width, heads)| width / heads);
        Ok(Self {
            context: size(&[
                "max_target_positions",
                "max_position_embeddings",
                "n_positions",
                "max_seq_len",
                "context_length",
            ]),
            encoder_context: size(&["max_position_embeddings"]),
            key_heads: size(&["num_key_value_heads", "num_kv_heads"]).or(heads),
            head_size: size(&["head_dim", "head_size", "d_kv"]).or(width_of_head),
            start_token: number(&["decoder_start_token_id"]).map(i64::from),
        })
    }
}
