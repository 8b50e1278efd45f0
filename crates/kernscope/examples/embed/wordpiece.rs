//! BERT's tokenizer, enough of it for plain English: it does not strip accents.

use std::collections::HashMap;

pub(crate) struct WordPiece(HashMap<String, i64>);

impl WordPiece {
    /// A token's number is its line in the vocabulary.
    pub(crate) fn new(vocabulary: &str) -> Self {
        Self(vocabulary.lines().map(str::to_owned).zip(0..).collect())
    }

    pub(crate) fn encode(&self, text: &str) -> Vec<i64> {
        // Each mark of punctuation is a word of its own.
        let mut spaced = String::new();
        for character in text.to_lowercase().chars() {
            if character.is_alphanumeric() {
                spaced.push(character);
            } else {
                spaced.extend([' ', character, ' ']);
            }
        }
        let mut tokens = vec![self.0["[CLS]"]];
        for word in spaced.split_whitespace() {
            match self.pieces(word) {
                Some(pieces) => tokens.extend(pieces),
                None => tokens.push(self.0["[UNK]"]),
            }
        }
        tokens.push(self.0["[SEP]"]);
        tokens
    }

    /// Takes the longest known piece from the front until the word is used up.
    fn pieces(&self, mut word: &str) -> Option<Vec<i64>> {
        let mut pieces = Vec::new();
        while !word.is_empty() {
            let marker = if pieces.is_empty() { "" } else { "##" };
            let (piece, end) = (1..=word.len()).rev().find_map(|end| {
                let prefix = word.get(..end)?;
                let piece = self.0.get(&format!("{marker}{prefix}"))?;
                Some((*piece, end))
            })?;
            pieces.push(piece);
            word = &word[end..];
        }
        Some(pieces)
    }
}
