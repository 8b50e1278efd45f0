//! The files of an exported language model.

mod folder;
mod networks;
mod python_json;

use std::collections::BTreeMap;

use kernscope::Result;
use serde_json::Value;

pub use folder::{ExportFolder, LocalFolder};
pub use networks::Networks;
use networks::{is_onnx_file, split_place};

use crate::error::invalid;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const GENERATION_CONFIG: &str = "generation_config.json";
/// What ONNX Runtime's model builder writes in place of the other two.
pub(crate) const BUILDER_CONFIG: &str = "genai_config.json";

/// One variant of an exported language model: the paths of its networks, and the text of its other files.
#[derive(Clone, Debug)]
pub struct Export {
    /// The ONNX files, which have not been read.
    pub networks: Networks,
    files: BTreeMap<&'static str, TextFile>,
}

#[derive(Clone, Debug)]
struct TextFile {
    path: String,
    text: String,
}

impl Export {
    /// Finds a variant such as `q4f16`, and reads its configs and its tokenizer's files.
    ///
    /// `start` is the path in `folder` of the export or of one of its ONNX files, and is empty for the folder itself.
    /// With no variant it is the model in full precision, or else the only variant there is.
    pub fn find(folder: &dyn ExportFolder, start: &str, variant: Option<&str>) -> Result<Self> {
        let mut export = Self {
            networks: find_networks(folder, start, variant)?,
            files: BTreeMap::new(),
        };
        export.read(folder, &[CONFIG, GENERATION_CONFIG, BUILDER_CONFIG])?;
        let config = export.json(CONFIG)?;
        if config.is_some_and(|config| config["is_encoder_decoder"] == true) {
            export.networks.require_encoder()?;
        }
        #[cfg(feature = "tokenizer")]
        export.read(folder, &kernscope_tokenizer::Tokenizer::FILES)?;
        Ok(export)
    }

    /// The path of the export's file of this name, which lies beside the decoder or in a folder above it.
    pub fn locate(&self, folder: &dyn ExportFolder, name: &str) -> Result<Option<String>> {
        let mut below = self.networks.decoder.as_str();
        loop {
            let (place, _) = split_place(below);
            let path = format!("{place}{name}");
            if folder.contains(&path)? {
                return Ok(Some(path));
            }
            if place.is_empty() {
                return Ok(None);
            }
            below = place.trim_end_matches('/');
        }
    }

    /// Reads those of these files that the export has.
    fn read(&mut self, folder: &dyn ExportFolder, names: &[&'static str]) -> Result<()> {
        for &name in names {
            if let Some(path) = self.locate(folder, name)? {
                self.files.insert(name, TextFile::read(folder, path)?);
            }
        }
        Ok(())
    }

    /// The text of a file that was read, such as `config.json`.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.files.get(name).map(|file| file.text.as_str())
    }

    /// The paths of the files that were read.
    pub fn text_paths(&self) -> impl Iterator<Item = &str> {
        self.files.values().map(|file| file.path.as_str())
    }

    pub(crate) fn json(&self, name: &str) -> Result<Option<Value>> {
        self.files.get(name).map(TextFile::parse).transpose()
    }
}

impl TextFile {
    fn read(folder: &dyn ExportFolder, path: String) -> Result<Self> {
        let text = folder
            .read(&path)
            .map_err(|error| error.at(path.escape_debug()))?;
        // Some editors start a file with a byte order mark.
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        // Python wrote each file whose name ends so, such as `generation_config.json`.
        if path.ends_with(CONFIG) {
            text = python_json::to_standard(&text);
        }
        Ok(Self { path, text })
    }

    fn parse(&self) -> Result<Value> {
        let object = serde_json::from_str(&self.text).map(Value::Object);
        object.map_err(|cause| invalid(cause).at(self.path.escape_debug()))
    }
}

fn find_networks(
    folder: &dyn ExportFolder,
    start: &str,
    variant: Option<&str>,
) -> Result<Networks> {
    if is_onnx_file(start) {
        if variant.is_some() {
            return Err(invalid("name either a variant or an ONNX file, not both"));
        }
        if !folder.contains(start)? {
            return Err(invalid(format!("found no {}", start.escape_debug())));
        }
        return Networks::around(folder, start);
    }

    let place = match start.trim_end_matches('/') {
        "" => String::new(),
        path => format!("{path}/"),
    };
    if variant.is_none()
        && let Some(decoder) = decoder_of_builder(folder, &place)?
    {
        return Networks::around(folder, &decoder);
    }
    if let Some(networks) = Networks::of_variant(folder, &place, variant)? {
        return Ok(networks);
    }
    let variants = networks::variants(folder, &place);
    let mut only = None;
    if variant.is_none() && variants.len() == 1 {
        only = Networks::of_variant(folder, &place, variants.first().map(String::as_str))?;
    }
    only.ok_or_else(|| networks::not_found(variant, &variants))
}

