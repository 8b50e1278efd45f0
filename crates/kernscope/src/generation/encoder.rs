//! The encoder of an encoder-decoder.

use kernscope_graph::Tensor;
use kernscope_onnx::Port;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::prompt::PromptInput;
use super::step::Encoded;
use crate::model::Model;

const MASK: &str = "attention_mask";
/// Tokens are padded to a power of two, from this one on, so that few lengths need a plan.
const MIN_PADDED_LENGTH: usize = 32;

pub(super) struct Encoder {
    pub(super) model: Model,
    /// The input for tokens or features.
    input: Port,
    /// Whether it and the decoder both take a mask, which can hide padding.
    takes_padding: bool,
    context: Option<usize>,
}

impl Encoder {
    pub(super) fn new(
        model: &Model,
        decoder_takes_mask: bool,
        context: Option<usize>,
    ) -> Result<Self> {
        let inputs: Vec<_> = model
            .inputs()
            .iter()
            .filter(|port| port.name != MASK)
            .collect();
        let [input] = inputs[..] else {
            bail!(
                Unsupported,
                "its encoder has {} inputs beside a mask, and not one",
                inputs.len()
            );
        };
        ensure!(!model.outputs().is_empty(), "its encoder has no output");
        Ok(Self {
            model: model.clone(),
            input: input.clone(),
            takes_padding: decoder_takes_mask && model.inputs().len() > 1,
            context,
        })
    }

    pub(super) fn takes_tokens(&self) -> bool {
        self.input.dtype.is_none_or(DType::is_integer)
    }

    /// The length to which this many tokens are padded.
    pub(super) fn padded_length(&self, tokens: usize) -> usize {
        if !self.takes_padding {
            return tokens;
        }
        let length = tokens.next_power_of_two().max(MIN_PADDED_LENGTH);
        length.min(self.context.unwrap_or(usize::MAX))
    }

    /// The model's inputs. Tokens are padded to `length` if they are fewer.
    pub(super) fn inputs(
        &self,
        input: &PromptInput,
        length: usize,
    ) -> Result<Vec<(String, Tensor)>> {
        let device = &self.model.0.device;
        let (data, mask) = match input {
            PromptInput::Tokens(tokens) if self.takes_tokens() => {
                ensure!(!tokens.is_empty(), "a prompt must have at least one token");
                check_tokens(tokens, self.context)?;
                let length = length.max(tokens.len());
                let mask: Vec<_> = (0..length).map(|at| at < tokens.len()).collect();
                let mut padded = tokens.clone();
                padded.resize(length, tokens[tokens.len() - 1]);
                (
                    device.tensor(&padded, [1, length])?,
                    device.tensor(&mask, [1, length])?,
                )
            }
            PromptInput::Features(features) if !self.takes_tokens() => {
                let shape = features.shape();
                ensure!(
                    shape.rank() > 1 && shape[0] == 1,
                    "the features of a prompt are {}, not a batch of one",
                    features.ty()
                );
                (features.clone(), device.ones(DType::Bool, [1, shape[1]])?)
            }
            _ => bail!(
                Invalid,
                "the encoder takes {} as '{}'",
                if self.takes_tokens() {
                    "tokens"
                } else {
                    "features"
                },
                self.input.name.escape_debug()
            ),
        };
        let named = |port: &Port| {
            let tensor = if port.name == MASK { &mask } else { &data };
            Ok((
                port.name.clone(),
                tensor.cast(port.dtype.unwrap_or(DType::I64))?,
            ))
        };
        self.model.inputs().iter().map(named).collect()
    }

    /// Queues a run on what [`Encoder::inputs`] gave.
    pub(super) fn run(&self, inputs: &[(String, Tensor)]) -> Result<Encoded> {
        let named: Vec<_> = inputs
            .iter()
            .map(|(name, tensor)| (name.as_str(), tensor))
            .collect();
        let is_states = |port: &Port| port.name == "last_hidden_state";
        let position = self.model.outputs().iter().position(is_states).unwrap_or(0);
        let states = self.model.run(&named)?.swap_remove(position);
        ensure!(
            states.rank() == 3,
            "the encoder gives {}, not [1, length, width]",
            states.ty()
        );
        let length = states.shape()[1];
        let mask = match named.iter().find(|(name, _)| *name == MASK) {
            Some(&(_, mask)) if self.takes_tokens() => mask.clone(),
            _ => self.model.0.device.ones(DType::I64, [1, length])?,
        };
        Ok(Encoded {
            states: Some(states),
            mask: Some(mask),
            cross_cache: Vec::new(),
        })
    }
}

/// Checks that tokens can be ids, and that a context holds them.
pub(super) fn check_tokens(tokens: &[i64], context: Option<usize>) -> Result<()> {
    if let Some(token) = tokens.iter().find(|&&token| token < 0) {
        bail!(Invalid, "{token} is no token");
    }
    if let Some(context) = context {
        ensure!(
            tokens.len() <= context,
            "the prompt has {} tokens, but the model's context holds {context}",
            tokens.len()
        );
    }
    Ok(())
}
