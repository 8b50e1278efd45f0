//! Several sequences of a language model, in as few batches as it allows.

use std::{fmt, mem};

use kernscope_graph::Tensor;
use kernscope_profiler::SourceNode;
use kernscope_runtime::QueuedRun;
use kernscope_tensor::{Result, ensure};

use super::batch::{Batch, DEFAULT_CAPACITY};
use super::cache::stack;
use super::encoder::check_tokens;
use super::language_model::LanguageModel;
use super::padding::Batching;
use super::prompt::{Prompt, PromptInput};
use super::step::Encoded;

/// Sequences that are fed a token at a time, with their caches on the device. [`LanguageModel::prefill`] makes them.
pub struct Sequences {
    pub(super) model: LanguageModel,
    batches: Vec<Members>,
    lengths: Vec<usize>,
    logits: Tensor,
}

/// A batch, and the number of each of its sequences.
struct Members {
    batch: Batch,
    sequences: Vec<usize>,
}

/// Feeding given tokens.
impl LanguageModel {
    /// Queues the encoder, if there is one, and the decoder on each prompt.
    #[track_caller]
    pub fn prefill(&self, prompts: &[Prompt]) -> Result<Sequences> {
        ensure!(!prompts.is_empty(), "there must be at least one prompt");
        let tokens = prompts.iter().map(|prompt| self.decoder_tokens(prompt));
        let tokens = tokens.collect::<Result<Vec<_>>>()?;
        let token_count = |prompt: &Prompt| match &prompt.input {
            PromptInput::Tokens(tokens) => tokens.len(),
            PromptInput::Features(_) => 0,
        };
        let longest_input = prompts.iter().map(token_count).max().unwrap_or(0);

        // Each prompt is fed alone, so that it takes the same plans in any batch and no work goes to padding.
        let mut singles = Vec::new();
        let mut logits = Vec::new();
        for (sequence, (prompt, tokens)) in prompts.iter().zip(&tokens).enumerate() {
            let encoded = match &self.0.encoder {
                Some(encoder) => {
                    let length = encoder.padded_length(longest_input);
                    encoder.run(&encoder.inputs(&prompt.input, length)?)?
                }
                None => Encoded::default(),
            };
            let mut batch = Batch::empty(self, encoded, DEFAULT_CAPACITY)?;
            logits.push(batch.feed(tokens)?);
            singles.push((sequence, batch));
        }
        Ok(Sequences {
            model: self.clone(),
            batches: self.joined(singles)?,
            lengths: tokens.iter().map(Vec::len).collect(),
            logits: match &logits[..] {
                [only] => only.clone(),
                _ => stack(logits.iter())?,
            },
        })
    }

    /// Joins those sequences that can share a cache.
    fn joined(&self, singles: Vec<(usize, Batch)>) -> Result<Vec<Members>> {
        let batching = match &self.0.padding {
            Some(padding) if singles.len() > 1 => padding.batching(&self.0.later.signature),
            _ => Batching::None,
        };
        let can_join = |a: &Batch, b: &Batch| {
            let lengths_suit = match batching {
                Batching::None => false,
                Batching::SameLength => a.cache.lengths == b.cache.lengths,
                Batching::AnyLengths => true,
            };
            lengths_suit && a.encoded_type() == b.encoded_type()
        };
        let mut groups: Vec<(Vec<usize>, Vec<Batch>)> = Vec::new();
        for (sequence, single) in singles {
            match groups
                .iter_mut()
                .find(|(_, parts)| can_join(&parts[0], &single))
            {
                Some((sequences, parts)) => {
                    sequences.push(sequence);
                    parts.push(single);
                }
                None => groups.push((vec![sequence], vec![single])),
            }
        }
        let join = |(sequences, parts)| {
            Ok(Members {
                batch: Batch::join(parts)?,
                sequences,
            })
        };
        groups.into_iter().map(join).collect()
    }
}

impl Sequences {
    /// The logits for each sequence's next token, as `[sequences, vocabulary]`.
    pub fn logits(&self) -> &Tensor {
        &self.logits
    }

