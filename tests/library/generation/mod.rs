//! Generation on the models of `tools/tiny_language_models.py`, with ONNX Runtime's logits as the oracle.

mod forms;
mod sampling;
mod steps;

use std::fs::{self, File};
use std::sync::LazyLock;

use kernscope::{
    DType, Device, GenerationOptions, HostTensor, LanguageModel, LanguageModelParts, Model, Prompt,
    Result, Tensor, npy,
};

use crate::harness::fixtures;

const VOCABULARY: usize = 50;
const CONTEXT: usize = 270;

static INPUTS: LazyLock<serde_json::Value> = LazyLock::new(|| {
    let file = fs::read(fixtures().join("language_models/inputs.json"));
    serde_json::from_slice(&file.expect("`cargo xtask fixtures` makes the models")).unwrap()
});
/// The tokens that every decoder is fed.
static TEXT: LazyLock<Vec<i64>> =
    LazyLock::new(|| serde_json::from_value(INPUTS["text"].clone()).unwrap());

struct Export {
    model: LanguageModel,
    /// `[sources, tokens, vocabulary]`.
    reference: Vec<f32>,
}

impl Export {
    /// A name that ends in ` merged` takes the merged decoder, and not the pair.
    fn load(device: &Device, name: &str) -> Result<Self> {
        let folder = fixtures()
            .join("language_models")
            .join(name.trim_end_matches(" merged"));
        let load = |file: &str| Model::load(device, folder.join(format!("{file}.onnx")));
        let mut parts = if name.ends_with(" merged") {
            LanguageModelParts::new(&load("decoder_model_merged")?)
        } else if let Ok(with_past) = load("decoder_with_past_model") {
            LanguageModelParts::new(&load("decoder_model")?).with_past(&with_past)
        } else {
            LanguageModelParts::new(&load("model").or_else(|_| load("decoder_model"))?)
        };
        if let Ok(encoder) = load("encoder_model") {
            parts = parts.encoder(&encoder);
        }
        Ok(Self {
            model: LanguageModel::from_parts(parts)?,
            reference: npy::read(File::open(folder.join("logits.npy")).unwrap())?.to_vec()?,
        })
    }

    /// The start of the text. An encoder gets one of two sources.
    fn prompt(&self, source: usize, length: usize) -> Result<Prompt> {
        let tokens = &TEXT[..length];
        if !self.model.has_encoder() {
            return Ok(Prompt::tokens(tokens));
        }
        let prompt = if self.model.encodes_tokens() {
            let source: Vec<i64> =
                serde_json::from_value(INPUTS["sources"][source].clone()).unwrap();
            Prompt::tokens(&source)
        } else {
            let features: Vec<f32> =
                serde_json::from_value(INPUTS["features"][source].clone()).unwrap();
            Prompt::features(&self.model.device().tensor(&features, [1, 5, 7])?)
        };
        Ok(prompt.decoder_tokens(tokens))
    }

    /// The right logits after such a prompt.
    fn logits(&self, source: usize, length: usize) -> &[f32] {
        let source = if self.model.has_encoder() { source } else { 0 };
        &self.reference[(source * CONTEXT + length - 1) * VOCABULARY..][..VOCABULARY]
    }
}

fn row(logits: &Tensor, row: usize) -> Result<HostTensor> {
    logits
        .slice(0, row..=row)?
        .squeeze(0)?
        .cast(DType::F32)?
        .to_host()
}

/// The new tokens of each prompt.
fn texts(
    model: &LanguageModel,
    prompts: &[Prompt],
    options: &GenerationOptions,
) -> Result<Vec<Vec<i64>>> {
    let mut texts = vec![Vec::new(); prompts.len()];
    for generated in model.generate(prompts, options)? {
        let generated = generated?;
        texts[generated.sequence].push(generated.token);
    }
    Ok(texts)
}
