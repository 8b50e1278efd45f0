//! Finds out how a model's cache can be padded without changing its results.
//!
//! A model is lowered on a few tokens with only its masks and positions computed (`probe`). Two such lowerings tell
//! what grows with the cache (`growth`). With that, a visitor can give the model its true lengths as data while its
//! shapes count the padding (`visitor`). No padding is used before a probe of it has matched an unpadded one (`trial`).

mod causality;
mod growth;
mod probe;
mod trial;
mod visitor;

use std::sync::OnceLock;

use growth::Growth;
use kernscope_graph::{Value, Visitor};
use kernscope_tensor::{Result, bail, error};
use trial::{LowerStep, PaddingTrials};
use visitor::TrueLengths;

use super::signature::{DecoderSignature, InputRole};
use super::step::{StepInputs, values};

/// The new tokens of a probe that stands for a chunk of a prompt.
const PROBED_CHUNK: usize = 3;

/// Where the tokens of each sequence lie in a cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenLayout {
    /// From the first row on. `GroupQueryAttention` writes new ones after each sequence's own end.
    FromStart,
    /// Up to the end of the longest sequence, which starts at the first row. The model's concatenation becomes a write
    /// at that end.
    SameEnd,
    /// Up to the last row. The model copies the cache as it appends, and as many rows drop off the front.
    Sliding,
}

/// How one file runs on a padded cache.
pub(super) struct Padding {
    pub(super) layout: TokenLayout,
    /// The most tokens that the model's tables of positions serve.
    pub(super) table_length: Option<usize>,
    /// What a step of several tokens is like, if the model can take one.
    pub(super) chunks: Option<ChunkTraits>,
    /// Whether the model picks a branch by its total length, as some pick a table of rotations. A prompt then cannot
    /// be divided or filled up, and no sequence may share a batch with a longer one.
    pub(super) branches_on_length: bool,
    /// The model's graph, changed to update the caches of its attention operators in place.
    onnx: kernscope_onnx::Model,
    /// What grows in a step of one token, and in a step of several. A sliding cache needs neither.
    single_growth: Option<Growth>,
    chunk_growth: Option<Growth>,
    batching: OnceLock<Batching>,
}

/// Which sequences can share a cache, and each get what it would get alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Batching {
    None,
    SameLength,
    AnyLengths,
}

#[derive(Clone, Copy)]
pub(super) struct ChunkTraits {
    /// Whether each token gets logits, and not only the last.
    pub(super) has_all_logits: bool,
    /// Whether a chunk may be filled up with tokens that are not the prompt's.
    pub(super) takes_filler: bool,
    /// Whether a mask or the scores have an element for each query and key.
    pub(super) has_square_tensors: bool,
}

impl Padding {
    pub(super) fn of(signature: &DecoderSignature) -> Result<Self> {
        for tensor in &signature.past {
            signature.present(tensor)?;
        }
        let mut padding = Self {
            layout: TokenLayout::Sliding,
            table_length: None,
            chunks: None,
            branches_on_length: false,
            onnx: signature.model.0.onnx.with_caches_updated_in_place(),
            single_growth: None,
            chunk_growth: None,
            batching: OnceLock::new(),
        };
        let is_grouped = count_nodes(signature, "com.microsoft::GroupQueryAttention") > 0;
        let has_branch =
            count_nodes(signature, "If") > usize::from(signature.has(InputRole::UsesCache));
        // A branch might test the padded length, where nothing gives it the true one.
        let may_slide = signature.has(InputRole::Mask) && !is_grouped && !has_branch;
        if is_grouped && !signature.has(InputRole::Mask) {
            bail!(Unsupported, "it has no input 'attention_mask'");
        }
        let Some(single) = PaddingTrials::new(signature, 1)? else {
            // Its shapes depend on its data, as with experts that are spelled out. It can only be taken at its word.
            if !may_slide || !signature.has(InputRole::Positions) {
                bail!(
                    Unsupported,
                    "its shapes depend on its tokens, so nothing shows that it would not count padding as tokens"
                );
            }
            padding.chunks = Some(ChunkTraits {
                has_all_logits: !signature.declares_one_row_of_logits(),
                takes_filler: !signature.has_states(),
                has_square_tensors: true,
            });
            return Ok(padding);
        };
        // A file that was traced on one token may fail on more, or let them see later ones.
        let chunk = PaddingTrials::new(signature, PROBED_CHUNK).ok().flatten();
        let chunk = chunk.filter(|chunk| {
            let carries_states = !signature.has_states() || chunk.takes_same_path_as(&single);
            chunk.is_causal() && carries_states && signature.cross_past.is_empty()
        });
        padding.chunks = chunk.as_ref().map(PaddingTrials::traits);
        padding.table_length = single.table_length();

        let Err(in_place_fault) = padding.try_in_place(is_grouped, &single, chunk.as_ref()) else {
            if has_branch
                && single.reads_lengths(&|visitor, step| padding.lower(signature, visitor, step))
            {
                padding.branches_on_length = true;
                // Another branch may have longer tables.
                padding.table_length = None;
            }
            return Ok(padding);
        };
        if !may_slide {
            return Err(in_place_fault);
        }
        padding.layout = TokenLayout::Sliding;
        padding.single_growth = None;
        padding.chunk_growth = None;
        for trials in [Some(&single), chunk.as_ref()].into_iter().flatten() {
            trials
                .check_sliding(&|visitor, step| padding.lower(signature, visitor, step))
                .map_err(|fault| {
                    error!(Unsupported, "its cache can be padded neither after the tokens ({in_place_fault}) nor before them ({fault})")
                })?;
        }
        Ok(padding)
    }