    /// The number of tokens that the decoder has been fed, for each sequence.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// Queues one decoding step, which adds a token to each sequence.
    #[track_caller]
    pub fn feed(&mut self, tokens: &[i64]) -> Result<()> {
        let count = self.lengths.len();
        ensure!(
            tokens.len() == count,
            "there are {} tokens for {count} sequences",
            tokens.len()
        );
        check_tokens(tokens, None)?;
        let context = self.model.context().unwrap_or(usize::MAX);
        ensure!(
            self.lengths.iter().all(|&length| length < context),
            "a sequence already fills the model's context of {context} tokens"
        );
        self.step(&self.model.device().tensor(tokens, [count, 1])?)
    }

    /// Queues several more tokens of the only sequence, in chunks, as if its prompt had had them.
    #[track_caller]
    pub fn append(&mut self, tokens: &[i64]) -> Result<()> {
        let count = self.lengths.len();
        ensure!(
            count == 1,
            "tokens can be appended to one sequence, and not to {count}"
        );
        self.logits = self.batches[0].batch.feed(tokens)?;
        self.lengths[0] += tokens.len();
        Ok(())
    }

    /// The bytes that the caches take, with their padding and with that of cross-attention.
    pub fn cache_bytes(&self) -> usize {
        self.sum_over_caches(|batch| batch.cache.bytes())
    }

    /// Like [`Sequences::cache_bytes`], without the rows that await later tokens.
    pub fn used_cache_bytes(&self) -> usize {
        self.sum_over_caches(|batch| batch.cache.used_bytes())
    }

    /// What became of each of the decoder's nodes in its latest run. Steps count that run's kernels.
    pub fn source_nodes(&self) -> Vec<SourceNode> {
        let latest = self
            .batches
            .last()
            .and_then(|members| members.batch.latest_run.as_ref());
        latest.map(QueuedRun::source_nodes).unwrap_or_default()
    }

    fn sum_over_caches(&self, own_bytes: impl Fn(&Batch) -> usize) -> usize {
        if self.model.0.padding.is_none() {
            return 0;
        }
        let bytes = |members: &Members| {
            let cross_cache = members.batch.encoded.cross_cache.iter();
            own_bytes(&members.batch) + cross_cache.map(|tensor| tensor.ty().bytes()).sum::<usize>()
        };
        self.batches.iter().map(bytes).sum()
    }

    /// Like [`Sequences::feed`], from `i64[sequences, 1]`. A sequence that has been dropped keeps its logits.
    #[track_caller]
    pub(super) fn step(&mut self, ids: &Tensor) -> Result<()> {
        if let [all] = &mut self.batches[..]
            && all.sequences.len() == self.lengths.len()
        {
            self.logits = all.batch.step(ids.clone())?;
        } else {
            for Members { batch, sequences } in &mut self.batches {
                let rows: Vec<_> = sequences.iter().map(|&sequence| sequence as i32).collect();
                let rows = self.model.device().tensor(&rows, [rows.len()])?;
                let logits = batch.step(ids.gather(&rows, 0)?)?;
                self.logits = self.logits.scatter(&rows, &logits, 0, None)?;
            }
        }
        for &sequence in self.batches.iter().flat_map(|members| &members.sequences) {
            self.lengths[sequence] += 1;
        }
        Ok(())
    }

    /// Stops feeding sequences that are not wanted, where their whole batch is not or they fill the context. Other
    /// sequences stay, since a batch of another size would need a plan.
    pub(super) fn drop_unwanted(&mut self, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let context = self.model.context().unwrap_or(usize::MAX);
        for members in mem::take(&mut self.batches) {
            let wanted = members
                .sequences
                .iter()
                .copied()
                .enumerate()
                .filter(|&(_, sequence)| is_wanted(sequence));
            let wanted: Vec<_> = wanted.collect();
            if members.batch.cache.longest() >= context {
                let single = |(row, sequence)| Ok((sequence, members.batch.part(row)?));
                let singles = wanted.into_iter().map(single).collect::<Result<_>>()?;
                self.batches.extend(self.model.joined(singles)?);
            } else if !wanted.is_empty() {
                self.batches.push(members);
            }
        }
        Ok(())
    }

    /// The batch that holds a sequence, and the sequence's place in it.
    pub(super) fn find(&self, sequence: usize) -> Option<(&Batch, usize)> {
        self.batches.iter().find_map(|members| {
            let row = members
                .sequences
                .iter()
                .position(|&other| other == sequence)?;
            Some((&members.batch, row))
        })
    }
}

impl fmt::Debug for Sequences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequences")
            .field("lengths", &self.lengths)
            .finish_non_exhaustive()
    }
}
