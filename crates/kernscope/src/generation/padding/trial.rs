//! Tries a padded step against an unpadded one. They agree if the nodes that read tokens get the same masks, positions
//! and tables in both.

use kernscope_graph::{Value, Visitor};
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, TensorType, bail, error};

use super::ChunkTraits;
use super::growth::{Growth, ProbePair};
use super::probe::{Probe, ProbedNode, Prober};
use super::visitor::decides_shape;
use crate::generation::signature::{CacheTensor, DecoderSignature, InputRole};
use crate::generation::step::{Encoded, StepInputs, StepRows, values};

/// The earlier tokens in the short probe. With fewer, an axis could broadcast.
const SHORT_PAST: usize = 2;
/// How many more the long probe has, and how many rows a trial pads with.
const GAP: usize = 3;
const ENCODED_TOKENS: usize = 4;

/// Lowers a step on a padded cache, and gives the model's outputs.
pub(super) type LowerStep<'a> = &'a dyn Fn(&dyn Visitor, &StepInputs) -> Result<Vec<Value>>;

/// The sizes of one probed step.
#[derive(Clone, Copy)]
struct ProbeSizes {
    sequences: usize,
    past: usize,
    new_tokens: usize,
}

impl ProbeSizes {
    fn keys(self) -> usize {
        self.past + self.new_tokens
    }
}

/// Unpadded probes of a model at two lengths.
pub(super) struct PaddingTrials<'a> {
    pub(super) signature: &'a DecoderSignature,
    /// Those of the short probe.
    sizes: ProbeSizes,
    short: Probe,
    long: Probe,
    /// The number of tokens that got logits in the short probe.
    logit_rows: usize,
}

/// There are no trials of a model whose shapes depend on its tokens.
impl<'a> PaddingTrials<'a> {
    pub(super) fn new(signature: &'a DecoderSignature, new_tokens: usize) -> Result<Option<Self>> {
        Self::after_past(signature, 1, new_tokens)
    }

    /// The trials of a decoding step of two sequences.
    pub(super) fn of_pair(signature: &'a DecoderSignature) -> Result<Option<Self>> {
        let trials = Self::after_past(signature, 2, 1)?;
        // The range of a tensor would cover both sequences.
        Ok(trials.filter(|trials| !trials.short.has_dynamic_ranges))
    }

    pub(super) fn without_cache(signature: &'a DecoderSignature) -> Result<Option<Self>> {
        let sizes = |new_tokens| ProbeSizes {
            sequences: 1,
            past: 0,
            new_tokens,
        };
        Self::between(signature, sizes(SHORT_PAST), sizes(SHORT_PAST + GAP))
    }

    fn after_past(
        signature: &'a DecoderSignature,
        sequences: usize,
        new_tokens: usize,
    ) -> Result<Option<Self>> {
        let sizes = |past| ProbeSizes {
            sequences,
            past,
            new_tokens,
        };
        Self::between(signature, sizes(SHORT_PAST), sizes(SHORT_PAST + GAP))
    }

    fn between(
        signature: &'a DecoderSignature,
        sizes: ProbeSizes,
        long_sizes: ProbeSizes,
    ) -> Result<Option<Self>> {
        let Some((short, logit_rows)) = unpadded_probe(signature, sizes)? else {
            return Ok(None);
        };
        let long = unpadded_probe(signature, long_sizes)?;
        Ok(long.map(|(long, _)| Self {
            signature,
            sizes,
            short,
            long,
            logit_rows,
        }))
    }
}

