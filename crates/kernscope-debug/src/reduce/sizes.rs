//! Halves the axes of an excerpt's tensors for as long as the finding stays.

use std::collections::BTreeSet;

use kernscope_tensor::{HostTensor, Layout, Result};

use super::Excerpt;
use crate::minimise::MAX_TRIALS;

/// Axes to halve together, each as a tensor's position among the inputs and weights, and an axis of it.
type Cut = Vec<(usize, usize)>;

pub(super) fn shrink(
    mut excerpt: Excerpt,
    mut holds: impl FnMut(&Excerpt) -> Result<bool>,
) -> Result<Excerpt> {
    // A cut that has failed is not tried again until one of its axes has another size.
    let mut failed = BTreeSet::new();
    let mut trials = 0;
    while trials < MAX_TRIALS
        && let Some(next) = cuts(&excerpt).into_iter().find(|cut| !failed.contains(cut))
    {
        trials += 1;
        let halves = [
            halve(&excerpt, &next.1, false)?,
            halve(&excerpt, &next.1, true)?,
        ];
        match halves {
            [first, _] if holds(&first)? => excerpt = first,
            [_, second] if holds(&second)? => excerpt = second,
            _ => drop(failed.insert(next)),
        }
    }
    Ok(excerpt)
}

/// The cuts to try, longest axes first. Axes of one size mostly have to stay equal, so they come together
/// before they come alone. A weight is never cut alone, since attributes may restate its shape.
fn cuts(excerpt: &Excerpt) -> Vec<(usize, Cut)> {
    let tensors = excerpt.inputs.iter().chain(&excerpt.weights).enumerate();
    let axes = tensors.flat_map(|(tensor, (_, x))| {
        x.shape()
            .iter()
            .enumerate()
            .map(move |(axis, &size)| (size, (tensor, axis)))
    });
    let axes: Vec<_> = axes.filter(|&(size, _)| size > 1).collect();
    let is_of_input = |&(tensor, _): &(usize, usize)| tensor < excerpt.inputs.len();
    let sizes: BTreeSet<_> = axes
        .iter()
        .filter(|(_, axis)| is_of_input(axis))
        .map(|&(size, _)| size)
        .collect();
    let of_size = |size: usize| {
        let all: Cut = axes
            .iter()
            .filter(|axis| axis.0 == size)
            .map(|axis| axis.1)
            .collect();
        let of_inputs: Cut = all.iter().copied().filter(is_of_input).collect();
        let single = of_inputs.clone().into_iter().map(|axis| vec![axis]);
        [all, of_inputs]
            .into_iter()
            .chain(single)
            .map(move |cut| (size, cut))
    };
    sizes.into_iter().rev().flat_map(of_size).collect()
}

fn halve(excerpt: &Excerpt, cut: &Cut, keeps_end: bool) -> Result<Excerpt> {
    let mut smaller = excerpt.clone();
    let mut tensors: Vec<&mut HostTensor> = smaller
        .inputs
        .iter_mut()
        .chain(&mut smaller.weights)
        .map(|named| &mut named.1)
        .collect();
    for &(tensor, axis) in cut {
        let size = tensors[tensor].shape()[axis];
        let start = if keeps_end { size / 2 } else { 0 };
        let half =
            Layout::contiguous(tensors[tensor].shape()).slice(axis, start, size.div_ceil(2), 1)?;
        *tensors[tensor] = tensors[tensor].view(&half)?;
    }
    Ok(smaller)
}
