//! The sizes that a model's `config.json` and `preprocessor_config.json` state.

use kernscope_onnx::Port;
use serde_json::Value as Json;

use super::conventions::{AxisMeaning, has_word};

/// A larger number is no size of an axis. Configs use such numbers to mean that there is no limit.
const MAX_SIZE: u64 = 1 << 24;

/// Both files, each of which is `null` if it is missing.
pub(super) struct ModelConfig {
    model: Json,
    preprocessor: Json,
}

impl ModelConfig {
    /// A file that is no JSON is left out with a notice, since the model may well run without it.
    pub(super) fn parse(
        model: Option<&str>,
        preprocessor: Option<&str>,
        notices: &mut Vec<String>,
    ) -> Self {
        let mut parse = |file: &str, text: Option<&str>| {
            let text = text.unwrap_or("null").trim_start_matches('\u{feff}');
            serde_json::from_str(text).unwrap_or_else(|error| {
                notices.push(format!(
                    "{file} is ignored, because it is not JSON: {error}"
                ));
                Json::Null
            })
        };
        Self {
            model: parse("config.json", model),
            preprocessor: parse("preprocessor_config.json", preprocessor),
        }
    }

    /// The size of an axis of a port, which has this name or an empty one.
    pub(super) fn size(&self, port: &Port, name: &str, meaning: AxisMeaning) -> Option<usize> {
        let is_latent = has_word(&port.name, &["latent", "latents"]);
        let by_meaning = match meaning {
            AxisMeaning::Batch | AxisMeaning::Past => return None,
            AxisMeaning::Channels if is_latent => self.number(&["latent_channels"]),
            AxisMeaning::Channels => self.number(&["num_channels", "in_channels"]),
            AxisMeaning::Height | AxisMeaning::Width if is_latent => self.latent_side(meaning),
            AxisMeaning::Height | AxisMeaning::Width => self.image_side(meaning),
            AxisMeaning::Samples => self.number(&["n_samples"]).or(self.sampling_rate()),
            AxisMeaning::Length => self.frames(port, name),
        };
        // Exporters name some axes after the config's keys, such as `feature_size` and `num_frames`.
        self.number(&[name]).or(by_meaning)
    }

    pub(super) fn sampling_rate(&self) -> Option<usize> {
        self.number(&["sampling_rate"])
    }

    pub(super) fn vocabulary_size(&self) -> Option<usize> {
        self.number(&["vocab_size"])
    }

    /// The length of a spectrogram, or of what an encoder makes of it.
    fn frames(&self, port: &Port, name: &str) -> Option<usize> {
        let frames = self.number(&["nb_max_frames"])?;
        if has_word(&port.name, &["features"]) {
            Some(frames)
        } else if has_word(name, &["encoder"]) {
            self.number(&["max_source_positions"])
        } else {
            None
        }
    }

    /// The height or the width of what the preprocessor gives, or else of what the model was built for.
    fn image_side(&self, meaning: AxisMeaning) -> Option<usize> {
        let mut entries = Vec::new();
        if self.preprocessor["do_center_crop"] != false {
            entries.push(&self.preprocessor["crop_size"]);
        }
        entries.extend([
            &self.preprocessor["size"],
            &self.model["image_size"],
            &self.model["vision_config"]["image_size"],
            &self.model["sample_size"],
            &self.model["pretrained_cfg"]["input_size"],
        ]);
        entries.into_iter().find_map(|entry| side(entry, meaning))
    }

    /// An autoencoder halves its image between one block and the next.
    fn latent_side(&self, meaning: AxisMeaning) -> Option<usize> {
        let side = self.image_side(meaning)?;
        if self.number(&["latent_channels"]).is_none() {
            return Some(side);
        }
        let blocks = self.model["block_out_channels"].as_array()?;
        let halvings = u32::try_from(blocks.len().checked_sub(1)?).ok()?;
        side.checked_shr(halvings).filter(|&side| side > 0)
    }

    /// The first of these keys that either file has a size for.
    fn number(&self, keys: &[&str]) -> Option<usize> {
        keys.iter()
            .find_map(|key| size(&self.preprocessor[key]).or(size(&self.model[key])))
    }
}

/// Reads `224`, `[3, 224, 224]`, `{"height": 224, "width": 224}` or `{"shortest_edge": 224}`.
fn side(entry: &Json, meaning: AxisMeaning) -> Option<usize> {
    let is_height = meaning == AxisMeaning::Height;
    match entry {
        Json::Array(sizes) => {
            let [height, width] = sizes.last_chunk()?;
            size(if is_height { height } else { width })
        }
        Json::Object(_) => {
            let key = if is_height { "height" } else { "width" };
            let keys = [key, "shortest_edge", "longest_edge"];
            keys.iter().find_map(|key| size(&entry[key]))
        }
        _ => size(entry),
    }
}

fn size(entry: &Json) -> Option<usize> {
    let number = entry.as_u64()?;
    (1..=MAX_SIZE).contains(&number).then_some(number as usize)
}
