use serde_json::json;

use super::{START, byte_fallback, byte_level, tokenizer, unigram};
use crate::{TextPrompt, Tokenizer};

const CLEAN_UP: (&str, &str) = (
    "tokenizer_config.json",
    r#"{"clean_up_tokenization_spaces": true}"#,
);

fn pieces(tokenizer: &Tokenizer, context: &[i64], tokens: &[i64]) -> Vec<String> {
    let mut stream = tokenizer.stream(context);
    let mut pieces = Vec::new();
    for &token in tokens {
        pieces.push(stream.push(token).unwrap());
    }
    pieces.push(stream.finish().unwrap());
    pieces
}

fn encode(tokenizer: &Tokenizer, text: &str) -> Vec<i64> {
    tokenizer.encode(&TextPrompt::from(text)).unwrap()
}

#[test]
fn the_pieces_of_any_tokens_add_up_to_their_text() {
    let mut random = fastrand::Rng::with_seed(0);
    for parts in [byte_level(), byte_fallback(), unigram()] {
        let tokenizer = tokenizer(parts, &[CLEAN_UP]);
        let mut likely = encode(&tokenizer, "a b é n't ' 's. 語 🦀 \u{fffd}\n");
        likely.extend([-1, 1, 3, 4, 8, 1000]);
        for _ in 0..2000 {
            let mut tokens = Vec::new();
            for _ in 0..random.usize(..6) {
                let run = likely.iter().skip(random.usize(..likely.len()));
                tokens.extend(run.take(random.usize(1..5)));
            }
            let whole = tokenizer.decode(&tokens).unwrap();
            assert_eq!(
                pieces(&tokenizer, &[], &tokens).concat(),
                whole,
                "{tokens:?}"
            );
        }
    }
}

#[test]
fn a_character_comes_whole_with_its_last_byte() {
    let tokenizer = tokenizer(byte_level(), &[]);
    let tokens = encode(&tokenizer, "a語b");
    assert_eq!(
        pieces(&tokenizer, &[], &tokens),
        ["", "a", "", "", "語", "b", ""]
    );
    assert_eq!(
        pieces(&tokenizer, &[], &tokens[..4]),
        ["", "a", "", "", "\u{fffd}"]
    );
}

#[test]
fn a_continuation_keeps_the_space_that_a_new_text_loses() {
    for parts in [byte_fallback(), unigram()] {
        let tokenizer = tokenizer(parts, &[]);
        let tokens = encode(&tokenizer, "a");
        assert_eq!(pieces(&tokenizer, &[], &tokens).concat(), "a");
        assert_eq!(pieces(&tokenizer, &tokens, &tokens).concat(), " a");
        assert_eq!(tokenizer.describe(tokens[1]), " a");
        assert_eq!(tokenizer.describe(START), "<s>");
    }
}

#[test]
fn spaces_are_cleaned_up_on_request_but_not_for_byte_pairs() {
    let round_trip = |parts, files: &[_]| {
        let tokenizer = tokenizer(parts, files);
        tokenizer.decode(&encode(&tokenizer, "a n't .")).unwrap()
    };
    assert_eq!(round_trip(unigram(), &[CLEAN_UP]), "an't.");
    assert_eq!(round_trip(unigram(), &[]), "a n't .");
    assert_eq!(round_trip(byte_level(), &[CLEAN_UP]), "a n't .");
}

#[test]
fn the_truncation_and_padding_that_a_file_was_saved_with_are_ignored() {
    let mut parts = byte_level();
    parts["truncation"] =
        json!({"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0});
    parts["padding"] = json!({
        "strategy": {"Fixed": 16}, "direction": "Right", "pad_to_multiple_of": null,
        "pad_id": 0, "pad_type_id": 0, "pad_token": "<s>",
    });
    assert_eq!(encode(&tokenizer(parts, &[]), "abcdef").len(), 7);
}
