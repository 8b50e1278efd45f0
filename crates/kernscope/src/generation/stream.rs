//! The stream of generated tokens.

use std::collections::VecDeque;
use std::fmt;

use kernscope_graph::{Reading, Tensor};
use kernscope_profiler::SourceNode;
use kernscope_tensor::{Result, bail};

use super::language_model::LanguageModel;
use super::options::GenerationOptions;
use super::prompt::{Prompt, PromptInput};
use super::sampling::{NO_TOKEN, Sampler};
use super::sequences::Sequences;

/// A new token of one sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GeneratedToken {
    /// The position of the sequence's prompt.
    pub sequence: usize,
    /// The token.
    pub token: i64,
    /// Why the sequence ends with this token, if it does.
    pub end: Option<SequenceEnd>,
}

/// Why a sequence has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SequenceEnd {
    /// Its last token is a stop token.
    StopToken,
    /// It has as many new tokens as were asked for.
    MaxTokens,
    /// The model's context has no room for its last token.
    Context,
}

/// The new tokens of some sequences, step by step. It ends when all sequences have, or after an error.
///
/// A token is picked and fed on the device before the host learns which it was, so the two never wait in turn.
pub struct Generation {
    sequences: Sequences,
    sampler: Sampler,
    stop_tokens: Vec<i64>,
    /// For each sequence, how many new tokens it may get, and why no more.
    limits: Vec<(usize, SequenceEnd)>,
    has_ended: Vec<bool>,
    /// The latest picks, which no step has been fed yet.
    ids: Tensor,
    /// The picks that are on their way to the host, oldest first.
    readings: VecDeque<Reading>,
    /// The number of picks that have been queued, and that have arrived.
    queued: usize,
    arrived: usize,
    ready: VecDeque<Result<GeneratedToken>>,
}

/// Generating.
impl LanguageModel {
    /// Queues the prefill of each prompt, and the choice of its first token. The iterator queues the decoding steps.
    #[track_caller]
    pub fn generate(&self, prompts: &[Prompt], options: &GenerationOptions) -> Result<Generation> {
        options.check()?;
        let sequences = self.prefill(prompts)?;
        let tokens = prompts.iter().map(|prompt| self.decoder_tokens(prompt));
        let tokens = tokens.collect::<Result<Vec<_>>>()?;
        let encoded: Vec<_> = prompts
            .iter()
            .map(|prompt| match &prompt.input {
                PromptInput::Tokens(tokens) if self.has_encoder() => &tokens[..],
                _ => &[],
            })
            .collect();
        let vocabulary = sequences.logits().shape()[1];
        let for_all = options.min_tokens..=options.max_tokens;
        let bounds = prompts.iter().map(|prompt| {
            prompt
                .new_tokens
                .clone()
                .unwrap_or(for_all.clone())
                .into_inner()
        });
        let (min_tokens, max_tokens): (Vec<_>, Vec<_>) = bounds.unzip();
        let mut sampler = Sampler::new(self, options, min_tokens, &tokens, &encoded, vocabulary)?;
        let first = sampler.pick(sequences.logits())?;

        // The last token is never fed, so it needs no room.
        let limit = |(length, &most): (&usize, &usize)| match self.context() {
            Some(context) if context - length + 1 < most => {
                (context - length + 1, SequenceEnd::Context)
            }
            _ => (most, SequenceEnd::MaxTokens),
        };
        Ok(Generation {
            limits: sequences
                .lengths()
                .iter()
                .zip(&max_tokens)
                .map(limit)
                .collect(),
            sequences,
            sampler,
            stop_tokens: options.stop_tokens.clone(),
            has_ended: max_tokens.iter().map(|&most| most == 0).collect(),
            readings: VecDeque::from([first.report.read()]),
            ids: first.ids,
            queued: 1,
            arrived: 0,
            ready: VecDeque::new(),
        })
    }
}

impl Generation {
    /// The number of decoding steps that have been queued. From the second token on, that is one ahead of the tokens.
    pub fn decoding_steps(&self) -> usize {
        self.queued - 1
    }

    /// See [`Sequences::cache_bytes`].
    pub fn cache_bytes(&self) -> usize {
        self.sequences.cache_bytes()
    }

    /// See [`Sequences::source_nodes`].
    pub fn source_nodes(&self) -> Vec<SourceNode> {
        self.sequences.source_nodes()
    }

    /// Queues a step and its pick, unless no sequence may need them.
    fn queue_step(&mut self) -> Result<()> {
        let is_wanted =
            |sequence: usize| !self.has_ended[sequence] && self.queued < self.limits[sequence].0;
        if !(0..self.limits.len()).any(is_wanted) {
            return Ok(());
        }
        self.sequences.drop_unwanted(is_wanted)?;
        self.sequences.step(&self.ids)?;
        let picked = self.sampler.pick(self.sequences.logits())?;
        self.readings.push_back(picked.report.read());
        self.ids = picked.ids;
        self.queued += 1;
        Ok(())
    }

    /// Waits for the next token of each sequence that has not ended.
    fn receive(&mut self) -> Result<()> {
        // The first token does not wait for the decoding step to be planned.
        if self.arrived > 0 {
            let picks_under_way = if self.sampler.forbidden.depend_on_history() {
                1
            } else {
                2
            };
            for _ in self.readings.len()..picks_under_way {
                self.queue_step()?;
            }
        }
        let Some(reading) = self.readings.pop_front() else {
            bail!(Invalid, "no step is under way");
        };
        let tokens = kernscope_platform::block_on(reading)?.to_vec::<i32>()?;
        self.arrived += 1;
        for (sequence, token) in tokens.into_iter().enumerate() {
            if self.has_ended[sequence] {
                continue;
            }
            if token == NO_TOKEN {
                bail!(
                    NotFinite,
                    "the logits for new token {} of sequence {sequence} are not finite",
                    self.arrived
                );
            }
            let token = i64::from(token);
            self.sampler.forbidden.record(sequence, token);
            let (limit, end_at_limit) = self.limits[sequence];
            let end = if self.stop_tokens.contains(&token) {
                Some(SequenceEnd::StopToken)
            } else if self.arrived == limit {
                Some(end_at_limit)
            } else {
                None
            };
            self.has_ended[sequence] = end.is_some();
            self.ready.push_back(Ok(GeneratedToken {
                sequence,
                token,
                end,
            }));
        }
        Ok(())
    }
}

impl Iterator for Generation {
    type Item = Result<GeneratedToken>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && self.has_ended.contains(&false)
            && let Err(error) = self.receive()
        {
            self.has_ended.fill(true);
            self.ready.push_back(Err(error));
        }
        self.ready.pop_front()
    }
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation")
            .field("sequences", &self.sequences)
            .finish_non_exhaustive()
    }
}
