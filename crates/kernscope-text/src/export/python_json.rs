//! The JSON that Python writes, which may have numbers that JSON lacks.

const NOT_FINITE: [&str; 3] = ["-Infinity", "Infinity", "NaN"];

/// The same text with `null` for each number that is not finite. Such a limit in a config is no limit.
pub(super) fn to_standard(text: &str) -> String {
    let mut standard = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        if !is_in_string
            && let Some(after) = NOT_FINITE.iter().find_map(|word| rest.strip_prefix(word))
        {
            standard += "null";
            rest = after;
            continue;
        }
        if character == '"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = character == '\\' && !is_escaped;
        standard.push(character);
        rest = &rest[character.len_utf8()..];
    }
    standard
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_numbers_are_replaced() {
        assert_eq!(
            super::to_standard(r#"{"é\" NaN\\": [Infinity, -Infinity, NaN]}"#),
            r#"{"é\" NaN\\": [null, null, null]}"#
        );
    }
}
