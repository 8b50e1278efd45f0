//! Tests on tiny tokenizers of the three usual kinds.

mod streams;
mod templates;

use serde_json::{Value, json};

use crate::Tokenizer;

const START: i64 = 0;

/// A tokenizer that starts a text with `<s>`. `files` are those beside `tokenizer.json`.
fn tokenizer(mut parts: Value, files: &[(&str, &str)]) -> Tokenizer {
    parts["version"] = json!("1.0");
    parts["added_tokens"] = json!([{
        "id": START, "content": "<s>", "special": true,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    }]);
    let sequence = |id| json!({"Sequence": {"id": id, "type_id": 0}});
    parts["post_processor"] = json!({
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, sequence("A")],
        "pair": [sequence("A"), sequence("B")],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [START], "tokens": ["<s>"]}},
    });
    let contents = |name: &str| match files.iter().find(|(file, _)| *file == name) {
        Some((_, text)) => Some((*text).to_owned()),
        None if name == "tokenizer.json" => Some(format!("\u{feff}{parts}")),
        None => None,
    };
    Tokenizer::from_files(contents).unwrap()
}

fn numbered(entries: impl Iterator<Item = String>) -> Value {
    let entries = ["<s>".to_owned()].into_iter().chain(entries);
    let pairs = entries.enumerate().map(|(id, entry)| (entry, json!(id)));
    Value::Object(pairs.collect())
}

/// GPT-2's kind, with a token for each byte.
fn byte_level() -> Value {
    let printable = ('!'..='~').chain('¡'..='¬').chain('®'..='ÿ');
    let alphabet = printable.chain('\u{100}'..'\u{144}');
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    json!({
        "model": {"type": "BPE", "vocab": numbered(alphabet.map(String::from)), "merges": []},
        "pre_tokenizer": bytes,
        "decoder": bytes,
    })
}

/// Llama 2's kind, which spells what its vocabulary lacks in byte tokens.
fn byte_fallback() -> Value {
    let letters = ["▁", "a", "b", "▁a"].map(String::from);
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    json!({
        "model": {
            "type": "BPE", "byte_fallback": true, "merges": ["▁ a"],
            "vocab": numbered(letters.into_iter().chain(bytes)),
        },
        "normalizer": {"type": "Sequence", "normalizers": [
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ]},
        "decoder": {"type": "Sequence", "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]},
    })
}

/// T5's kind.
fn unigram() -> Value {
    let entries = ["<s>", "▁", "▁a", "▁n", "'", "t", "s", ".", "▁'", "é"];
    let spaces =
        json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true});
    json!({
        "model": {"type": "Unigram", "unk_id": 0, "vocab": entries.map(|entry| json!([entry, -1.0]))},
        "pre_tokenizer": spaces,
        "decoder": spaces,
    })
}
