//! Halves the axes of an excerpt's tensors for as long as the finding stays.

use std::collections::{BTreeMap, BTreeSet};

use kernscope_tensor::{Layout, Result};

use super::excerpt::Excerpt;
use crate::minimise::MAX_TRIALS;

/// One axis of one of an excerpt's tensors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TensorAxis {
    /// The tensor's position among the inputs and then the weights.
    tensor: usize,
    axis: usize,
}

/// Axes of one size, to be halved together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Halving {
    size: usize,
    axes: Vec<TensorAxis>,
}

pub(super) fn shrink(
    mut excerpt: Excerpt,
    mut holds: impl FnMut(&Excerpt) -> Result<bool>,
) -> Result<Excerpt> {
    // A halving that has failed is not tried again until its axes have another size.
    let mut failed = BTreeSet::new();
    for _ in 0..MAX_TRIALS {
        let mut candidates = halvings(&excerpt).into_iter();
        let Some(halving) = candidates.find(|halving| !failed.contains(halving)) else {
            break;
        };
        let first_half = halve(&excerpt, &halving, 0)?;
        if holds(&first_half)? {
            excerpt = first_half;
            continue;
        }
        let second_half = halve(&excerpt, &halving, halving.size / 2)?;
        if holds(&second_half)? {
            excerpt = second_half;
        } else {
            failed.insert(halving);
        }
    }
    Ok(excerpt)
}

/// The halvings to try, longest axes first. Axes of one size mostly have to stay equal, so they come together
/// before they come alone. A weight is never halved alone, since attributes may restate its shape.
fn halvings(excerpt: &Excerpt) -> Vec<Halving> {
    let mut by_size = BTreeMap::<usize, Vec<TensorAxis>>::new();
    for (tensor, (_, value)) in excerpt.inputs.iter().chain(&excerpt.weights).enumerate() {
        for (axis, &size) in value.shape().iter().enumerate() {
            by_size
                .entry(size)
                .or_default()
                .push(TensorAxis { tensor, axis });
        }
    }

    let mut halvings = Vec::new();
    for (size, all) in by_size.into_iter().rev() {
        let mut of_inputs = all.clone();
        of_inputs.retain(|axis| axis.tensor < excerpt.inputs.len());
        if size < 2 || of_inputs.is_empty() {
            continue;
        }
        let mut choices = vec![all, of_inputs.clone()];
        choices.extend(of_inputs.into_iter().map(|axis| vec![axis]));
        halvings.extend(choices.into_iter().map(|axes| Halving { size, axes }));
    }
    halvings
}

/// The excerpt with the half of each axis that begins at `start`.
fn halve(excerpt: &Excerpt, halving: &Halving, start: usize) -> Result<Excerpt> {
    let mut smaller = excerpt.clone();
    let named = smaller.inputs.iter_mut().chain(&mut smaller.weights);
    let mut values: Vec<_> = named.map(|(_, value)| value).collect();
    for &TensorAxis { tensor, axis } in &halving.axes {
        let whole = Layout::contiguous(values[tensor].shape());
        let half = whole.slice(axis, start, halving.size.div_ceil(2), 1)?;
        *values[tensor] = values[tensor].view(&half)?;
    }
    Ok(smaller)
}
