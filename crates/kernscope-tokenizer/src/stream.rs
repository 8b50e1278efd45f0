//! Text that grows a token at a time.

use std::fmt;

use crate::error::Result;
use crate::spaces;
use crate::vocabulary::Vocabulary;

/// Decodes tokens as they come. Its pieces never split a character, and add up to the text of all the tokens.
///
/// A token's text depends on its neighbours: a character can span several, and the first loses its leading space.
/// So new tokens are decoded behind the ones before them, and text is held back while a later token could change it.
#[derive(Clone)]
pub struct TextStream {
    vocabulary: Vocabulary,
    cleans_up_spaces: bool,
    /// The last tokens that were decoded, and then those that wait.
    window: Vec<i64>,
    /// How many of those were decoded.
    decoded: usize,
    /// Decoded text from which a later token could still remove a space.
    unsettled: String,
}

impl TextStream {
    pub(crate) fn new(vocabulary: Vocabulary, cleans_up_spaces: bool, context: &[i64]) -> Self {
        Self {
            vocabulary,
            cleans_up_spaces,
            window: context.to_vec(),
            decoded: context.len(),
            unsettled: String::new(),
        }
    }

    /// Adds a token, and returns the text that is now certain, which may be none.
    pub fn push(&mut self, token: i64) -> Result<String> {
        let Some(entry) = self.vocabulary.ordinary_entry(token) else {
            return Ok(String::new());
        };
        self.window.push(token);
        // A run of byte tokens is decoded as a whole, and one bad byte spoils all of it.
        if is_byte_token(&entry) {
            return Ok(String::new());
        }
        let text = self.waiting_text()?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.window.drain(..self.decoded);
        self.decoded = self.window.len();
        if !self.cleans_up_spaces {
            return Ok(text);
        }

        self.unsettled += &text;
        let settled_length = spaces::settled_length(&self.unsettled);
        let settled: String = self.unsettled.drain(..settled_length).collect();
        Ok(spaces::clean_up(&settled))
    }

    /// Ends the text, and returns what was held back. A character that lacks its last bytes becomes U+FFFD.
    pub fn finish(&mut self) -> Result<String> {
        let text = self.waiting_text()?;
        self.decoded = self.window.len();
        let rest = std::mem::take(&mut self.unsettled) + &text;
        if self.cleans_up_spaces {
            Ok(spaces::clean_up(&rest))
        } else {
            Ok(rest)
        }
    }

    /// What the tokens that wait add to the text of those before them.
    fn waiting_text(&self) -> Result<String> {
        let (earlier_tokens, waiting_tokens) = self.window.split_at(self.decoded);
        let earlier = self.vocabulary.decode(earlier_tokens)?;
        let whole = self.vocabulary.decode(&self.window)?;
        match whole.strip_prefix(&earlier) {
            Some(added) => Ok(added.to_owned()),
            // They change the end of a context, as a bad byte after its bytes does.
            None => self.vocabulary.decode(waiting_tokens),
        }
    }
}

/// Whether an entry is one such as `<0xE2>`, by which a vocabulary spells the characters that it lacks.
fn is_byte_token(entry: &str) -> bool {
    entry.len() == "<0xE2>".len() && entry.starts_with("<0x") && entry.ends_with('>')
}

impl fmt::Debug for TextStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextStream").finish_non_exhaustive()
    }
}