    fn try_in_place(
        &mut self,
        is_grouped: bool,
        single: &PaddingTrials<'_>,
        chunk: Option<&PaddingTrials<'_>>,
    ) -> Result<()> {
        self.layout = if is_grouped {
            TokenLayout::FromStart
        } else {
            TokenLayout::SameEnd
        };
        self.single_growth = Some(single.growth()?);
        self.chunk_growth = chunk.map(PaddingTrials::growth).transpose()?;
        for trials in [Some(single), chunk].into_iter().flatten() {
            trials.check_in_place(&|visitor, step| self.lower(trials.signature, visitor, step))?;
        }
        Ok(())
    }

    pub(super) fn batching(&self, signature: &DecoderSignature) -> Batching {
        *self.batching.get_or_init(|| {
            let Ok(Some(trials)) = PaddingTrials::of_pair(signature) else {
                return Batching::None;
            };
            let lower: LowerStep<'_> = &|visitor, step| self.lower(signature, visitor, step);
            let with_any_lengths = match self.layout {
                TokenLayout::FromStart => trials.check_beside_longer(lower),
                TokenLayout::SameEnd => trials.check_after_padding(lower),
                TokenLayout::Sliding => trials.check_sliding(lower),
            };
            if with_any_lengths.is_ok() && !self.branches_on_length {
                Batching::AnyLengths
            } else if self.layout != TokenLayout::Sliding && trials.check_in_place(lower).is_ok() {
                Batching::SameLength
            } else {
                Batching::None
            }
        })
    }

    /// Lowers one step on a padded cache, and gives the model's outputs.
    pub(super) fn lower(
        &self,
        signature: &DecoderSignature,
        visitor: &dyn Visitor,
        step: &StepInputs,
    ) -> Result<Vec<Value>> {
        let custom_ops = signature.model.0.device.custom_ops();
        let mut inputs = step.model_inputs(signature)?;
        let growth = match step.new_tokens() {
            1 => &self.single_growth,
            _ => &self.chunk_growth,
        };
        let Some(growth) = growth else {
            for (input, role) in inputs.iter_mut().zip(&signature.roles) {
                if let &InputRole::Past(index) = role
                    && let Some(axis) = signature.past[index].token_axis
                {
                    *input = step.past[index].slice(axis as isize, step.new_tokens()..)?;
                }
            }
            return self.onnx.lower(visitor, &values(inputs), &custom_ops);
        };
        let true_lengths = TrueLengths::new(visitor, growth, step, &signature.roles, &inputs)?;
        self.onnx.lower(&true_lengths, &values(inputs), &custom_ops)
    }
}

/// Checks that padding may follow the tokens of a model without a cache. Returns the most tokens that its tables of
/// positions serve.
pub(super) fn examine_without_cache(signature: &DecoderSignature) -> Result<Option<usize>> {
    let Some(trials) = PaddingTrials::without_cache(signature)? else {
        return Ok(None);
    };
    if !trials.is_causal() {
        bail!(
            Unsupported,
            "its tokens see later ones, as in an encoder or a masked language model"
        );
    }
    Ok(trials.table_length())
}

fn count_nodes(signature: &DecoderSignature, operator: &str) -> usize {
    let nodes = signature.model.nodes();
    nodes
        .iter()
        .filter(|node| node.operator == operator)
        .count()
}
