//! The files of a language model, what was learnt about them, and their plans.

use std::{fmt, mem, sync::Arc};

use kernscope_graph::{Recorder, Tensor, Value};
use kernscope_onnx::Dim;
use kernscope_runtime::{PlanCache, PlanOptions, QueuedRun};
use kernscope_tensor::{Result, bail, ensure, error};

use super::config::DecoderConfig;
use super::encoder::{Encoder, check_tokens};
use super::padding::{self, Padding};
use super::prompt::{Prompt, PromptInput};
use super::signature::{CacheTensor, DecoderSignature, HeadSizes, InputRole};
use super::step::{StepInputs, StepRows, values};
use crate::device::Device;
use crate::model::Model;

/// The head sizes that are tried where neither a file nor a configuration gives one, the usual ones first.
const HEAD_SIZES: [usize; 12] = [64, 128, 256, 96, 80, 32, 16, 8, 48, 112, 160, 192];

/// The files of an export, for [`LanguageModel::from_parts`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LanguageModelParts {
    decoder: Model,
    with_past: Option<Model>,
    encoder: Option<Model>,
    config: Option<String>,
}

impl LanguageModelParts {
    /// Starts from the decoder: `model.onnx`, `decoder_model_merged.onnx` or `decoder_model.onnx`.
    pub fn new(decoder: &Model) -> Self {
        Self {
            decoder: decoder.clone(),
            with_past: None,
            encoder: None,
            config: None,
        }
    }

    /// Adds the `decoder_with_past_model.onnx` that follows a `decoder_model.onnx`.
    pub fn with_past(mut self, model: &Model) -> Self {
        self.with_past = Some(model.clone());
        self
    }

    /// Adds the encoder of an encoder-decoder.
    pub fn encoder(mut self, model: &Model) -> Self {
        self.encoder = Some(model.clone());
        self
    }

    /// Adds the text of `config.json` or `genai_config.json`, for the context's length, the decoder's first token,
    /// and any sizes of the cache that the files leave open.
    pub fn config(mut self, json: impl Into<String>) -> Self {
        self.config = Some(json.into());
        self
    }
}

/// A decoder or an encoder-decoder that generates tokens. Clones share its plans, and any number of threads can use it.
///
/// ```no_run
/// use kernscope::{Device, GenerationOptions, LanguageModel, Model, Prompt};
///
/// let model = LanguageModel::new(&Model::load(&Device::best(), "model.onnx")?)?;
/// let prompts = [Prompt::tokens(&[504, 3575, 282]), Prompt::tokens(&[19556])];
/// let options = GenerationOptions::new().temperature(0.7).top_p(0.9).max_tokens(20);
/// for generated in model.generate(&prompts, &options)? {
///     let generated = generated?;
///     println!("{}: {}", generated.sequence, generated.token);
/// }
/// # Ok::<(), kernscope::Error>(())
/// ```
#[derive(Clone)]
pub struct LanguageModel(pub(super) Arc<Prepared>);

/// What the clones of a [`LanguageModel`] share.
pub(super) struct Prepared {
    pub(super) encoder: Option<Encoder>,
    /// The decoder that needs no past, if the one that does cannot start a sequence.
    pub(super) first: Option<PlannedDecoder>,
    /// The decoder of all later steps.
    pub(super) later: PlannedDecoder,
    /// How its cache is padded. A model without a cache runs on the whole sequence in each step.
    pub(super) padding: Option<Padding>,
    /// What a sequence carries from step to step: the cache, or else its ids.
    pub(super) carried: Vec<CacheTensor>,
    pub(super) sampling_plans: PlanCache,
    pub(super) context: Option<usize>,
    start_token: Option<i64>,
}

pub(super) struct PlannedDecoder {
    pub(super) signature: DecoderSignature,
    plans: PlanCache,
}

/// What a run of a decoder gives.
pub(super) struct StepOutputs {
    /// `[sequences, vocabulary]`.
    pub(super) logits: Tensor,
    pub(super) carried: Vec<Tensor>,
    /// Only the first decoder gives this.
    pub(super) cross_cache: Vec<Tensor>,
}

impl LanguageModel {
    /// A model that is one decoder. One for which padding might change the results is refused, with the reason.
    pub fn new(decoder: &Model) -> Result<Self> {
        Self::from_parts(LanguageModelParts::new(decoder))
    }

    /// A model of several files, or with a configuration.
    pub fn from_parts(parts: LanguageModelParts) -> Result<Self> {
        let prepared =
            Prepared::new(parts).map_err(|error| error.at("the model cannot be decoded"))?;
        Ok(Self(Arc::new(prepared)))
    }

    /// The most tokens that the decoder can be fed, if its configuration or a table of positions limits them.
    pub fn context(&self) -> Option<usize> {
        self.0.context
    }

