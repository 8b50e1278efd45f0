//! The steps of generation as plain runs of a model, without padding, for the debugger and for other runtimes.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, ensure, error};

use super::language_model::LanguageModel;
use super::prompt::Prompt;
use super::sequences::Sequences;
use super::signature::DecoderSignature;
use super::step::{Encoded, StepInputs, StepRows};
use crate::model::Model;

/// One of a language model's files, with a value for each of its inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelCall {
    /// The encoder or a decoder.
    pub model: Model,
    /// Its inputs, by name.
    pub inputs: Vec<(String, Tensor)>,
}

/// Plain runs.
impl LanguageModel {
    /// The runs that [`LanguageModel::prefill`] stands for: any encoder, and then the decoder on the whole prompt.
    pub fn prefill_calls(&self, prompt: &Prompt) -> Result<Vec<ModelCall>> {
        let tokens = self.decoder_tokens(prompt)?;
        let mut calls = Vec::new();
        let mut encoded = Encoded::default();
        if let Some(encoder) = &self.0.encoder {
            let inputs = encoder.inputs(&prompt.input, 0)?;
            encoded = encoder.run(&inputs)?;
            calls.push(ModelCall {
                model: encoder.model.clone(),
                inputs,
            });
        }
        let signature = &self.0.first.as_ref().unwrap_or(&self.0.later).signature;
        let mut past = Vec::new();
        if self.0.first.is_none() {
            for tensor in &signature.past {
                let ty = tensor.ty(1, 0);
                past.push(self.device().zeros(ty.dtype, ty.shape)?);
            }
        }
        let ids = self.device().tensor(&tokens, [1, tokens.len()])?;
        calls.push(decoder_call(signature, ids, past, 0, encoded)?);
        Ok(calls)
    }
}

/// Plain runs.
impl Sequences {
    /// The run that feeding `tokens` to one sequence stands for, on a copy of its cache. They may be several if the
    /// model [takes chunks](LanguageModel::takes_chunks).
    pub fn next_call(&self, sequence: usize, tokens: &[i64]) -> Result<ModelCall> {
        ensure!(
            tokens.len() == 1 || (tokens.len() > 1 && self.model.takes_chunks()),
            "the model cannot take {} tokens in one step",
            tokens.len()
        );
        let (batch, row) = self
            .find(sequence)
            .ok_or_else(|| error!(Invalid, "there is no sequence {sequence}"))?;
        let signature = &self.model.0.later.signature;
        let new_ids = self.model.device().tensor(tokens, [1, tokens.len()])?;
        let carried = batch.cache.unpadded(row)?;
        let encoded = batch.encoded_of(row)?;
        if signature.past.is_empty() {
            let ids = Tensor::concat(&[&carried[0], &new_ids], 1)?;
            return decoder_call(signature, ids, Vec::new(), 0, encoded);
        }
        let past = carried.iter().map(Tensor::copy).collect::<Result<_>>()?;
        decoder_call(signature, new_ids, past, batch.cache.lengths[row], encoded)
    }
}

fn decoder_call(
    signature: &DecoderSignature,
    ids: Tensor,
    past: Vec<Tensor>,
    past_length: usize,
    encoded: Encoded,
) -> Result<ModelCall> {
    let new_tokens = ids.shape()[1];
    let step = StepInputs {
        rows: ids.beside(StepRows::unpadded(1, past_length, new_tokens).to_host()?)?,
        ids,
        capacity: past_length + new_tokens,
        past,
        encoded,
    };
    let names = signature
        .model
        .inputs()
        .iter()
        .map(|port| port.name.clone());
    Ok(ModelCall {
        model: signature.model.clone(),
        inputs: names.zip(step.model_inputs(signature)?).collect(),
    })
}