/// What the unpadded probes tell.
impl PaddingTrials<'_> {
    fn pair(&self) -> ProbePair<'_> {
        ProbePair {
            short: &self.short,
            long: &self.long,
            short_keys: self.sizes.keys(),
            long_keys: self.sizes.keys() + GAP,
        }
    }

    pub(super) fn growth(&self) -> Result<Growth> {
        Growth::of(self.pair())
    }

    pub(super) fn table_length(&self) -> Option<usize> {
        self.pair()
            .table_length(usize::from(self.signature.past.is_empty()))
    }

    pub(super) fn traits(&self) -> ChunkTraits {
        ChunkTraits {
            has_all_logits: self.logit_rows == self.sizes.new_tokens,
            takes_filler: !self.signature.has_states(),
            has_square_tensors: self.short.has_softmax || self.masks().next().is_some(),
        }
    }

    /// Whether new tokens are kept from seeing later ones, or the model has no attention by which they could.
    pub(super) fn is_causal(&self) -> bool {
        let has_attention = self.short.has_softmax || self.short.has_fused_attention;
        self.short.has_causal_mask || !has_attention
    }

    /// Whether the tokens go through the same nodes as in the other trials, and nothing switches between results.
    ///
    /// Some exports have a path of their own for several tokens, which is meant for a whole prompt and ignores the
    /// states. They pick it with a branch, or with a factor of zero or one.
    pub(super) fn takes_same_path_as(&self, other: &Self) -> bool {
        let mut on_tokens = self.short.nodes.iter().filter(|node| node.reads_tokens());
        on_tokens.all(|node| {
            let Some(twin) = other.short.node(&node.key) else {
                return false;
            };
            let is_switched = |(input, value): (usize, &HostTensor)| {
                value.shape().elements() == 1 && twin.inputs[input].value.as_ref() != Some(value)
            };
            let can_switch = matches!(node.operator.as_str(), "Mul" | "Where");
            !(can_switch && known_operands(node).any(is_switched))
        })
    }

    /// The known tensors with an element for each query and key, as they meet the tokens.
    fn masks(&self) -> impl Iterator<Item = &HostTensor> {
        let matrix = [self.sizes.new_tokens, self.sizes.keys()];
        let known = self.short.nodes.iter().flat_map(known_operands);
        known
            .map(|(_, value)| value)
            .filter(move |value| value.shape().ends_with(&matrix))
    }
}

/// Each check has the short probe's tokens in a cache of more rows.
impl PaddingTrials<'_> {
    /// The padding follows the tokens.
    pub(super) fn check_in_place(&self, lower: LowerStep<'_>) -> Result<()> {
        self.check(0, self.sizes.past, GAP, lower)
    }

    /// The padding follows the tokens, and a longer sequence of the batch would fill some of it.
    pub(super) fn check_beside_longer(&self, lower: LowerStep<'_>) -> Result<()> {
        self.check(0, self.sizes.past + GAP, 2 * GAP, lower)
    }

    /// There is padding before the tokens and after them.
    pub(super) fn check_after_padding(&self, lower: LowerStep<'_>) -> Result<()> {
        self.check(GAP, self.sizes.past + GAP, 2 * GAP, lower)
    }

    /// The padding comes before the tokens.
    pub(super) fn check_sliding(&self, lower: LowerStep<'_>) -> Result<()> {
        self.check(GAP, self.sizes.past + GAP, GAP, lower)
    }

    /// Whether a step must read its true lengths back from the device, to decide a branch or a shape.
    pub(super) fn reads_lengths(&self, lower: LowerStep<'_>) -> bool {
        let ProbeSizes {
            sequences,
            past,
            new_tokens,
        } = self.sizes;
        let rows = StepRows::unpadded(sequences, past, new_tokens);
        let capacity = self.sizes.keys();
        let prober = Prober::default();
        let outcome = probed_step(
            &prober,
            self.signature,
            &rows,
            new_tokens,
            capacity,
            capacity,
        )
        .and_then(|mut step| {
            step.rows = prober.unknown(step.rows.ty().clone());
            lower(&prober, &step)
        });
        outcome.is_err() && prober.needed_data()
    }

    fn check(
        &self,
        first_row: usize,
        past_length: usize,
        padding: usize,
        lower: LowerStep<'_>,
    ) -> Result<()> {
        let ProbeSizes {
            sequences,
            new_tokens,
            ..
        } = self.sizes;
        let capacity = self.sizes.keys() + padding;
        let rows = StepRows {
            sequences: vec![first_row..first_row + self.sizes.keys(); sequences],
            past_length,
            last_token: new_tokens - 1,
        };
        let prober = Prober::default();
        let step = probed_step(
            &prober,
            self.signature,
            &rows,
            new_tokens,
            capacity,
            capacity,
        )?;
        let outputs = lower(&prober, &step)?;
        step.last_logits(&outputs[self.signature.logits].clone().into_tensor()?)?;
        self.signature.presents(&outputs, &step.past)?;

        let padded = prober.finish();
        for node in &self.short.nodes {
            for (input, expected) in known_operands(node) {
                let found = padded
                    .node(&node.key)
                    .and_then(|node| node.inputs[input].value.as_ref());
                if !found.is_some_and(|found| contains(found, expected, first_row)) {
                    bail!(
                        Unsupported,
                        "padding would change input {input} of its {}",
                        node.place()
                    );
                }
            }
        }
        Ok(())
    }
}

