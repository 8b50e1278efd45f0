//! Generation from tokens. The tokenizer is a module of its own, in `web/tokenizer/`.

use std::cell::RefCell;
use std::collections::HashMap;

use kernscope::SequenceEnd;
use kernscope_text::{TextOptions, TokenModel, TokenStream};
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call};
use crate::export::ExportSearch;
use crate::session::loaded_model;
use crate::values::NativeTensor;
use crate::{handles, host};

/// The package's `GenerationOptions`, with the prompts' tokens.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GenerationRequest {
    prompts: Vec<Vec<i64>>,
    max_tokens: Option<usize>,
    greedy: bool,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    repetition_penalty: Option<f32>,
    seed: Option<u64>,
    language: Option<String>,
    translate: bool,
}

/// Makes a language model of a finished search, and of the session of each of its networks in their order.
#[wasm_bindgen(jspi, js_name = createLanguageModel)]
pub fn create_language_model(search_json: String, sessions: Vec<u32>) -> JsResult<u32> {
    call(|| {
        let export = serde_json::from_str::<ExportSearch>(&search_json)?.find()?;
        let mut networks = HashMap::new();
        for (path, session) in export.networks.paths().zip(sessions) {
            networks.insert(path, loaded_model(session)?.model);
        }
        let model = TokenModel::new(&export, |path| Ok(networks[path].clone()))?;
        if let Some(warning) = model.warning() {
            host::listener().warning(warning);
        }
        Ok(handles::insert(model))
    })
}

/// Starts a generation from the request's prompts, or else from an encoder's features, and returns its handle.
#[wasm_bindgen(jspi, js_name = startGeneration)]
pub fn start_generation(
    model: u32,
    request_json: String,
    features: Option<NativeTensor>,
) -> JsResult<u32> {
    call(|| {
        let model = handles::get::<TokenModel>(model)?;
        let request: GenerationRequest = serde_json::from_str(&request_json)?;
        let options = TextOptions {
            max_tokens: request.max_tokens,
            greedy: request.greedy,
            temperature: request.temperature,
            top_k: request.top_k,
            top_p: request.top_p,
            repetition_penalty: request.repetition_penalty,
            seed: request.seed,
            language: request.language,
            translate: request.translate,
            ..TextOptions::default()
        };
        let stream = match features {
            Some(features) => model.generate_from_features(&features.to_device()?, &options)?,
            None => model.generate(&request.prompts, &options)?,
        };
        Ok(handles::insert(RefCell::new(stream)))
    })
}

/// The JSON of the next token and of the speed so far, or nothing at the end.
#[wasm_bindgen(jspi, js_name = nextToken)]
pub fn next_token(generation: u32) -> JsResult<Option<String>> {
    call(|| {
        let stream = handles::get::<RefCell<TokenStream>>(generation)?;
        let mut stream = stream.borrow_mut();
        let Some(generated) = stream.next().transpose()? else {
            return Ok(None);
        };
        let end = generated.end.map(|end| match end {
            SequenceEnd::StopToken => "stop-token",
            SequenceEnd::Context => "context",
            _ => "max-tokens",
        });
        let speed = stream.speed();
        let next = json!({
            "sequence": generated.sequence,
            "id": generated.token,
            "end": end,
            "speed": {
                "promptTokens": speed.prompt_tokens,
                "newTokens": speed.new_tokens,
                "firstTokenMs": speed.first_token.map(|time| time.as_secs_f64() * 1e3),
                "prefillTokensPerSecond": speed.prefill_tokens_per_second,
                "decodingTokensPerSecond": speed.decoding_tokens_per_second,
            },
        });
        Ok(Some(next.to_string()))
    })
}
