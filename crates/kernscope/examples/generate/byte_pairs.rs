//! A byte-level tokenizer that merges pairs, as GPT-2's does. It is enough for plain text.

use std::{collections::HashMap, error::Error, fs, path::Path};

pub(crate) struct BytePairs {
    ids: HashMap<Vec<u8>, i64>,
    pieces: HashMap<i64, Vec<u8>>,
}

impl BytePairs {
    /// Reads the vocabulary of a `tokenizer.json`.
    pub(crate) fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let file: serde_json::Value = serde_json::from_slice(&fs::read(path)?)?;
        let vocabulary = file["model"]["vocab"]
            .as_object()
            .ok_or("the tokenizer has no vocabulary")?;
        let alphabet = alphabet();
        let bytes = |piece: &str| {
            piece
                .chars()
                .map(|letter| alphabet.get(&letter).copied())
                .collect::<Option<_>>()
        };
        let ids: HashMap<Vec<u8>, _> = vocabulary
            .iter()
            .filter_map(|(piece, id)| Some((bytes(piece)?, id.as_i64()?)))
            .collect();
        Ok(Self {
            pieces: ids.iter().map(|(piece, &id)| (id, piece.clone())).collect(),
            ids,
        })
    }

    /// Cuts the text into words, single digits and runs of punctuation, and merges within each.
    pub(crate) fn encode(&self, text: &str) -> Vec<i64> {
        let class = |letter: char| (letter.is_alphabetic(), letter.is_whitespace());
        let joins = |&a: &char, &b: &char| {
            !a.is_numeric()
                && !b.is_numeric()
                && !b.is_whitespace()
                && (a == ' ' || class(a) == class(b))
        };
        let letters: Vec<_> = text.chars().collect();
        letters
            .chunk_by(joins)
            .flat_map(|word| self.merge(&String::from_iter(word)))
            .collect()
    }

    /// The bytes of a token, which may be only a part of a character.
    pub(crate) fn decode(&self, token: i64) -> &[u8] {
        self.pieces.get(&token).map_or(&[], Vec::as_slice)
    }

    /// Tokens are numbered in the order in which they were learnt, so the lowest merge comes first.
    fn merge(&self, word: &str) -> Vec<i64> {
        let mut parts: Vec<_> = word.bytes().map(|byte| vec![byte]).collect();
        let merged =
            |(position, pair): (usize, &[Vec<u8>])| Some((self.ids.get(&pair.concat())?, position));
        while let Some((_, position)) = parts.windows(2).enumerate().filter_map(merged).min() {
            let second = parts.remove(position + 1);
            parts[position].extend(second);
        }
        parts
            .iter()
            .filter_map(|part| self.ids.get(part).copied())
            .collect()
    }
}

/// The file spells a printable byte as itself, and the others as the characters from U+0100 on.
fn alphabet() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=u8::MAX).partition(|byte| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..));
    printable
        .into_iter()
        .map(|byte| (char::from(byte), byte))
        .chain(('\u{100}'..).zip(others))
        .collect()
}
