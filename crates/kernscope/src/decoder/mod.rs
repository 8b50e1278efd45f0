//! Runs a language model token by token on one plan, by giving it a cache whose size seldom changes.

mod signature;

use std::{fmt, iter, sync::Arc};

use kernscope_graph::{Recorder, Tensor, Value};

use kernscope_runtime::PlanCache;
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};
use signature::{CacheTensor, InputRole, PaddingSide, Signature, TOKEN_AXIS};

use crate::device::Device;
use crate::model::Model;

const DEFAULT_CAPACITY: usize = 256;

/// One sequence of a language model, with its key-value cache on the device.
///
/// With [`Model::run`] the cache grows by a row for each token, and each size needs a plan. Here the cache is padded
/// to a capacity that doubles when it is full, and the attention mask hides the padding.
///
/// The model must have the usual signature: `input_ids`, `attention_mask`, `position_ids` and `past_key_values.*`
/// in, `logits` and `present.*` out. One that counts positions in `GroupQueryAttention` needs no `position_ids`.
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
    model: Model,
    /// The model's graph, changed to update its cache in place.
    onnx: kernscope_onnx::Model,
    signature: Signature,
    plans: PlanCache,
    /// No tensor outside shares their memory, so a plan may update them in place.
    cache: Vec<Tensor>,
    capacity: usize,
    tokens: usize,
}

impl Decoder {
    /// An empty sequence. A model for which padding might change the results is refused.
    pub fn new(model: &Model) -> Result<Self> {
        Self::with_capacity(model, DEFAULT_CAPACITY)
    }

    /// Like [`Decoder::new`], with room for this many tokens before the cache grows and is planned for again.
    pub fn with_capacity(model: &Model, capacity: usize) -> Result<Self> {
        let signature =
            Signature::of(model).map_err(|error| error.at("the model cannot be decoded"))?;
        let plans = PlanCache::new(
            model.0.plans.engine().clone(),
            model.0.plans.options().clone(),
        );
        let mut decoder = Self {
            model: model.clone(),
            onnx: model.0.onnx.with_caches_updated_in_place(),
            signature,
            plans,
            cache: Vec::new(),
            capacity: capacity.max(1),
            tokens: 0,
        };
        decoder.clear()?;
        Ok(decoder)
    }

    /// The number of tokens in the sequence.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// Starts a new sequence, and keeps the capacity and the plans.
    pub fn clear(&mut self) -> Result<()> {
        let tensors = self.signature.cache.iter();
        self.cache = tensors
            .map(|tensor| self.zeros(tensor))
            .collect::<Result<_>>()?;
        self.tokens = 0;
        Ok(())
    }

    /// Adds tokens to the sequence, and queues the logits for the one that follows them, as a vector.
    #[track_caller]
    pub fn feed(&mut self, tokens: &[i64]) -> Result<Tensor> {
        ensure!(
            !tokens.is_empty(),
            "a decoder must be fed at least one token"
        );
        self.step(self.device().tensor(tokens, [1, tokens.len()])?)
    }

