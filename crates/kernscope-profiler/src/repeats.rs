//! Names that differ only in their numbers, as those of repeated layers do.

/// The text with `*` for each of its numbers. Names that are repeats of one another have the same.
pub(crate) fn without_numbers(text: &str) -> String {
    let masked = pieces(text).map(|piece| if is_number(piece) { "*" } else { piece });
    masked.collect()
}

/// One name for several that are repeats of one another, with `*` for each number in which they differ.
pub(crate) fn common_pattern<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut pattern: Vec<&str> = pieces(names.next().unwrap_or_default()).collect();
    for name in names {
        for (common, piece) in pattern.iter_mut().zip(pieces(name)) {
            if *common != piece && is_number(piece) {
                *common = "*";
            }
        }
    }
    pattern.concat()
}

/// The runs of digits in a text, and what lies between them.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let starts_with_digit = rest.chars().next()?.is_ascii_digit();
        let end = rest.find(|next: char| next.is_ascii_digit() != starts_with_digit);
        let (piece, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        Some(piece)
    })
}

fn is_number(piece: &str) -> bool {
    piece.starts_with(|first: char| first.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_numbers_that_differ_become_wildcards() {
        let names = ["h.0.fc2 (é.py:7)", "h.11.fc2 (é.py:7)"];
        assert_eq!(common_pattern(names), "h.*.fc2 (é.py:7)");
        assert_eq!(without_numbers(names[1]), "h.*.fc* (é.py:*)");
    }
}
