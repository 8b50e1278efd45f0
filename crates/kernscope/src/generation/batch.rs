//! Sequences that share a cache, and take each step together.

use kernscope_graph::Tensor;
use kernscope_runtime::QueuedRun;
use kernscope_tensor::{Result, TensorType, ensure};

use super::cache::{PaddedCache, doubled_to_hold, share, stack};
use super::chunks::{Chunk, SHORTEST_FILLED, divide, rows_reached};
use super::encoder::check_tokens;
use super::language_model::{LanguageModel, PlannedDecoder};
use super::signature::InputRole;
use super::step::{Encoded, StepInputs, StepRows};

/// The rows that a cache starts with.
pub(super) const DEFAULT_CAPACITY: usize = 256;

pub(super) struct Batch {
    model: LanguageModel,
    pub(super) cache: PaddedCache,
    pub(super) encoded: Encoded,
    pub(super) latest_run: Option<QueuedRun>,
}

impl Batch {
    /// One empty sequence, with room for `capacity` tokens if the context has that.
    pub(super) fn empty(model: &LanguageModel, encoded: Encoded, capacity: usize) -> Result<Self> {
        // Each step of a model without a cache runs on all rows.
        let capacity = match model.0.padding {
            Some(_) => capacity,
            None => capacity.min(SHORTEST_FILLED),
        };
        Ok(Self {
            model: model.clone(),
            cache: PaddedCache::empty(model, doubled_to_hold(capacity.max(1), 0, model.context()))?,
            encoded,
            latest_run: None,
        })
    }