/// A probe, and the number of tokens that got logits.
fn unpadded_probe(
    signature: &DecoderSignature,
    sizes: ProbeSizes,
) -> Result<Option<(Probe, usize)>> {
    let prober = Prober::default();
    let rows = StepRows::unpadded(sizes.sequences, sizes.past, sizes.new_tokens);
    let step = probed_step(
        &prober,
        signature,
        &rows,
        sizes.new_tokens,
        sizes.past,
        sizes.keys(),
    )?;
    let inputs = values(step.model_inputs(signature)?);
    let loaded = &signature.model.0;
    let outputs = match loaded
        .onnx
        .lower(&prober, &inputs, &loaded.device.custom_ops())
    {
        Ok(outputs) => outputs,
        Err(_) if prober.needed_data() => return Ok(None),
        Err(fault) => {
            return Err(error!(
                Unsupported,
                "it fails on {} tokens after {}: {fault}", sizes.new_tokens, sizes.past
            ));
        }
    };
    let logits = outputs[signature.logits].clone().into_tensor()?;
    let last = step.last_logits(&logits)?;
    let logit_rows = logits.shape().elements() / last.shape().elements().max(1);
    Ok(Some((prober.finish(), logit_rows)))
}

/// A step in which only the rows are known.
fn probed_step(
    prober: &Prober,
    signature: &DecoderSignature,
    rows: &StepRows,
    new_tokens: usize,
    cache_rows: usize,
    capacity: usize,
) -> Result<StepInputs> {
    let sequences = rows.sequences.len();
    let caches = |tensors: &[CacheTensor], tokens| {
        let unknown = |tensor: &CacheTensor| prober.unknown(tensor.ty(sequences, tokens));
        tensors.iter().map(unknown).collect()
    };
    let mut encoded_tokens = ENCODED_TOKENS;
    let mut states = None;
    if signature.has(InputRole::EncoderStates) {
        let ty = signature.encoder_states(sequences, ENCODED_TOKENS)?;
        encoded_tokens = ty.shape[1];
        states = Some(prober.unknown(ty));
    }
    let ones = HostTensor::new(
        &vec![1_i64; sequences * encoded_tokens],
        [sequences, encoded_tokens],
    )?;
    Ok(StepInputs {
        ids: prober.unknown(TensorType::new(DType::I64, [sequences, new_tokens])),
        rows: prober.weight("", rows.to_host()?)?,
        capacity,
        past: caches(&signature.past, cache_rows),
        encoded: Encoded {
            states,
            mask: Some(prober.weight("", ones)?),
            cross_cache: caches(&signature.cross_past, encoded_tokens),
        },
    })
}

/// The known inputs of a node whose result depends on the tokens, each with its position.
fn known_operands(node: &ProbedNode) -> impl Iterator<Item = (usize, &HostTensor)> {
    // Where a slice of something that does not grow starts is a position, and not a shape.
    let is_position = |input: usize| node.operator == "Slice" && input == 1;
    let inputs = node.inputs.iter().enumerate();
    inputs
        .filter(move |&(input, _)| !decides_shape(&node.operator, input) || is_position(input))
        .filter(|_| node.reads_tokens())
        .filter_map(|(input, tensor)| Some((input, tensor.value.as_ref()?)))
}

/// Whether `padded` has the elements of `exact`, from `first_row` on along each axis where it is longer.
fn contains(padded: &HostTensor, exact: &HostTensor, first_row: usize) -> bool {
    if padded.data_id() == exact.data_id() && padded.ty() == exact.ty() {
        return true;
    }
    if padded.shape().rank() != exact.shape().rank() {
        return false;
    }
    let mut part = Layout::contiguous(padded.shape());
    for (axis, &size) in exact.shape().iter().enumerate() {
        if padded.shape()[axis] != size {
            match part.slice(axis, first_row, size, 1) {
                Ok(sliced) => part = sliced,
                Err(_) => return false,
            }
        }
    }
    // The two zeros are equal: a mask that is made by a product has both.
    let is_equal = |(a, b): (Scalar, Scalar)| a.to_f64() == b.to_f64();
    padded.view(&part).is_ok_and(|part| {
        part.bytes() == exact.bytes() || part.scalars().zip(exact.scalars()).all(is_equal)
    })
}
