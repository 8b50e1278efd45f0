//! The tokens that tell Whisper's decoder the language and the task.

use kernscope::{DType, LanguageModel, Prompt, Result, Tensor};

use crate::defaults::GenerationDefaults;
use crate::error::invalid;
use crate::options::TextOptions;

const TRANSCRIBE: &str = "transcribe";
const TRANSLATE: &str = "translate";

/// What follows the decoder's start token. It is nothing for a model that has no such tokens, as one for images.
pub(crate) fn instructions(
    engine: &LanguageModel,
    features: &Tensor,
    start: i64,
    defaults: &GenerationDefaults,
    options: &TextOptions,
) -> Result<Vec<i64>> {
    let language = options.language.as_ref().or(defaults.language.as_ref());
    let task = if options.translate {
        Some(TRANSLATE)
    } else {
        defaults.task.as_deref()
    };
    let detect = || detect_language(engine, features, start, defaults);

    let mut tokens = Vec::new();
    if language.is_none() && task.is_none() {
        // The config's first forced token is the language, unless that is left open.
        let first_forced = defaults.forced_decoder_ids.first();
        if first_forced.is_none_or(|(_, token)| token.is_none()) {
            tokens.extend(detect()?);
        }
        let forced = defaults.forced_decoder_ids.iter();
        tokens.extend(forced.filter_map(|&(_, token)| token));
    } else {
        match language {
            Some(code) => tokens.push(language_token(code, defaults)?),
            None => tokens.extend(detect()?),
        }
        let task = task.unwrap_or(TRANSCRIBE);
        let unknown = || invalid(format!("the model cannot {}", task.escape_debug()));
        tokens.push(*defaults.task_to_id.get(task).ok_or_else(unknown)?);
    }
    if tokens.last() != defaults.no_timestamps_token_id.as_ref() {
        tokens.extend(defaults.no_timestamps_token_id);
    }
    Ok(tokens)
}

fn language_token(code: &str, defaults: &GenerationDefaults) -> Result<i64> {
    let bare = |entry: &str| entry.trim_matches(['<', '|', '>']).to_lowercase();
    let mut codes = Vec::new();
    for (entry, &token) in &defaults.lang_to_id {
        if bare(entry) == bare(code) {
            return Ok(token);
        }
        codes.push(bare(entry));
    }
    if codes.is_empty() {
        return Err(invalid("the model has no choice of languages"));
    }
    Err(invalid(format!(
        "the model has no language '{}'; it has {}",
        code.escape_debug(),
        codes.join(", ").escape_debug()
    )))
}

/// The likeliest language after the start token, if the model has several.
fn detect_language(
    engine: &LanguageModel,
    features: &Tensor,
    start: i64,
    defaults: &GenerationDefaults,
) -> Result<Option<i64>> {
    if defaults.lang_to_id.is_empty() {
        return Ok(None);
    }
    let sequences = engine.prefill(&[Prompt::features(features).decoder_tokens(&[start])])?;
    let logits = sequences.logits().cast(DType::F32)?.to_vec::<f32>()?;
    let logit = |token: i64| {
        let known = usize::try_from(token).ok().and_then(|row| logits.get(row));
        known.copied().unwrap_or(f32::NEG_INFINITY)
    };
    let languages = defaults.lang_to_id.values().copied();
    Ok(languages.max_by(|&a, &b| logit(a).total_cmp(&logit(b))))
}
