//! One sequence of a decoder, fed by hand.

use std::{fmt, iter};

use kernscope_graph::Tensor;
use kernscope_tensor::Result;

use super::batch::{Batch, DEFAULT_CAPACITY};
use super::language_model::LanguageModel;
use super::step::Encoded;
use crate::model::Model;

/// One sequence of a language model, with its key-value cache on the device.
///
/// With [`Model::run`] the cache grows by a row for each token, and each size needs a plan. Here the cache is padded
/// to a capacity that doubles when it is full.
///
/// It takes any model that [`LanguageModel::new`] takes. That type also has batches, sampling and encoders.
///
/// ```no_run
/// use kernscope::{Decoder, Device, Model};
///
/// let model = Model::load(&Device::best(), "model.onnx")?;
/// for token in Decoder::new(&model)?.greedy(&[504, 3575, 282]).take(20) {
///     println!("{}", token?);
/// }
/// # Ok::<(), kernscope::Error>(())
/// ```
pub struct Decoder {
    model: LanguageModel,
    batch: Batch,
}

impl Decoder {
    /// An empty sequence. A model for which padding might change the results is refused.
    pub fn new(model: &Model) -> Result<Self> {
        Self::with_capacity(model, DEFAULT_CAPACITY)
    }

    /// Like [`Decoder::new`], with room for this many tokens before the cache grows and is planned for again.
    pub fn with_capacity(model: &Model, capacity: usize) -> Result<Self> {
        let model = LanguageModel::new(model)?;
        let batch = Batch::empty(&model, Encoded::default(), capacity)?;
        Ok(Self { model, batch })
    }

    /// The number of tokens in the sequence.
    pub fn tokens(&self) -> usize {
        self.batch.cache.longest()
    }

    /// Starts a new sequence, and keeps the capacity and the plans.
    pub fn clear(&mut self) -> Result<()> {
        self.batch = Batch::empty(&self.model, Encoded::default(), self.batch.cache.capacity)?;
        Ok(())
    }

    /// Adds tokens to the sequence, and queues the logits for the one that follows them, as a vector.
    #[track_caller]
    pub fn feed(&mut self, tokens: &[i64]) -> Result<Tensor> {
        self.batch.feed(tokens)?.squeeze(0)
    }

    /// Feeds `prompt`, and then the likeliest next token, which it yields, until an error such as a full context.
    ///
    /// A token is picked and fed on the device before the host learns which it was, so the two never wait in turn.
    pub fn greedy<'a>(&'a mut self, prompt: &[i64]) -> impl Iterator<Item = Result<i64>> + use<'a> {
        let mut logits = Some(self.batch.feed(prompt));
        iter::from_fn(move || {
            // An error leaves no logits, which ends the iterator.
            let last_logits = logits.take()?;
            Some(last_logits.and_then(|last_logits| {
                let token = last_logits.argmax(1)?.reshape([1, 1])?;
                let reading = token.read();
                let next_logits = self.batch.step(token);
                let id = kernscope_platform::block_on(reading)?.to_vec()?[0];
                logits = Some(next_logits);
                Ok(id)
            }))
        })
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("tokens", &self.tokens())
            .field("capacity", &self.batch.cache.capacity)
            .finish_non_exhaustive()
    }
}
