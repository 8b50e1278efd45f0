//! Runs a language model token by token on one plan, by giving it a cache whose size seldom changes.

mod signature;

use std::{fmt, iter, sync::Arc};

use kernscope_graph::{Recorder, Tensor, Value};
use kernscope_onnx::Port;
use kernscope_runtime::PlanCache;
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};
use signature::{Padding, Part, Role, Signature, TOKENS};

use crate::{Device, Model};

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
        let plans = model.0.plans.sibling(model.0.plans.options().clone());
        let mut decoder = Self {
            model: model.clone(),
            onnx: model.0.onnx.with_caches_updated_in_place(),
            signature,
            plans,
            cache: Vec::new(),
            capacity: capacity.max(1),
            tokens: 0,
        };
        decoder.clear().map(|()| decoder)
    }

    /// The number of tokens in the sequence.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// Starts a new sequence, and keeps the capacity and the plans.
    pub fn clear(&mut self) -> Result<()> {
        let zeros = |part| self.zeros(part, self.capacity);
        (self.cache, self.tokens) = (
            self.signature
                .parts
                .iter()
                .map(zeros)
                .collect::<Result<_>>()?,
            0,
        );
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
            Some(logits.take()?.and_then(|last| {
                let token = last.argmax(0)?.reshape([1, 1])?;
                let reading = token.read();
                let next = self.step(token);
                let token = pollster::block_on(reading)?.to_vec()?[0];
                logits = Some(next);
                Ok(token)
            }))
        })
    }

    #[track_caller]
    fn step(&mut self, ids: Tensor) -> Result<Tensor> {
        let tokens = self.tokens + ids.shape()[1];
        while self.capacity < tokens {
            self.double()?;
        }
        let mut inputs = vec![
            ids.into(),
            self.device().tensor(&[self.tokens as i32], [])?.into(),
        ];
        for part in &self.cache {
            inputs.push(self.device().engine().donate(part)?.into());
        }
        let run = self
            .plans
            .run(&inputs, |recorder, inputs| self.record(recorder, inputs))?;
        let mut outputs = run
            .outputs
            .into_iter()
            .map(Value::into_tensor)
            .collect::<Result<Vec<_>>>()?;
        (self.cache, self.tokens) = (outputs.split_off(1), tokens);
        Ok(outputs.swap_remove(0))
    }

    fn double(&mut self) -> Result<()> {
        let doubled = |(part, held)| {
            let padding = &self.zeros(part, self.capacity)?;
            let left = self.signature.padding == Padding::Left;
            Tensor::concat(
                &if left {
                    [padding, held]
                } else {
                    [held, padding]
                },
                TOKENS,
            )
        };
        self.cache = self
            .signature
            .parts
            .iter()
            .zip(&self.cache)
            .map(doubled)
            .collect::<Result<_>>()?;
        self.capacity *= 2;
        Ok(())
    }

    /// One step: from the new tokens, the count of earlier ones and the cache, to the logits and the next cache.
    fn record(&self, recorder: &Arc<Recorder>, inputs: &[Value]) -> Result<Vec<Value>> {
        let inputs: Vec<_> = inputs.iter().flat_map(Value::tensors).collect();
        let ids = inputs[0];
        let earlier = inputs[1];
        let cache = &inputs[2..];
        let new = ids.shape()[1];
        let padding = self.signature.padding;
        let counting = |count: usize| {
            ids.beside(HostTensor::new(
                &Vec::from_iter(0..count as i32),
                [1, count],
            )?)
        };
        let input = |(role, port): (&Role, &Port)| {
            let value = match (*role, padding) {
                (Role::Ids, _) => ids.clone(),
                (Role::Positions, _) => counting(new)?.add(earlier)?,
                (Role::Mask, Padding::Left) => counting(self.capacity)?
                    .add(earlier)?
                    .ge((self.capacity - new) as i64)?,
                (Role::Mask, Padding::Right) => {
                    counting(self.capacity)?.sub(earlier)?.lt(new as i64)?
                }
                (Role::Past(part), Padding::Left) => cache[part].slice(TOKENS, new..)?,
                (Role::Past(part), Padding::Right) => cache[part].clone(),
            };
            value
                .cast(port.dtype.unwrap_or(DType::I64))
                .map(Value::from)
        };
        let inputs = self
            .signature
            .roles
            .iter()
            .zip(self.model.inputs())
            .map(input)
            .collect::<Result<Vec<_>>>()?;
        let outputs = self
            .onnx
            .lower(recorder, &inputs, &self.device().custom_ops())?;

        let logits = outputs[self.signature.logits].clone().into_tensor()?;
        let [1, rows @ (1..), vocabulary] = logits.shape()[..] else {
            bail!(
                Unsupported,
                "output 'logits' is {}, not [1, tokens, vocabulary]",
                logits.ty()
            );
        };
        let last = logits
            .slice(1, rows - 1..)?
            .reshape([vocabulary])
            .map(Value::from);
        let present = |(part, past): (&Part, &&Tensor)| {
            let present = outputs[part.output].clone().into_tensor()?;
            let name = &self.model.outputs()[part.output].name;
            if present.ty() != past.ty() {
                bail!(
                    Unsupported,
                    "output '{}' is {}, not {}",
                    name.escape_debug(),
                    present.ty(),
                    past.ty()
                );
            }
            Ok(present.into())
        };
        iter::once(last)
            .chain(self.signature.parts.iter().zip(cache).map(present))
            .collect()
    }

    fn zeros(&self, part: &Part, rows: usize) -> Result<Tensor> {
        self.device().zeros(
            part.empty.dtype,
            part.empty.shape.with(TOKENS as usize, rows),
        )
    }

    fn device(&self) -> &Device {
        &self.model.0.device
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            tokens, capacity, ..
        } = self;
        f.debug_struct("Decoder")
            .field("tokens", tokens)
            .field("capacity", capacity)
            .finish_non_exhaustive()
    }
}
