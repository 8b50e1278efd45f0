//! The removal of spaces before punctuation, which a config asks for with `clean_up_tokenization_spaces`.

/// They apply in this order. Each starts with a space.
const REPLACEMENTS: [(&str, &str); 10] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

pub(crate) fn clean_up(text: &str) -> String {
    let mut cleaned = text.to_owned();
    for (pattern, replacement) in REPLACEMENTS {
        cleaned = cleaned.replace(pattern, replacement);
    }
    cleaned
}

/// The length of the part of a text whose clean-up no later text can change.
///
/// One replacement can complete the pattern of the next, so the part ends before the first space from which only
/// characters of the patterns follow.
pub(crate) fn settled_length(text: &str) -> usize {
    let is_in_a_pattern = |character| {
        let mut patterns = REPLACEMENTS.iter();
        patterns.any(|(pattern, _)| pattern.contains(character))
    };
    let tail_start = text.trim_end_matches(is_in_a_pattern).len();
    match text[tail_start..].find(' ') {
        Some(space) => tail_start + space,
        None => text.len(),
    }
}
