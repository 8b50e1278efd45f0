//! Finds the token and the node at which a generation first makes a NaN or an infinity.

use std::ops::Range;

use kernscope::{
    DebugOptions, Diagnosis, ErrorKind, FaultyToken, FindingKind, ModelCall, Result, Sequences,
};
use kernscope_tokenizer::TextPrompt;

use super::merging::merged;
use super::{inputs_of, with_limit};
use crate::options::TextOptions;
use crate::text_model::TextModel;

/// The most tokens in a *window*, which is what one run of the check reads. A node that runs alone may give a score
/// for each of them and each earlier token.
const WINDOW: usize = 256;

/// A generation, as the tokens that the model read.
struct Transcript<'a> {
    model: &'a TextModel,
    prompt: Vec<i64>,
    /// The new tokens that were fed back.
    answer: Vec<i64>,
    options: &'a DebugOptions,
}

impl TextModel {
    /// Generates, for 64 tokens unless the options set a limit, and names the token and the node at which a NaN or an
    /// infinity first appears. [`Diagnosis::generation`] has the token.
    pub fn check(
        &self,
        prompt: &TextPrompt,
        text_options: &TextOptions,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        let prompt = self.encode(prompt)?;
        let mut tokens = Vec::new();
        let mut has_failed = false;
        let prompts = std::slice::from_ref(&prompt);
        for generated in self.tokens.generate(prompts, &with_limit(text_options))? {
            match generated {
                Ok(generated) => tokens.push(generated.token),
                Err(error) if error.kind() == ErrorKind::NotFinite => has_failed = true,
                Err(error) => return Err(error),
            }
        }
        let mut generation = self.examined(&prompt, &tokens)?;
        if !has_failed {
            // The model never read the token that ended the text.
            tokens.pop();
        }
        let transcript = Transcript {
            model: self,
            prompt,
            answer: tokens,
            options,
        };
        let (mut diagnosis, first_bad) = transcript.diagnose(has_failed)?;
        generation.fault = first_bad.and_then(|length| transcript.last_token(length));
        generation.verdict = match (&generation.fault, diagnosis.findings.first()) {
            (Some(token), _) => transcript.verdict(token, &diagnosis)?,
            (None, Some(_)) => {
                "The first bad value appears before the decoder reads any token of the text."
                    .to_owned()
            }
            (None, None) => format!(
                "Checked the prompt's {} tokens and {} new ones.",
                generation.prompt_tokens,
                generation.tokens.len(),
            ),
        };
        if has_failed && diagnosis.findings.is_empty() {
            let note = "The logits are not finite in generation, but no finding explains that.";
            diagnosis.notes.push(note.to_owned());
            diagnosis.unjudged.push("logits".to_owned());
        }
        diagnosis.generation = Some(generation);
        Ok(diagnosis)
    }
}