    /// Feeds `prompt`, and then without end the likeliest next token, which it yields. It stops after an error.
    ///
    /// A token is picked and fed on the device before the host learns which it was, so the two never wait in turn.
    pub fn greedy<'a>(&'a mut self, prompt: &[i64]) -> impl Iterator<Item = Result<i64>> + use<'a> {
        let mut logits = Some(self.feed(prompt));
        iter::from_fn(move || {
            // An error leaves no logits, which ends the iterator.
            let last_logits = logits.take()?;
            Some(last_logits.and_then(|last_logits| {
                let token = last_logits.argmax(0)?.reshape([1, 1])?;
                let reading = token.read();
                let next_logits = self.step(token);
                let id = kernscope_platform::block_on(reading)?.to_vec()?[0];
                logits = Some(next_logits);
                Ok(id)
            }))
        })
    }

    /// Runs the model on `[1, tokens]` ids, keeps the new cache, and returns the last logits.
    #[track_caller]
    fn step(&mut self, ids: Tensor) -> Result<Tensor> {
        let tokens = self.tokens + ids.shape()[1];
        while self.capacity < tokens {
            self.double_capacity()?;
        }
        let mut inputs = vec![
            ids.into(),
            self.device().tensor(&[self.tokens as i32], [])?.into(),
        ];
        for tensor in &self.cache {
            inputs.push(self.device().engine().donate(tensor)?.into());
        }
        let run = self
            .plans
            .run(&inputs, |recorder, inputs| self.record(recorder, inputs))?;
        let mut outputs = run
            .outputs
            .into_iter()
            .map(Value::into_tensor)
            .collect::<Result<Vec<_>>>()?;
        self.cache = outputs.split_off(1);
        self.tokens = tokens;
        Ok(outputs.swap_remove(0))
    }

    fn double_capacity(&mut self) -> Result<()> {
        let mut doubled = Vec::new();
        for (tensor, held) in self.signature.cache.iter().zip(&self.cache) {
            let padding = self.zeros(tensor)?;
            let halves = match self.signature.padding {
                PaddingSide::Left => [&padding, held],
                PaddingSide::Right => [held, &padding],
            };
            doubled.push(Tensor::concat(&halves, TOKEN_AXIS)?);
        }
        self.cache = doubled;
        self.capacity *= 2;
        Ok(())
    }

    /// Records one step: from the new ids, the number of earlier tokens and the cache, to the last logits and the
    /// next cache.
    fn record(&self, recorder: &Arc<Recorder>, inputs: &[Value]) -> Result<Vec<Value>> {
        let inputs: Vec<_> = inputs.iter().flat_map(Value::tensors).collect();
        let ids = inputs[0];
        let past_length = inputs[1];
        let cache = &inputs[2..];

        let mut model_inputs = Vec::new();
        for (&role, port) in self.signature.roles.iter().zip(self.model.inputs()) {
            let input = self.model_input(role, ids, past_length, cache)?;
            model_inputs.push(input.cast(port.dtype.unwrap_or(DType::I64))?.into());
        }
        let outputs = self
            .onnx
            .lower(recorder, &model_inputs, &self.device().custom_ops())?;

        let logits = outputs[self.signature.logits].clone().into_tensor()?;
        let [1, rows @ (1..), vocabulary] = logits.shape()[..] else {
            bail!(
                Unsupported,
                "output 'logits' is {}, not [1, tokens, vocabulary]",
                logits.ty()
            );
        };
        let mut results = vec![logits.slice(1, rows - 1..)?.reshape([vocabulary])?.into()];
        for (tensor, past) in self.signature.cache.iter().zip(cache) {
            let present = outputs[tensor.output].clone().into_tensor()?;
            if present.ty() != past.ty() {
                let name = self.model.outputs()[tensor.output].name.escape_debug();
                bail!(
                    Unsupported,
                    "output '{name}' is {}, not {}",
                    present.ty(),
                    past.ty()
                );
            }
            results.push(present.into());
        }
        Ok(results)
    }

    /// Computes one of the model's inputs. The past length is a tensor, so that one plan serves every length.
    fn model_input(
        &self,
        role: InputRole,
        ids: &Tensor,
        past_length: &Tensor,
        cache: &[&Tensor],
    ) -> Result<Tensor> {
        let new_tokens = ids.shape()[1];
        let range = |count: usize| {
            let numbers = Vec::from_iter(0..count as i32);
            ids.beside(HostTensor::new(&numbers, [1, count])?)
        };
        match (role, self.signature.padding) {
            (InputRole::Ids, _) => Ok(ids.clone()),
            (InputRole::Positions, _) => range(new_tokens)?.add(past_length),
            // The tokens fill the last rows.
            (InputRole::Mask, PaddingSide::Left) => range(self.capacity)?
                .add(past_length)?
                .ge((self.capacity - new_tokens) as i64),
            // The tokens fill the first rows.
            (InputRole::Mask, PaddingSide::Right) => range(self.capacity)?
                .sub(past_length)?
                .lt(new_tokens as i64),
            // The model appends a row for each new token, so as many rows of padding are dropped.
            (InputRole::Past(index), PaddingSide::Left) => {
                cache[index].slice(TOKEN_AXIS, new_tokens..)
            }
            (InputRole::Past(index), PaddingSide::Right) => Ok(cache[index].clone()),
        }
    }

    /// A tensor of the cache, at the present capacity and all zeros.
    fn zeros(&self, tensor: &CacheTensor) -> Result<Tensor> {
        let shape = tensor.empty.shape.with(TOKEN_AXIS as usize, self.capacity);
        self.device().zeros(tensor.empty.dtype, shape)
    }

    fn device(&self) -> &Device {
        &self.model.0.device
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("tokens", &self.tokens)
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