    /// Whether it is an encoder-decoder.
    pub fn has_encoder(&self) -> bool {
        self.0.encoder.is_some()
    }

    /// Whether its prompts are tokens, and not features.
    pub fn encodes_tokens(&self) -> bool {
        self.0.encoder.as_ref().is_none_or(Encoder::takes_tokens)
    }

    /// Whether it has a cache. If not, each step runs on the whole sequence.
    pub fn has_cache(&self) -> bool {
        self.0.padding.is_some()
    }

    /// Whether a prompt can be divided into chunks of several tokens, each of which follows the cache of those before.
    pub fn takes_chunks(&self) -> bool {
        let padding = self.0.padding.as_ref();
        padding.is_some_and(|padding| padding.chunks.is_some() && !padding.branches_on_length)
    }

    /// The device on which it runs.
    pub fn device(&self) -> &Device {
        &self.0.later.signature.model.0.device
    }

    /// The tokens that the decoder starts from.
    pub(super) fn decoder_tokens(&self, prompt: &Prompt) -> Result<Vec<i64>> {
        let tokens = match (&prompt.input, &prompt.decoder_tokens) {
            (_, Some(tokens)) if self.has_encoder() => tokens.clone(),
            (_, None) if self.has_encoder() => vec![self.0.start_token.ok_or_else(|| {
                error!(Invalid, "the prompt has no decoder tokens, and no configuration gives 'decoder_start_token_id'")
            })?],
            (PromptInput::Tokens(tokens), None) => tokens.clone(),
            _ => bail!(Invalid, "the model has no encoder, so a prompt is only tokens"),
        };
        ensure!(!tokens.is_empty(), "a prompt must have at least one token");
        check_tokens(&tokens, self.context())?;
        Ok(tokens)
    }
}

impl Prepared {
    fn new(parts: LanguageModelParts) -> Result<Self> {
        let config = parts
            .config
            .as_deref()
            .map(DecoderConfig::parse)
            .transpose()?
            .unwrap_or_default();
        let (later, padding, sizes) =
            examine(parts.with_past.as_ref().unwrap_or(&parts.decoder), &config)?;
        let decoder = DecoderSignature::of(&parts.decoder, sizes)?;
        let starts_without_past = decoder.past.is_empty() || decoder.has(InputRole::UsesCache);

        let encoder = match (&parts.encoder, decoder.has(InputRole::EncoderStates)) {
            _ if !later.cross_past.is_empty() && !starts_without_past => bail!(
                Unsupported,
                "nothing computes its cache of cross-attention: it needs the decoder without a past too, or the merged one"
            ),
            (Some(encoder), true) => {
                let takes_mask =
                    decoder.has(InputRole::EncoderMask) && later.has(InputRole::EncoderMask);
                Some(Encoder::new(encoder, takes_mask, config.encoder_context)?)
            }
            (None, false) => None,
            (None, true) => bail!(
                Unsupported,
                "it takes 'encoder_hidden_states', so it needs its encoder too"
            ),
            (Some(_), false) => bail!(
                Unsupported,
                "it has an encoder, but no input 'encoder_hidden_states'"
            ),
        };

        let (table_length, carried) = match &padding {
            Some(padding) => (padding.table_length, later.past.clone()),
            None if later.declares_one_row_of_logits() => {
                bail!(
                    Unsupported,
                    "it has no cache, and gives the logits of only its last token, which would be padding"
                )
            }
            None => (
                padding::examine_without_cache(&later)?,
                vec![CacheTensor::ids()],
            ),
        };
        let mut first = None;
        if starts_without_past
            && padding
                .as_ref()
                .is_some_and(|padding| padding.chunks.is_none())
        {
            for tensor in later.past.iter().chain(&later.cross_past) {
                decoder.present(tensor)?;
            }
            first = Some(PlannedDecoder::new(decoder));
        }
        let engine = later.model.0.device.engine().clone();
        Ok(Self {
            encoder,
            first,
            later: PlannedDecoder::new(later),
            padding,
            carried,
            sampling_plans: PlanCache::new(engine, PlanOptions::default()),
            context: config.context.into_iter().chain(table_length).min(),
            start_token: config.start_token,
        })
    }

    /// Queues the first decoder on tokens that have no past.
    #[track_caller]
    pub(super) fn run_first(
        &self,
        first: &PlannedDecoder,
        step: StepInputs,
    ) -> Result<(StepOutputs, QueuedRun)> {
        let signature = &first.signature;
        first.run(step, |recorder, step| {
            let outputs = lower_unpadded(signature, recorder, &step)?;
            let presents = |tensors: &[CacheTensor]| {
                let present = |tensor| outputs[signature.present(tensor)?].clone().into_tensor();
                tensors.iter().map(present).collect::<Result<_>>()
            };
            Ok(StepOutputs {
                logits: step.last_logits(&outputs[signature.logits].clone().into_tensor()?)?,
                carried: presents(&self.later.signature.past)?,
                cross_cache: presents(&self.later.signature.cross_past)?,
            })
        })
    }

