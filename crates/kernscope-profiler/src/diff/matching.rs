//! Finds the kernels of two reports that do the same work.

use std::collections::{BTreeMap, HashMap};

use crate::Report;

/// Places among the kernels of the earlier and of the later report.
pub(super) type Match = [Vec<usize>; 2];

/// What a kernel is known by in both reports.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Nodes(Vec<&'a str>),
    /// A kernel without source nodes has only its scope and its name.
    Named(String, &'a str),
}

/// Kernels with the same source nodes match. What is left was fused differently, and matches in the smallest
/// sets that share no node with another, or else that share a scope.
///
/// The exact matches come first because a node that many kernels take in, such as a mask, would join them all.
pub(super) fn matches(reports: [&Report; 2]) -> Vec<Match> {
    let mut known: BTreeMap<Identity<'_>, Match> = BTreeMap::new();
    for (side, report) in reports.into_iter().enumerate() {
        for (index, saved) in report.kernels.iter().enumerate() {
            let mut nodes: Vec<_> = saved.kernel.nodes.iter().map(String::as_str).collect();
            nodes.sort_unstable();
            nodes.dedup();
            let identity = match nodes.is_empty() {
                true => Identity::Named(report.layer_name(saved.layer), &saved.kernel.name),
                false => Identity::Nodes(nodes),
            };
            known.entry(identity).or_default()[side].push(index);
        }
    }
    let (exact, rest): (Vec<_>, Vec<_>) = known
        .into_iter()
        .partition(|(_, sides)| sides.iter().all(|side| !side.is_empty()));

    let mut found = connect(rest);
    for (_, sides) in exact {
        let names = |side: usize| {
            sides[side]
                .iter()
                .map(move |&index| &reports[side].kernels[index].kernel.name)
        };
        if names(0).eq(names(1)) {
            found.extend(
                sides[0]
                    .iter()
                    .zip(&sides[1])
                    .map(|(&before, &after)| [vec![before], vec![after]]),
            );
        } else {
            found.push(sides);
        }
    }
    found
}

/// Merges the entries that have a node or a scope in common.
fn connect(entries: Vec<(Identity<'_>, Match)>) -> Vec<Match> {
    let mut leaders: Vec<usize> = (0..entries.len()).collect();
    let mut first_with = HashMap::new();
    for (entry, (identity, _)) in entries.iter().enumerate() {
        let links = match identity {
            Identity::Nodes(nodes) => nodes.iter().map(|node| (true, *node)).collect(),
            Identity::Named(scope, _) => vec![(false, scope.as_str())],
        };
        for link in links {
            let other = leader(&mut leaders, *first_with.entry(link).or_insert(entry));
            let own = leader(&mut leaders, entry);
            leaders[own] = other;
        }
    }
    let mut sets: BTreeMap<usize, Match> = BTreeMap::new();
    for (entry, (_, sides)) in entries.into_iter().enumerate() {
        let set = sets.entry(leader(&mut leaders, entry)).or_default();
        set.iter_mut()
            .zip(sides)
            .for_each(|(all, more)| all.extend(more));
    }
    sets.values_mut()
        .flatten()
        .for_each(|side| side.sort_unstable());
    sets.into_values().collect()
}

fn leader(leaders: &mut [usize], mut entry: usize) -> usize {
    while leaders[entry] != entry {
        leaders[entry] = leaders[leaders[entry]];
        entry = leaders[entry];
    }
    entry
}
