//! Picks the ONNX files of one variant, by the names that exporters give them.

use std::collections::BTreeSet;

use kernscope::{Error, Result};

use super::folder::ExportFolder;
use crate::error::invalid;

const MERGED_DECODER: &str = "decoder_model_merged";
const DECODER: &str = "decoder_model";
const DECODER_WITH_PAST: &str = "decoder_with_past_model";
const ENCODER: &str = "encoder_model";
const ONLY_NETWORK: &str = "model";
/// In the order of preference. A merged decoder holds its weights once, and a pair of decoders twice.
const DECODERS: [&str; 3] = [ONLY_NETWORK, MERGED_DECODER, DECODER];
const EXTENSION: &str = ".onnx";

/// The paths of a language model's ONNX files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Networks {
    /// The decoder, or the one of a pair that takes no cache.
    pub decoder: String,
    /// The one of a pair that takes the cache.
    pub decoder_with_past: Option<String>,
    /// The encoder of an encoder-decoder.
    pub encoder: Option<String>,
}

impl Networks {
    /// Each of the paths.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let others = self.decoder_with_past.iter().chain(&self.encoder);
        [&self.decoder]
            .into_iter()
            .chain(others)
            .map(String::as_str)
    }

    /// The networks of a variant in a place, which is empty or ends in a slash, or in its folder `onnx`.
    pub(super) fn of_variant(
        folder: &dyn ExportFolder,
        place: &str,
        variant: Option<&str>,
    ) -> Result<Option<Self>> {
        let suffix = suffix_of(variant)?;
        for place in places(place) {
            for stem in DECODERS {
                let decoder = format!("{place}{stem}{suffix}{EXTENSION}");
                if folder.contains(&decoder)? {
                    return Self::around(folder, &decoder).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// The networks that belong to a file, which is there.
    pub(super) fn around(folder: &dyn ExportFolder, file: &str) -> Result<Self> {
        let (place, name) = split_place(file);
        let mut networks = Self {
            decoder: file.to_owned(),
            decoder_with_past: None,
            encoder: None,
        };
        let Some((stem, suffix)) = split_name(name) else {
            return Ok(networks);
        };
        let sibling = |stem: &str| -> Result<Option<String>> {
            let path = format!("{place}{stem}{suffix}{EXTENSION}");
            Ok(folder.contains(&path)?.then_some(path))
        };
        if stem == ENCODER || stem == DECODER_WITH_PAST {
            let decoder = match (stem, sibling(MERGED_DECODER)?) {
                (ENCODER, Some(merged)) => Some(merged),
                _ => sibling(DECODER)?,
            };
            let missing = || invalid(format!("it needs {DECODER}{suffix}{EXTENSION} beside it"));
            return Self::around(folder, &decoder.ok_or_else(missing)?);
        }
        if stem == DECODER {
            networks.decoder_with_past = sibling(DECODER_WITH_PAST)?;
        }
        if stem != ONLY_NETWORK {
            networks.encoder = sibling(ENCODER)?;
        }
        Ok(networks)
    }

    /// Fails if the decoder of an encoder-decoder has no encoder of its variant.
    pub(super) fn require_encoder(&self) -> Result<()> {
        let (_, name) = split_place(&self.decoder);
        match split_name(name) {
            Some((MERGED_DECODER | DECODER, suffix)) if self.encoder.is_none() => {
                let cause = format!("{name} needs {ENCODER}{suffix}{EXTENSION} beside it");
                Err(invalid(cause.escape_debug()))
            }
            _ => Ok(()),
        }
    }

    /// The networks of the same export in full precision, if these are a variant and it has those.
    pub fn in_full_precision(&self, folder: &dyn ExportFolder) -> Result<Option<Self>> {
        let (place, name) = split_place(&self.decoder);
        match split_name(name) {
            Some((_, suffix)) if !suffix.is_empty() => Self::of_variant(folder, place, None),
            _ => Ok(None),
        }
    }
}

/// The variants whose decoders can be seen in a place.
pub(super) fn variants(folder: &dyn ExportFolder, place: &str) -> BTreeSet<String> {
    let mut variants = BTreeSet::new();
    for name in places(place).iter().flat_map(|place| folder.list(place)) {
        if let Some((stem, suffix)) = split_name(&name)
            && DECODERS.contains(&stem)
        {
            variants.insert(suffix.strip_prefix('_').unwrap_or("fp32").to_owned());
        }
    }
    variants
}

/// The error for a place that has no decoder of a variant.
pub(super) fn not_found(variant: Option<&str>, others: &BTreeSet<String>) -> Error {
    let suffix = suffix_of(variant).unwrap_or_default();
    let names = DECODERS.map(|stem| format!("{stem}{suffix}{EXTENSION}"));
    let others: Vec<_> = others.iter().map(String::as_str).collect();
    let advice = if !others.is_empty() {
        format!("its variants are {}", others.join(", ").escape_debug())
    } else if variant.is_some() {
        "a variant is the end of such a name, as q4f16 is of model_q4f16.onnx".to_owned()
    } else {
        "name a variant or an ONNX file, or export the model with `optimum-cli export onnx`"
            .to_owned()
    };
    invalid(format!("found none of {}; {advice}", names.join(", ")))
}

pub(super) fn is_onnx_file(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(EXTENSION)
}

/// A path's folder, with its last slash, and its file's name.
pub(super) fn split_place(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn places(place: &str) -> [String; 2] {
    [place.to_owned(), format!("{place}onnx/")]
}

/// The kind of network and the variant's suffix, as `model` and `_q4` of `model_q4.onnx`.
fn split_name(name: &str) -> Option<(&'static str, &str)> {
    let name = name.strip_suffix(EXTENSION)?;
    for stem in [
        MERGED_DECODER,
        DECODER,
        DECODER_WITH_PAST,
        ENCODER,
        ONLY_NETWORK,
    ] {
        if let Some(suffix) = name.strip_prefix(stem)
            && (suffix.is_empty() || suffix.starts_with('_'))
        {
            return Some((stem, suffix));
        }
    }
    None
}

/// What a variant adds to the names of its files. `q8` is what Transformers.js calls `quantized`.
fn suffix_of(variant: Option<&str>) -> Result<String> {
    let is_plain = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    match variant {
        None | Some("fp32" | "f32") => Ok(String::new()),
        Some("f16") => Ok("_fp16".to_owned()),
        Some("q8") => Ok("_quantized".to_owned()),
        Some(name) if !name.is_empty() && name.chars().all(is_plain) => Ok(format!("_{name}")),
        Some(name) => Err(invalid(format!(
            "a variant is a word such as q4f16, and not '{}'",
            name.escape_debug()
        ))),
    }
}
