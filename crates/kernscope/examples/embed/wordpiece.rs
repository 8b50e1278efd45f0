//! BERT's tokenizer, enough of it for plain English: it does not strip accents.

use std::collections::HashMap;

pub(crate) struct WordPiece(HashMap<String, i64>);

impl WordPiece {
    /// A token's number is its line in the vocabulary.
    pub(crate) fn new(vocabulary: &str) -> Self {
        Self(vocabulary.lines().map(str::to_owned).zip(0..).collect())
    }

    pub(crate) fn encode(&self, text: &str) -> Vec<i64> {
        let apart = |c: char| {
            if c.is_alphanumeric() {
                c.to_string()
            } else {
                format!(" {c} ")
            }
        };
        let text: String = text.to_lowercase().chars().map(apart).collect();
        let pieces = text
            .split_whitespace()
            .flat_map(|word| self.pieces(word).unwrap_or(vec![self.0["[UNK]"]]));
        [self.0["[CLS]"]]
            .into_iter()
            .chain(pieces)
            .chain([self.0["[SEP]"]])
            .collect()
    }

    /// Takes the longest known piece from the front until the word is used up.
    fn pieces(&self, mut word: &str) -> Option<Vec<i64>> {
        let mut pieces = Vec::new();
        while !word.is_empty() {
            let marker = if pieces.is_empty() { "" } else { "##" };
            let known = |end| Some((*self.0.get(&format!("{marker}{}", word.get(..end)?))?, end));
            let (piece, end) = (1..=word.len()).rev().find_map(known)?;
            pieces.push(piece);
            word = &word[end..];
        }
        Some(pieces)
    }
}
