//! What each input and output of a decoder's file is for.

use kernscope_graph::{Tensor, Value};
use kernscope_onnx::{Dim, Port};
use kernscope_tensor::{DType, Result, TensorType, bail, error};

use crate::model::Model;

/// What an input is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputRole {
    Ids,
    Mask,
    Positions,
    /// The rows of the cache that the new tokens take.
    CacheRows,
    /// Whether a merged decoder takes the branch that has a past.
    UsesCache,
    /// How many of the last tokens get logits.
    LogitsToKeep,
    EncoderStates,
    EncoderMask,
    /// The tensor at this index of [`DecoderSignature::past`].
    Past(usize),
    /// The tensor at this index of [`DecoderSignature::cross_past`].
    CrossPast(usize),
}

/// What one layer carries from step to step: its keys, its values, or the *state* of a convolution or a recurrence.
#[derive(Clone)]
pub(super) struct CacheTensor {
    /// What follows `past_key_values` or `past`, and `present`, in the names of its ports.
    pub(super) suffix: String,
    /// Its type for one sequence and one token.
    unit: TensorType,
    /// The axis that counts tokens. A state has none.
    pub(super) token_axis: Option<usize>,
}

/// The sizes for axes of a cache that a file leaves open.
#[derive(Clone, Copy)]
pub(super) struct HeadSizes {
    pub(super) heads: Option<usize>,
    pub(super) head_size: usize,
}

/// How generation drives one file.
#[derive(Clone)]
pub(super) struct DecoderSignature {
    pub(super) model: Model,
    /// One for each of the model's inputs.
    pub(super) roles: Vec<InputRole>,
    /// The cache of self-attention, and any states.
    pub(super) past: Vec<CacheTensor>,
    /// The cache of cross-attention, which stays as the first run leaves it.
    pub(super) cross_past: Vec<CacheTensor>,
    /// The position of the logits among the outputs.
    pub(super) logits: usize,
}

impl DecoderSignature {
    pub(super) fn of(model: &Model, sizes: HeadSizes) -> Result<Self> {
        let mut roles = Vec::new();
        let mut past = Vec::new();
        let mut cross_past = Vec::new();
        for port in model.inputs() {
            let role = match port.name.as_str() {
                "input_ids" | "decoder_input_ids" => InputRole::Ids,
                "attention_mask" | "decoder_attention_mask" => InputRole::Mask,
                "position_ids" => InputRole::Positions,
                "cache_position" => InputRole::CacheRows,
                "use_cache_branch" => InputRole::UsesCache,
                "num_logits_to_keep" | "logits_to_keep" => InputRole::LogitsToKeep,
                "encoder_hidden_states" => InputRole::EncoderStates,
                "encoder_attention_mask" => InputRole::EncoderMask,
                "inputs_embeds" => bail!(
                    Unsupported,
                    "it takes 'inputs_embeds', so it must be exported with its table of embeddings"
                ),
                name => match past_suffix(name) {
                    Some(suffix) if suffix.contains(".encoder.") => {
                        cross_past.push(CacheTensor::new(port, suffix, sizes)?);
                        InputRole::CrossPast(cross_past.len() - 1)
                    }
                    Some(suffix) => {
                        past.push(CacheTensor::new(port, suffix, sizes)?);
                        InputRole::Past(past.len() - 1)
                    }
                    None => bail!(
                        Unsupported,
                        "its input '{}' has no known meaning",
                        name.escape_debug()
                    ),
                },
            };
            roles.push(role);
        }
        if !roles.contains(&InputRole::Ids) {
            bail!(Unsupported, "it has no input 'input_ids'");
        }
        Ok(Self {
            model: model.clone(),
            roles,
            past,
            cross_past,
            logits: output(model, "logits")?,
        })
    }

    pub(super) fn has(&self, role: InputRole) -> bool {
        self.roles.contains(&role)
    }

    /// Whether any layer carries a state. Every token that is fed enters that, so none may be padding.
    pub(super) fn has_states(&self) -> bool {
        self.past.iter().any(|tensor| tensor.token_axis.is_none())
    }

    pub(super) fn port(&self, role: InputRole) -> Option<&Port> {
        let position = self.roles.iter().position(|&other| other == role)?;
        self.model.inputs().get(position)
    }

    /// The position among the outputs of the tensor's next value.
    pub(super) fn present(&self, tensor: &CacheTensor) -> Result<usize> {
        let suffix = &tensor.suffix;
        output(&self.model, &format!("present_key_values{suffix}"))
            .or_else(|_| output(&self.model, &format!("present{suffix}")))
    }

    /// The next value of each tensor of a padded cache, from the model's outputs.
    pub(super) fn presents(&self, outputs: &[Value], cache: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut presents = Vec::new();
        for (tensor, past) in self.past.iter().zip(cache) {
            let position = self.present(tensor)?;
            let present = outputs[position].clone().into_tensor()?;
            if present.ty() != past.ty() {
                let name = self.model.outputs()[position].name.escape_debug();
                bail!(
                    Unsupported,
                    "output '{name}' is {}, not {}",
                    present.ty(),
                    past.ty()
                );
            }
            presents.push(present);
        }
        Ok(presents)
    }