    /// Queues a step on what its sequences carry, which it may overwrite.
    #[track_caller]
    pub(super) fn run_later(&self, step: StepInputs) -> Result<(StepOutputs, QueuedRun)> {
        let signature = &self.later.signature;
        self.later.run(step, |recorder, mut step| {
            let outputs;
            let carried;
            if let Some(padding) = &self.padding {
                outputs = padding.lower(signature, recorder, &step)?;
                carried = signature.presents(&outputs, &step.past)?;
            } else {
                step = on_whole_sequence(step)?;
                outputs = lower_unpadded(signature, recorder, &step)?;
                carried = vec![step.ids.clone()];
            }
            Ok(StepOutputs {
                logits: step.last_logits(&outputs[signature.logits].clone().into_tensor()?)?,
                carried,
                cross_cache: Vec::new(),
            })
        })
    }
}

/// The signature of the decoder that takes a past, how that can be padded, and the sizes of its heads.
fn examine(
    model: &Model,
    config: &DecoderConfig,
) -> Result<(DecoderSignature, Option<Padding>, HeadSizes)> {
    let attempt = |head_size| {
        let sizes = HeadSizes {
            heads: config.key_heads,
            head_size,
        };
        let signature = DecoderSignature::of(model, sizes)?;
        let padding = (!signature.past.is_empty())
            .then(|| Padding::of(&signature))
            .transpose()?;
        Ok((signature, padding, sizes))
    };
    let is_open =
        |dims: &[Dim]| dims.len() == 4 && dims[2..].iter().all(|dim| !matches!(dim, Dim::Fixed(_)));
    let head_size_is_open = model
        .inputs()
        .iter()
        .filter_map(|port| port.dims.as_deref())
        .any(is_open);
    attempt(config.head_size.unwrap_or(HEAD_SIZES[0])).or_else(|fault| {
        let others = if head_size_is_open {
            &HEAD_SIZES[..]
        } else {
            &[]
        };
        others
            .iter()
            .find_map(|&size| attempt(size).ok())
            .ok_or(fault)
    })
}

fn lower_unpadded(
    signature: &DecoderSignature,
    recorder: &Arc<Recorder>,
    step: &StepInputs,
) -> Result<Vec<Value>> {
    let loaded = &signature.model.0;
    let inputs = values(step.model_inputs(signature)?);
    loaded
        .onnx
        .lower(recorder, &inputs, &loaded.device.custom_ops())
}

/// The step of a model without a cache: on all ids so far, and on padding up to the capacity that causality hides.
fn on_whole_sequence(step: StepInputs) -> Result<StepInputs> {
    let position = step.past_length()?;
    let ids = step.past[0].dynamic_update_slice(&step.ids, &position, 1)?;
    let unpadded = StepRows::unpadded(1, 0, step.capacity).to_host()?;
    let bounds_and_past = ids.beside(unpadded)?.slice(0, ..3)?;
    Ok(StepInputs {
        rows: Tensor::concat(&[&bounds_and_past, &position.reshape([1])?], 0)?,
        ids,
        past: Vec::new(),
        ..step
    })
}

impl PlannedDecoder {
    fn new(signature: DecoderSignature) -> Self {
        let plans = &signature.model.0.plans;
        Self {
            plans: PlanCache::new(plans.engine().clone(), plans.options().clone()),
            signature,
        }
    }

    /// Queues a run. The one that it returns beside the outputs no longer holds them.
    #[track_caller]
    fn run(
        &self,
        step: StepInputs,
        record: impl FnOnce(&Arc<Recorder>, StepInputs) -> Result<StepOutputs>,
    ) -> Result<(StepOutputs, QueuedRun)> {
        let capacity = step.capacity;
        let mut run = self.plans.run(&step.into_values(), |recorder, inputs| {
            let outputs = record(recorder, StepInputs::from_values(inputs, capacity)?)?;
            Ok(vec![
                outputs.logits.into(),
                Value::Sequence(outputs.carried),
                Value::Sequence(outputs.cross_cache),
            ])
        })?;
        let values = mem::take(&mut run.outputs);
        let outputs = StepOutputs {
            logits: values[0].clone().into_tensor()?,
            carried: values[1].tensors().to_vec(),
            cross_cache: values[2].tensors().to_vec(),
        };
        Ok((outputs, run))
    }
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel")
            .field("context", &self.context())
            .field("has_encoder", &self.has_encoder())
            .finish_non_exhaustive()
    }
}