/// The model builder's config names its decoder's file.
fn decoder_of_builder(folder: &dyn ExportFolder, place: &str) -> Result<Option<String>> {
    let config_path = format!("{place}{BUILDER_CONFIG}");
    if !folder.contains(&config_path)? {
        return Ok(None);
    }
    let config = TextFile::read(folder, config_path)?.parse()?;
    let Some(name) = config["model"]["decoder"]["filename"].as_str() else {
        return Ok(None);
    };
    let stays_inside = |part: &str| !matches!(part, "" | "..") && !part.contains(['\\', ':']);
    if !name.split('/').all(stays_inside) {
        let cause = format!("'{}' is outside its folder", name.escape_debug());
        return Err(invalid(cause).at(BUILDER_CONFIG));
    }
    let path = format!("{place}{name}");
    Ok(folder.contains(&path)?.then_some(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Paths with spaces between them. Each file names its own path, but for the builder's config.
    impl ExportFolder for &str {
        fn contains(&self, path: &str) -> Result<bool> {
            Ok(self.split(' ').any(|file| file == path))
        }

        fn read(&self, path: &str) -> Result<String> {
            if path.ends_with(BUILDER_CONFIG) {
                return Ok(r#"{"model": {"decoder": {"filename": "phi.onnx"}}}"#.to_owned());
            }
            let is_encoder_decoder = self.starts_with("decoder_model");
            Ok(format!(
                "\u{feff}{{\"is_encoder_decoder\": {is_encoder_decoder}, \"path\": {path:?}}}"
            ))
        }

        fn list(&self, folder: &str) -> Vec<String> {
            let inside = self.split(' ').filter_map(|file| file.strip_prefix(folder));
            inside.map(str::to_owned).collect()
        }
    }

    const VARIANTS: &str = "onnx/model.onnx onnx/model_q4f16.onnx onnx/model_quantized.onnx";
    const PAIR: &str = "decoder_model.onnx decoder_with_past_model.onnx encoder_model.onnx";

    #[test]
    fn each_layout_gives_the_networks_of_one_variant() {
        let merged = "decoder_model_merged_fp16.onnx encoder_model_fp16.onnx";
        let both = format!("{PAIR} decoder_model_fp16.onnx {merged}");
        let cases = [
            (VARIANTS, "", None, "onnx/model.onnx"),
            (VARIANTS, "onnx", Some("q4f16"), "onnx/model_q4f16.onnx"),
            (VARIANTS, "", Some("q8"), "onnx/model_quantized.onnx"),
            ("model_q4.onnx ._model.onnx", "", None, "model_q4.onnx"),
            ("mine.onnx model.onnx", "mine.onnx", None, "mine.onnx"),
            ("a/genai_config.json a/phi.onnx", "a/", None, "a/phi.onnx"),
            (&both, "", None, PAIR),
            (&both, "decoder_with_past_model.onnx", None, PAIR),
            (&both, "", Some("f16"), merged),
            (&both, "encoder_model_fp16.onnx", None, merged),
        ];
        for (files, start, variant, expected) in cases {
            let export = Export::find(&files, start, variant).unwrap();
            let paths: Vec<_> = export.networks.paths().collect();
            assert_eq!(paths.join(" "), expected, "{files}");
        }
    }

    #[test]
    fn the_nearest_config_is_read() {
        let files = "a/onnx/model.onnx a/config.json config.json generation_config.json";
        let export = Export::find(&files, "a", None).unwrap();
        let path_in = |name| export.json(name).unwrap().unwrap()["path"].clone();
        assert_eq!(path_in(CONFIG), "a/config.json");
        assert_eq!(path_in(GENERATION_CONFIG), GENERATION_CONFIG);
    }

    #[test]
    fn what_is_not_there_is_named() {
        let cases = [
            (
                VARIANTS,
                "",
                Some("q4"),
                "variants are fp32, q4f16, quantized",
            ),
            (VARIANTS, "", Some("../x"), "a variant is a word"),
            (VARIANTS, "onnx/model.onnx", Some("q8"), "not both"),
            (VARIANTS, "model.onnx", None, "found no model.onnx"),
            (
                "encoder_model.onnx",
                "encoder_model.onnx",
                None,
                "needs decoder_model.onnx",
            ),
            (
                "decoder_model_q4.onnx encoder_model.onnx config.json",
                "",
                Some("q4"),
                "needs encoder_model_q4.onnx",
            ),
            ("model.safetensors", "", None, "optimum-cli export onnx"),
        ];
        for (files, start, variant, cause) in cases {
            let message = Export::find(&files, start, variant)
                .unwrap_err()
                .to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