    /// Whether the file says that only the last token gets logits.
    pub(super) fn declares_one_row_of_logits(&self) -> bool {
        match self.model.outputs()[self.logits].dims.as_deref() {
            Some([_, Dim::Fixed(1), _] | [_, _]) => true,
            Some([_, Dim::Named(name), _]) => name == "1",
            _ => false,
        }
    }

    /// The type of the encoder's states for these sizes.
    pub(super) fn encoder_states(&self, sequences: usize, length: usize) -> Result<TensorType> {
        let port = self.port(InputRole::EncoderStates);
        let declared = port.and_then(|port| Some((port.dtype?, port.dims.as_deref()?)));
        match declared {
            Some((dtype, &[_, Dim::Fixed(length), Dim::Fixed(width)])) => {
                Ok(TensorType::new(dtype, [sequences, length, width]))
            }
            Some((dtype, &[_, _, Dim::Fixed(width)])) => {
                Ok(TensorType::new(dtype, [sequences, length, width]))
            }
            _ => bail!(
                Unsupported,
                "its input 'encoder_hidden_states' has no fixed type and width"
            ),
        }
    }
}

impl CacheTensor {
    /// The first axis counts sequences, and perhaps heads too. Unless it is a state, another counts tokens.
    fn new(port: &Port, suffix: &str, sizes: HeadSizes) -> Result<Self> {
        if let Some(state) = Self::state(port, suffix) {
            return Ok(state);
        }
        let dims = port.dims.as_deref().unwrap_or_default();
        let is_named = |axis: usize, word: &str| matches!(&dims[axis], Dim::Named(name) if name.contains(word));
        let mut open_axes = (1..dims.len()).filter(|&axis| !matches!(dims[axis], Dim::Fixed(_)));
        let named_axis = open_axes
            .clone()
            .find(|&axis| is_named(axis, "past") || is_named(axis, "seq"));
        let token_axis = named_axis.or_else(|| open_axes.find(|&axis| axis + 2 >= dims.len()));
        let (Some(dtype), Some(token_axis)) =
            (port.dtype.filter(|dtype| *dtype != DType::Bool), token_axis)
        else {
            bail!(
                Unsupported,
                "its input '{}' is {port}, not a cache of any length, such as [batch, heads, tokens, head size]",
                port.name.escape_debug()
            );
        };

        let heads = sizes.heads.ok_or_else(|| {
            error!(
                Unsupported,
                "its input '{}' is {port}, and no configuration gives the number of heads",
                port.name.escape_debug()
            )
        });
        let size = |axis: usize| match dims[axis] {
            Dim::Fixed(size) => Ok(size),
            _ if axis == token_axis => Ok(1),
            _ if axis == 0 && !is_named(axis, "head") => Ok(1),
            _ if axis + 2 < dims.len() => heads.clone(),
            _ => Ok(sizes.head_size),
        };
        let shape = (0..dims.len()).map(size).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            suffix: suffix.to_owned(),
            unit: TensorType::new(dtype, shape),
            token_axis: Some(token_axis),
        })
    }

    /// A state has a fixed shape for each sequence. Keys or values of a fixed length are no state, since the model
    /// would have to be told where they end.
    fn state(port: &Port, suffix: &str) -> Option<Self> {
        if suffix.ends_with("key") || suffix.ends_with("value") {
            return None;
        }
        let mut shape = Vec::new();
        for (axis, dim) in port.dims.as_deref()?.iter().enumerate() {
            match *dim {
                Dim::Fixed(size) => shape.push(size),
                _ if axis == 0 => shape.push(1),
                _ => return None,
            }
        }
        if shape.len() < 2 {
            return None;
        }
        Some(Self {
            suffix: suffix.to_owned(),
            unit: TensorType::new(port.dtype?, shape),
            token_axis: None,
        })
    }

    /// The ids of one sequence, which are all that a model without a cache carries from step to step.
    pub(super) fn ids() -> Self {
        Self {
            suffix: String::new(),
            unit: TensorType::new(DType::I64, [1, 1]),
            token_axis: Some(1),
        }
    }

    pub(super) fn ty(&self, sequences: usize, tokens: usize) -> TensorType {
        let shape = match self.token_axis {
            Some(axis) => self.unit.shape.with(axis, tokens),
            None => self.unit.shape.clone(),
        };
        TensorType::new(self.unit.dtype, shape.with(0, shape[0] * sequences))
    }
}

/// What sets a past apart from the others: `.0.key` of `past_key_values.0.key`, or `_conv.0` of `past_conv.0`.
fn past_suffix(name: &str) -> Option<&str> {
    name.strip_prefix("past_key_values")
        .or_else(|| name.strip_prefix("past"))
}

fn output(model: &Model, name: &str) -> Result<usize> {
    let position = model.outputs().iter().position(|port| port.name == name);
    position.ok_or_else(|| error!(Unsupported, "it has no output '{}'", name.escape_debug()))
}