impl Transcript<'_> {
    /// How many of the prompt's tokens the decoder reads. Those of an encoder-decoder go to its encoder.
    fn decoder_prompt_length(&self) -> usize {
        if self.model.tokens.engine().has_encoder() {
            0
        } else {
            self.prompt.len()
        }
    }

    /// The diagnosis, and the fewest of the decoder's tokens that show its findings.
    fn diagnose(&self, has_failed: bool) -> Result<(Diagnosis, Option<usize>)> {
        let length = self.decoder_prompt_length() + self.answer.len();
        // A run on a window shows each node at each of its tokens, even where the logits stay finite.
        let mut window = 0..self.first_window().min(length);
        let (encoder, decoder) = self.model.calls(&self.prefix(window.end)?)?;
        if let Some(encoder) = encoder {
            let mut diagnosis = self.check(&encoder)?;
            if !diagnosis.findings.is_empty() {
                diagnosis
                    .notes
                    .push("The findings are in the encoder.".to_owned());
                return Ok((diagnosis, None));
            }
        }
        let mut diagnosis = self.check(&decoder)?;
        let mut earlier = None;
        while diagnosis.findings.is_empty() && window.end < length {
            earlier = Some(self.after_reading(earlier, window.clone())?);
            window = window.end..length.min(window.end + self.later_window());
            let next = self.check_window(earlier.as_ref(), window.clone())?;
            diagnosis = if next.findings.is_empty() {
                merged(diagnosis, next)
            } else {
                next
            };
        }
        if diagnosis.findings.is_empty() && !has_failed {
            return Ok((diagnosis, None));
        }

        let mut shortest = window.end;
        if !diagnosis.findings.is_empty() {
            (diagnosis, shortest) =
                self.shortest_with_findings(diagnosis, earlier.as_ref(), window)?;
        }
        drop(earlier);
        // The real step, on the cache, has only that token in its tensors.
        if let Some(step) = self.step(shortest)? {
            let of_step = self.check(&step)?;
            let first = of_step.findings.first();
            if first.is_some_and(|finding| finding.kind != FindingKind::Input) {
                diagnosis = of_step;
            }
        }
        Ok((diagnosis, Some(shortest)))
    }

    /// The first window holds at least what generation cannot divide either.
    fn first_window(&self) -> usize {
        let engine = self.model.tokens.engine();
        if engine.takes_chunks() {
            WINDOW
        } else if engine.has_cache() {
            WINDOW.max(self.decoder_prompt_length())
        } else {
            usize::MAX
        }
    }

    fn later_window(&self) -> usize {
        if self.model.tokens.engine().takes_chunks() {
            WINDOW
        } else {
            1
        }
    }

    /// The sequence that has read a window too. `earlier` has read all before that, unless the window is the first.
    fn after_reading(&self, earlier: Option<Sequences>, window: Range<usize>) -> Result<Sequences> {
        let Some(mut sequence) = earlier else {
            let engine = self.model.tokens.engine();
            return engine.prefill(&[self.prefix(window.end)?]);
        };
        sequence.append(&self.tokens_in(window))?;
        Ok(sequence)
    }

    /// Checks a window on the cache of `earlier`, or on none if it is the first.
    fn check_window(&self, earlier: Option<&Sequences>, window: Range<usize>) -> Result<Diagnosis> {
        let call = match earlier {
            Some(sequence) => sequence.next_call(0, &self.tokens_in(window))?,
            None => self.model.calls(&self.prefix(window.end)?)?.1,
        };
        self.check(&call)
    }

    /// No token's values depend on a later one, so a window's first bad token is found by bisection.
    fn shortest_with_findings(
        &self,
        mut diagnosis: Diagnosis,
        earlier: Option<&Sequences>,
        window: Range<usize>,
    ) -> Result<(Diagnosis, usize)> {
        let mut shortest = window.end;
        // The decoder of an encoder-decoder reads its start token even in a window of none.
        let starts_with_own_token = earlier.is_none() && self.decoder_prompt_length() == 0;
        let mut lower_bound = window.start + usize::from(!starts_with_own_token);
        while lower_bound < shortest {
            let middle = lower_bound.midpoint(shortest);
            let trial = self.check_window(earlier, window.start..middle)?;
            if trial.findings.is_empty() {
                lower_bound = middle + 1;
            } else {
                diagnosis = trial;
                shortest = middle;
            }
        }
        Ok((diagnosis, shortest))
    }

    /// The decoder's tokens at these positions.
    fn tokens_in(&self, window: Range<usize>) -> Vec<i64> {
        let prompt = &self.prompt[..self.decoder_prompt_length()];
        let tokens = prompt.iter().chain(&self.answer);
        tokens
            .take(window.end)
            .skip(window.start)
            .copied()
            .collect()
    }

    fn check(&self, call: &ModelCall) -> Result<Diagnosis> {
        call.model.check(&inputs_of(call), self.options)
    }

    /// The engine's prompt in which the decoder has read this many tokens.
    fn prefix(&self, length: usize) -> Result<kernscope::Prompt> {
        let tokens = &self.model.tokens;
        match length.checked_sub(self.decoder_prompt_length()) {
            Some(new_tokens) => tokens.prompt(&self.prompt, &self.answer[..new_tokens]),
            None => tokens.prompt(&self.prompt[..length], &[]),
        }
    }

    /// The decoding step that reads the last of this many tokens, unless that is one of the prompt.
    fn step(&self, length: usize) -> Result<Option<ModelCall>> {
        let prompt_length = self.decoder_prompt_length();
        if length <= prompt_length {
            return Ok(None);
        }
        let index = length - prompt_length - 1;
        let engine = self.model.tokens.engine();
        let mut sequences = engine.prefill(&[self.prefix(prompt_length)?])?;
        for &token in &self.answer[..index] {
            sequences.feed(&[token])?;
        }
        sequences
            .next_call(0, &self.answer[index..=index])
            .map(Some)
    }

    /// The last of this many of the decoder's tokens.
    fn last_token(&self, length: usize) -> Option<FaultyToken> {
        let position = length.checked_sub(1)?;
        let mut token = FaultyToken::default();
        token.in_prompt = position < self.decoder_prompt_length();
        token.index = position;
        if !token.in_prompt {
            token.index -= self.decoder_prompt_length();
        }
        token.id = Some(self.part_with(&token)[token.index]);
        Some(token)
    }

    fn part_with(&self, token: &FaultyToken) -> &[i64] {
        if token.in_prompt {
            &self.prompt
        } else {
            &self.answer
        }
    }

    fn verdict(&self, token: &FaultyToken, diagnosis: &Diagnosis) -> Result<String> {
        let value = match diagnosis.findings.first().map(|finding| finding.kind) {
            Some(FindingKind::Nan) => "NaN",
            Some(FindingKind::Inf) => "infinity",
            _ => "bad value",
        };
        let part = if token.in_prompt { "prompt" } else { "new" };
        let tokens = self.part_with(token);
        Ok(format!(
            "The first {value} appears when the model reads {part} token {}, {}{}.",
            token.index + 1,
            self.model.quote(tokens[token.index]),
            self.model.quote_context(&tokens[..token.index])?
        ))
    }
}
