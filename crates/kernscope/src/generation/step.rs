//! The inputs and the logits of one run of a decoder, whether that is recorded, probed or eager.

use std::ops::Range;

use kernscope_graph::{Tensor, Value};
use kernscope_onnx::Dim;
use kernscope_tensor::{DType, HostTensor, Result, TensorType, bail, error};

use super::signature::{DecoderSignature, InputRole};

/// Where a step's tokens lie among the rows that attention sees. It is data, so that one plan serves every length.
pub(super) struct StepRows {
    /// For each sequence, the rows of its tokens, with the new ones.
    pub(super) sequences: Vec<Range<usize>>,
    /// The length that the model's past would have without the padding after it.
    pub(super) past_length: usize,
    /// The index of the new token whose logits are wanted. Any later ones only fill a chunk.
    pub(super) last_token: usize,
}

impl StepRows {
    /// The rows of sequences that have no padding.
    pub(super) fn unpadded(sequences: usize, past_length: usize, new_tokens: usize) -> Self {
        Self {
            sequences: vec![0..past_length + new_tokens; sequences],
            past_length,
            last_token: new_tokens - 1,
        }
    }

    /// All numbers as one tensor, which takes one upload.
    pub(super) fn to_host(&self) -> Result<HostTensor> {
        let bounds = self
            .sequences
            .iter()
            .flat_map(|rows| [rows.start, rows.end]);
        let numbers = bounds.chain([self.past_length, self.last_token]);
        let numbers: Vec<_> = numbers.map(|number| number as i32).collect();
        HostTensor::new(&numbers, [numbers.len()])
    }
}

/// What the decoder of an encoder-decoder reads of the encoder's work. Each has the sequences along its first axis.
#[derive(Clone, Default)]
pub(super) struct Encoded {
    pub(super) states: Option<Tensor>,
    pub(super) mask: Option<Tensor>,
    pub(super) cross_cache: Vec<Tensor>,
}

/// All that the inputs of a model are computed from.
pub(super) struct StepInputs {
    /// `i64[sequences, new tokens]`.
    pub(super) ids: Tensor,
    /// A [`StepRows`].
    pub(super) rows: Tensor,
    /// The number of rows that attention sees, with any padding.
    pub(super) capacity: usize,
    /// The cache. Without one, a merged decoder takes its first branch.
    pub(super) past: Vec<Tensor>,
    pub(super) encoded: Encoded,
}

impl StepInputs {
    /// The tensors as the inputs of a plan.
    pub(super) fn into_values(self) -> Vec<Value> {
        let optional = |tensor: Option<Tensor>| Value::Sequence(tensor.into_iter().collect());
        vec![
            self.ids.into(),
            self.rows.into(),
            Value::Sequence(self.past),
            optional(self.encoded.states),
            optional(self.encoded.mask),
            Value::Sequence(self.encoded.cross_cache),
        ]
    }

    /// The reverse of [`StepInputs::into_values`].
    pub(super) fn from_values(values: &[Value], capacity: usize) -> Result<Self> {
        Ok(Self {
            ids: values[0].clone().into_tensor()?,
            rows: values[1].clone().into_tensor()?,
            capacity,
            past: values[2].tensors().to_vec(),
            encoded: Encoded {
                states: values[3].tensors().first().cloned(),
                mask: values[4].tensors().first().cloned(),
                cross_cache: values[5].tensors().to_vec(),
            },
        })
    }

    pub(super) fn sequences(&self) -> usize {
        self.ids.shape()[0]
    }

    pub(super) fn new_tokens(&self) -> usize {
        self.ids.shape()[1]
    }

    /// `i32[sequences, 2]`: each sequence's first row, and the row after its last.
    pub(super) fn bounds(&self) -> Result<Tensor> {
        let sequences = self.sequences();
        self.rows.slice(0, ..2 * sequences)?.reshape([sequences, 2])
    }

    /// [`StepRows::past_length`], as an `i32` scalar.
    pub(super) fn past_length(&self) -> Result<Tensor> {
        let at = 2 * self.sequences();
        self.rows.slice(0, at..=at)?.reshape([])
    }

    /// [`StepRows::last_token`], as `i32[1]`.
    pub(super) fn last_token(&self) -> Result<Tensor> {
        self.rows.slice(0, 2 * self.sequences() + 1..)
    }

