//! Finds the kernels of two reports that do the same work.

use std::collections::{BTreeMap, HashMap};

use crate::{Report, SavedKernel};

/// Kernels that do the same work, by their indices in the earlier and in the later report.
#[derive(Default)]
pub(super) struct MatchedKernels {
    pub(super) before: Vec<usize>,
    pub(super) after: Vec<usize>,
}

/// What a kernel is known by in both reports.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KernelKey<'a> {
    /// Its source nodes, sorted.
    Nodes(Vec<&'a str>),
    /// A kernel without source nodes has only its scope and its name.
    Named { scope: String, name: &'a str },
}

/// What ties together kernels that have no exact match.
#[derive(PartialEq, Eq, Hash)]
enum SharedOrigin<'a> {
    Node(&'a str),
    Scope(&'a str),
}

/// Kernels with the same source nodes match. What is left was fused differently, and matches in the smallest
/// sets that share no node with another, or else that share a scope.
///
/// The exact matches come first because a node that many kernels take in, such as a mask, would join them all.
pub(super) fn match_kernels(before: &Report, after: &Report) -> Vec<MatchedKernels> {
    let mut by_key: BTreeMap<KernelKey<'_>, MatchedKernels> = BTreeMap::new();
    for (index, saved) in before.kernels.iter().enumerate() {
        let matched = by_key.entry(key_of(before, saved)).or_default();
        matched.before.push(index);
    }
    for (index, saved) in after.kernels.iter().enumerate() {
        let matched = by_key.entry(key_of(after, saved)).or_default();
        matched.after.push(index);
    }
    let (exact, one_sided): (Vec<_>, Vec<_>) = by_key
        .into_iter()
        .partition(|(_, matched)| !matched.before.is_empty() && !matched.after.is_empty());

    let mut matches = merge_by_shared_origin(one_sided);
    for (_, matched) in exact {
        if names(before, &matched.before) != names(after, &matched.after) {
            matches.push(matched);
            continue;
        }
        // The same kernels in the same order match one to one.
        for (&earlier, &later) in matched.before.iter().zip(&matched.after) {
            matches.push(MatchedKernels {
                before: vec![earlier],
                after: vec![later],
            });
        }
    }
    matches
}

fn key_of<'a>(report: &Report, saved: &'a SavedKernel) -> KernelKey<'a> {
    if saved.kernel.nodes.is_empty() {
        return KernelKey::Named {
            scope: report.layer_name(saved.layer),
            name: &saved.kernel.name,
        };
    }
    let mut nodes: Vec<_> = saved.kernel.nodes.iter().map(String::as_str).collect();
    nodes.sort_unstable();
    nodes.dedup();
    KernelKey::Nodes(nodes)
}

fn names<'a>(report: &'a Report, kernels: &[usize]) -> Vec<&'a str> {
    let name = |&index: &usize| report.kernels[index].kernel.name.as_str();
    kernels.iter().map(name).collect()
}

/// Merges the entries that have a node or a scope in common, by union-find.
fn merge_by_shared_origin(entries: Vec<(KernelKey<'_>, MatchedKernels)>) -> Vec<MatchedKernels> {
    let mut parents: Vec<usize> = (0..entries.len()).collect();
    let mut first_entry_with = HashMap::new();
    for (entry, (key, _)) in entries.iter().enumerate() {
        let origins = match key {
            KernelKey::Nodes(nodes) => nodes.iter().map(|node| SharedOrigin::Node(node)).collect(),
            KernelKey::Named { scope, .. } => vec![SharedOrigin::Scope(scope)],
        };
        for origin in origins {
            let first_entry = *first_entry_with.entry(origin).or_insert(entry);
            let other_root = find_root(&mut parents, first_entry);
            let own_root = find_root(&mut parents, entry);
            parents[own_root] = other_root;
        }
    }

    let mut by_root: BTreeMap<usize, MatchedKernels> = BTreeMap::new();
    for (entry, (_, matched)) in entries.into_iter().enumerate() {
        let merged = by_root.entry(find_root(&mut parents, entry)).or_default();
        merged.before.extend(matched.before);
        merged.after.extend(matched.after);
    }
    for merged in by_root.values_mut() {
        merged.before.sort_unstable();
        merged.after.sort_unstable();
    }
    by_root.into_values().collect()
}

fn find_root(parents: &mut [usize], mut entry: usize) -> usize {
    while parents[entry] != entry {
        parents[entry] = parents[parents[entry]];
        entry = parents[entry];
    }
    entry
}
