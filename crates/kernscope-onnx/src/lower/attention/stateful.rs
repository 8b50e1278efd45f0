//! What the layers that carry a state from call to call have in common.

use std::ops::{Range, RangeInclusive};

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::checks::{optional_count, shaped};
use crate::lower::node::sizes;
use crate::lower::positions::filled;

const MAX_SLOTS: usize = 8;

/// The attribute `state_window`. With it, a state has a first axis for the states after each of the last few tokens,
/// so that a speculative decoder can go back to one of them.
#[derive(Clone, Copy)]
pub(super) struct StateWindow {
    slots: Option<usize>,
}

impl StateWindow {
    pub(super) const NONE: Self = Self { slots: None };

    pub(super) fn of(node: &OnnxNode) -> Result<Self> {
        let slots = optional_count(node, "state_window")?;
        ensure!(
            slots.is_none_or(|slots| slots <= MAX_SLOTS),
            "'state_window' must be at most {MAX_SLOTS}"
        );
        Ok(Self { slots })
    }

    /// The state after the last token of the call before, which must have this shape.
    pub(super) fn last(self, past: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let Some(slots) = self.slots else {
            return shaped("past_state", past, shape).cloned();
        };
        shaped("past_state", past, &[&[slots], shape].concat())?
            .slice(0, slots - 1..)?
            .squeeze(0)
    }

    /// The numbers of tokens after which a state is kept.
    pub(super) fn ends(self, tokens: usize) -> RangeInclusive<usize> {
        match self.slots {
            Some(slots) => tokens.saturating_sub(slots) + 1..=tokens,
            None => tokens..=tokens,
        }
    }

    /// The present state, from those at the [ends](Self::ends). Slots from before the first token are zeros.
    pub(super) fn stack(self, states: &[Tensor], last: &Tensor) -> Result<Tensor> {
        let Some(slots) = self.slots else {
            return Ok(last.clone());
        };
        let empty_shape = [&[slots - states.len()], &last.shape()[..]].concat();
        let mut entries = vec![filled(last, 0, last.dtype(), empty_shape)?];
        for state in states {
            entries.push(state.unsqueeze(0)?);
        }
        Tensor::concat(&entries.iter().collect::<Vec<_>>(), 0)
    }
}

/// The tokens of each sequence in a packed batch, by the running sums of their lengths in input `index`.
pub(super) fn packed_sequences(
    node: &OnnxNode,
    index: usize,
    tokens: usize,
) -> Result<Vec<Range<usize>>> {
    let offsets = sizes("the offsets of the sequences", &node.input_ints(index)?)?;
    let covers_tokens = matches!(offsets[..], [0, .., last] if last == tokens);
    ensure!(
        covers_tokens && offsets.is_sorted(),
        "the offsets of the sequences are {offsets:?}, but must rise from 0 to {tokens}"
    );
    Ok(offsets.windows(2).map(|pair| pair[0]..pair[1]).collect())
}