    /// A value for each of the model's inputs.
    pub(super) fn model_inputs(&self, signature: &DecoderSignature) -> Result<Vec<Tensor>> {
        let mut inputs = Vec::new();
        for (&role, port) in signature.roles.iter().zip(signature.model.inputs()) {
            let mut input = self.model_input(signature, role)?;
            match port.dims.as_deref() {
                Some([_]) if input.rank() == 0 => input = input.reshape([1])?,
                // A model that also reads videos has positions in time, height and width, which are alike for text.
                Some(&[Dim::Fixed(axes), _, _]) if role == InputRole::Positions => {
                    input = input.broadcast_to([axes, self.sequences(), self.new_tokens()])?;
                }
                _ => {}
            }
            inputs.push(input.cast(port.dtype.unwrap_or(DType::I64))?);
        }
        Ok(inputs)
    }

    fn model_input(&self, signature: &DecoderSignature, role: InputRole) -> Result<Tensor> {
        let new_tokens = self.new_tokens();
        let first_rows = || self.bounds()?.slice(1, ..1);
        let end_rows = || self.bounds()?.slice(1, 1..);
        let from_encoder = |tensor: &Option<Tensor>| {
            let missing = || error!(Invalid, "the decoder needs the results of an encoder");
            tensor.clone().ok_or_else(missing)
        };
        match role {
            InputRole::Ids => Ok(self.ids.clone()),
            InputRole::Mask => {
                let rows = counting(&self.ids, 0..self.capacity as i32)?;
                rows.ge(first_rows()?)?.and(rows.lt(end_rows()?)?)
            }
            InputRole::Positions => {
                let lengths = end_rows()?.sub(first_rows()?)?;
                // The tokens that fill a chunk repeat the last position, so they are as like that token as can be.
                let steps =
                    counting(&self.ids, 0..new_tokens as i32)?.minimum(self.last_token()?)?;
                lengths.sub(new_tokens as i64)?.add(steps)
            }
            InputRole::CacheRows => {
                counting(&self.ids, 0..new_tokens as i32)?.add(self.past_length()?)
            }
            InputRole::UsesCache => self
                .ids
                .beside(HostTensor::new(&[!self.past.is_empty()], [])?),
            // Zero stands for all.
            InputRole::LogitsToKeep => self.ids.beside(HostTensor::new(&[0_i64], [])?),
            InputRole::EncoderStates => from_encoder(&self.encoded.states),
            InputRole::EncoderMask => from_encoder(&self.encoded.mask),
            InputRole::Past(index) => {
                let tensor = &signature.past[index];
                let Some(past) = self.past.get(index) else {
                    return self.zeros(tensor.ty(self.sequences(), 0));
                };
                match tensor.token_axis {
                    // The model adds a row for each new token, so it is shown as many fewer.
                    Some(axis) if past.shape()[axis] == self.capacity => {
                        past.slice(axis as isize, ..self.capacity - new_tokens)
                    }
                    _ => Ok(past.clone()),
                }
            }
            InputRole::CrossPast(index) => match self.encoded.cross_cache.get(index) {
                Some(past) => Ok(past.clone()),
                None => self.zeros(signature.cross_past[index].ty(self.sequences(), 0)),
            },
        }
    }

    fn zeros(&self, ty: TensorType) -> Result<Tensor> {
        let bytes = vec![0; ty.bytes()];
        self.ids.beside(HostTensor::from_bytes(ty, bytes)?)
    }

    /// The wanted token's logits as `[sequences, vocabulary]`, from the model's output.
    pub(super) fn last_logits(&self, logits: &Tensor) -> Result<Tensor> {
        let sequences = self.sequences();
        match logits.shape()[..] {
            [batch, 1, vocabulary] | [batch, vocabulary] if batch == sequences => {
                logits.reshape([sequences, vocabulary])
            }
            [batch, rows, vocabulary] if batch == sequences && rows == self.new_tokens() => {
                let last = logits.gather(&self.last_token()?, 1)?;
                last.reshape([sequences, vocabulary])
            }
            _ => bail!(
                Unsupported,
                "output 'logits' is {}, not [{sequences}, tokens, vocabulary]",
                logits.ty()
            ),
        }
    }
}

/// The numbers of a range, as a constant that lies beside `neighbour`.
pub(super) fn counting(neighbour: &Tensor, range: Range<i32>) -> Result<Tensor> {
    let numbers = Vec::from_iter(range);
    neighbour.beside(HostTensor::new(&numbers, [numbers.len()])?)
}

/// Tensors as the values that a model is lowered on.
pub(super) fn values(tensors: Vec<Tensor>) -> Vec<Value> {
    tensors.into_iter().map(Value::from).collect()
}