    /// One batch for the sequences of several, each of which has one.
    pub(super) fn join(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.swap_remove(0));
        }
        let latest_run = parts[0].latest_run.take();
        let stack_optional = |field: fn(&Encoded) -> &Option<Tensor>| {
            let shares: Option<Vec<_>> = parts
                .iter()
                .map(|part| field(&part.encoded).as_ref())
                .collect();
            shares.map(|shares| stack(shares.into_iter())).transpose()
        };
        let cross_cache = (0..parts[0].encoded.cross_cache.len())
            .map(|index| stack(parts.iter().map(|part| &part.encoded.cross_cache[index])));
        Ok(Self {
            latest_run,
            model: parts[0].model.clone(),
            cache: PaddedCache::join(&parts.iter().map(|part| &part.cache).collect::<Vec<_>>())?,
            encoded: Encoded {
                states: stack_optional(|encoded| &encoded.states)?,
                mask: stack_optional(|encoded| &encoded.mask)?,
                cross_cache: cross_cache.collect::<Result<_>>()?,
            },
        })
    }

    /// A copy of one sequence, as a batch of its own.
    pub(super) fn part(&self, sequence: usize) -> Result<Self> {
        Ok(Self {
            model: self.model.clone(),
            cache: self.cache.part(sequence)?,
            encoded: self.encoded_of(sequence)?,
            latest_run: None,
        })
    }

    pub(super) fn encoded_of(&self, sequence: usize) -> Result<Encoded> {
        let own = |tensor: &Tensor| share(tensor, sequence, self.cache.lengths.len())?.copy();
        Ok(Encoded {
            states: self.encoded.states.as_ref().map(own).transpose()?,
            mask: self.encoded.mask.as_ref().map(own).transpose()?,
            cross_cache: self
                .encoded
                .cross_cache
                .iter()
                .map(own)
                .collect::<Result<_>>()?,
        })
    }

    /// The type of the encoder's mask, in which batches must agree if they are to be joined.
    pub(super) fn encoded_type(&self) -> Option<&TensorType> {
        self.encoded.mask.as_ref().map(Tensor::ty)
    }

    /// Adds tokens to the only sequence, and queues the logits after them as `[1, vocabulary]`.
    #[track_caller]
    pub(super) fn feed(&mut self, tokens: &[i64]) -> Result<Tensor> {
        ensure!(
            !tokens.is_empty(),
            "a decoder must be fed at least one token"
        );
        check_tokens(tokens, None)?;
        let length = self.cache.longest();
        self.check_context(length + tokens.len())?;
        let model = self.model.clone();
        let Some(padding) = &model.0.padding else {
            return self.feed_without_cache(tokens);
        };
        if let Some(first) = model.0.first.as_ref().filter(|_| length == 0) {
            return self.start(first, tokens);
        }

        let room = model.context().unwrap_or(usize::MAX) - length;
        let chunks = match padding.chunks {
            Some(_) if padding.branches_on_length => vec![Chunk::full(tokens.len())],
            Some(traits) => divide(tokens.len(), room, traits),
            None => vec![Chunk::full(1); tokens.len()],
        };
        // The cache grows once, so that all chunks of a size have one plan.
        self.cache.reserve(length + rows_reached(&chunks))?;
        let last = chunks[chunks.len() - 1];
        let mut rest = tokens;
        for chunk in &chunks[..chunks.len() - 1] {
            let (fed, later) = rest.split_at(chunk.tokens);
            self.run(self.ids(fed, chunk.size)?, fed.len())?;
            rest = later;
        }
        self.run(self.ids(rest, last.size)?, rest.len())
    }

    /// Adds a token to each sequence, from `i64[sequences, 1]`, and queues the logits as `[sequences, vocabulary]`.
    #[track_caller]
    pub(super) fn step(&mut self, ids: Tensor) -> Result<Tensor> {
        let length = self.cache.longest() + 1;
        self.check_context(length)?;
        self.cache.reserve(length)?;
        self.run(ids, 1)
    }

    fn check_context(&self, length: usize) -> Result<()> {
        let context = self.model.context().unwrap_or(usize::MAX);
        ensure!(
            length <= context,
            "the sequence would have {length} tokens, but the model's context holds {context}"
        );
        Ok(())
    }

    /// Runs the decoder on ids of which the first `tokens` count.
    #[track_caller]
    fn run(&mut self, ids: Tensor, tokens: usize) -> Result<Tensor> {
        let device = self.model.device();
        let chunk = ids.shape()[1];
        let donated = self
            .cache
            .tensors
            .iter()
            .map(|tensor| device.engine().donate(tensor));
        let (outputs, run) = self.model.0.run_later(StepInputs {
            ids,
            rows: device.upload(&self.cache.step_rows(chunk, tokens).to_host()?)?,
            capacity: self.cache.capacity,
            past: donated.collect::<Result<_>>()?,
            encoded: self.encoded.clone(),
        })?;
        self.latest_run = Some(run);
        self.cache.advance(outputs.carried, chunk, tokens)?;
        Ok(outputs.logits)
    }

    /// Runs the first decoder on the whole prompt.
    #[track_caller]
    fn start(&mut self, first: &PlannedDecoder, tokens: &[i64]) -> Result<Tensor> {
        let model = &self.model;
        let takes_filler =
            !first.signature.declares_one_row_of_logits() && !model.0.later.signature.has_states();
        let size = if takes_filler && tokens.len() > 1 {
            doubled_to_hold(SHORTEST_FILLED, tokens.len(), model.context())
        } else {
            tokens.len()
        };
        let rows = StepRows {
            last_token: tokens.len() - 1,
            ..StepRows::unpadded(1, 0, size)
        };
        let step = StepInputs {
            ids: self.ids(tokens, size)?,
            rows: model.device().upload(&rows.to_host()?)?,
            capacity: size,
            past: Vec::new(),
            encoded: self.encoded.clone(),
        };
        let (outputs, run) = model.0.run_first(first, step)?;
        self.latest_run = Some(run);
        let capacity = doubled_to_hold(self.cache.capacity, tokens.len(), model.context());
        self.cache = PaddedCache::holding(model, &outputs.carried, tokens.len(), capacity)?;
        self.encoded.cross_cache = outputs.cross_cache;
        if !model.0.later.signature.has(InputRole::EncoderStates) {
            self.encoded.states = None;
        }
        Ok(outputs.logits)
    }

    /// Writes all tokens but the last among the ids so far, and takes a step with the last.
    #[track_caller]
    fn feed_without_cache(&mut self, tokens: &[i64]) -> Result<Tensor> {
        let (earlier, last) = tokens.split_at(tokens.len() - 1);
        let length = self.cache.longest();
        self.cache.reserve(length + tokens.len())?;
        if !earlier.is_empty() {
            let start = self.model.device().tensor(&[length as i32], [])?;
            let ids = self.ids(earlier, earlier.len())?;
            let written = self.cache.tensors[0].dynamic_update_slice(&ids, &start, 1)?;
            self.cache
                .advance(vec![written], earlier.len(), earlier.len())?;
        }
        self.run(self.ids(last, 1)?, 1)
    }

    /// The tokens as `i64[1, size]`. The last one repeats, where causality keeps the others from seeing it.
    fn ids(&self, tokens: &[i64], size: usize) -> Result<Tensor> {
        let mut padded = tokens.to_vec();
        padded.resize(size, tokens[tokens.len() - 1]);
        self.model.device().tensor(&padded, [1, size])
    }
}
