//! Finds the kernels of two reports that do the same work.

use std::collections::{BTreeMap, HashMap};

use super::evidence::KernelEvidence;
use crate::Report;

/// Kernels that do the same work, by their indices in the earlier and in the later report.
#[derive(Default)]
pub(super) struct MatchedKernels {
    pub(super) before: Vec<usize>,
    pub(super) after: Vec<usize>,
}

/// Matches kernels in rounds, from the surest evidence to the weakest. Each round sees only what is left.
///
/// Kernels with the same source nodes come first. Then come the smallest sets that hold the same nodes, or that lie
/// between the same tensors. Two exports may share no names at all, and then only the kernels' shapes and layers tell.
pub(super) fn match_kernels(before: &Report, after: &Report) -> Vec<MatchedKernels> {
    let [earlier, later] = KernelEvidence::of_both(before, after);
    let mut matcher = KernelMatcher {
        earlier,
        later,
        matches: Vec::new(),
        unmatched: MatchedKernels {
            before: (0..before.kernels.len()).collect(),
            after: (0..after.kernels.len()).collect(),
        },
    };
    let any_counts = |_: &MatchedKernels| true;
    let equal_counts = |set: &MatchedKernels| set.before.len() == set.after.len();

    matcher.match_by(|evidence, index| Some(evidence.key(index)), any_counts);
    matcher.match_by_shared_origin();
    matcher.match_by(
        |evidence, index| Some((evidence.work(index)?, evidence.layer(index)?)),
        equal_counts,
    );
    matcher.match_by(KernelEvidence::work, equal_counts);
    matcher.match_by(KernelEvidence::layer, any_counts);
    matcher.match_by(KernelEvidence::block, any_counts);
    matcher.finish()
}

struct KernelMatcher<'a> {
    earlier: KernelEvidence<'a>,
    later: KernelEvidence<'a>,
    matches: Vec<MatchedKernels>,
    unmatched: MatchedKernels,
}

impl<'a> KernelMatcher<'a> {
    /// Matches the kernels that have equal keys, where their set passes a test.
    fn match_by<Key: Ord>(
        &mut self,
        key: impl Fn(&KernelEvidence<'a>, usize) -> Option<Key>,
        is_match: impl Fn(&MatchedKernels) -> bool,
    ) {
        let unmatched = std::mem::take(&mut self.unmatched);
        let mut by_key: BTreeMap<Option<Key>, MatchedKernels> = BTreeMap::new();
        for index in unmatched.before {
            let set = by_key.entry(key(&self.earlier, index)).or_default();
            set.before.push(index);
        }
        for index in unmatched.after {
            let set = by_key.entry(key(&self.later, index)).or_default();
            set.after.push(index);
        }
        for (key, set) in by_key {
            if key.is_some() && is_match(&set) {
                self.accept(set);
            } else {
                self.put_back(set);
            }
        }
    }

    /// Joins the kernels that have a node, a region or a scope in common, by union-find.
    fn match_by_shared_origin(&mut self) {
        let MatchedKernels { before, after } = std::mem::take(&mut self.unmatched);
        let earlier_origins = before.iter().map(|&index| self.earlier.origins(index));
        let later_origins = after.iter().map(|&index| self.later.origins(index));

        // The entries are the earlier kernels, and then the later ones.
        let mut parents: Vec<usize> = (0..before.len() + after.len()).collect();
        let mut first_entry_with = HashMap::new();
        for (entry, origins) in earlier_origins.chain(later_origins).enumerate() {
            for origin in origins {
                let first_entry = *first_entry_with.entry(origin).or_insert(entry);
                let other_root = find_root(&mut parents, first_entry);
                let own_root = find_root(&mut parents, entry);
                parents[own_root] = other_root;
            }
        }

        let mut by_root: BTreeMap<usize, MatchedKernels> = BTreeMap::new();
        for (entry, &index) in before.iter().enumerate() {
            let root = find_root(&mut parents, entry);
            by_root.entry(root).or_default().before.push(index);
        }
        for (position, &index) in after.iter().enumerate() {
            let root = find_root(&mut parents, before.len() + position);
            by_root.entry(root).or_default().after.push(index);
        }
        for set in by_root.into_values() {
            self.accept(set);
        }
    }

    /// Takes a set as a match, unless all its kernels are of one report.
    fn accept(&mut self, mut set: MatchedKernels) {
        if set.before.is_empty() || set.after.is_empty() {
            self.put_back(set);
            return;
        }
        set.before.sort_unstable();
        set.after.sort_unstable();
        let earlier_names = set.before.iter().map(|&at| &self.earlier.kernel(at).name);
        let later_names = set.after.iter().map(|&at| &self.later.kernel(at).name);
        if !earlier_names.eq(later_names) {
            self.matches.push(set);
            return;
        }
        // The same kernels in the same order match one to one.
        for (earlier, later) in set.before.into_iter().zip(set.after) {
            self.matches.push(MatchedKernels {
                before: vec![earlier],
                after: vec![later],
            });
        }
    }

    fn put_back(&mut self, set: MatchedKernels) {
        self.unmatched.before.extend(set.before);
        self.unmatched.after.extend(set.after);
    }

    /// The matches, and then a set of its own for each kernel that has none.
    fn finish(mut self) -> Vec<MatchedKernels> {
        for index in self.unmatched.before {
            self.matches.push(MatchedKernels {
                before: vec![index],
                after: Vec::new(),
            });
        }
        for index in self.unmatched.after {
            self.matches.push(MatchedKernels {
                before: Vec::new(),
                after: vec![index],
            });
        }
        self.matches
    }
}

fn find_root(parents: &mut [usize], mut entry: usize) -> usize {
    while parents[entry] != entry {
        parents[entry] = parents[parents[entry]];
        entry = parents[entry];
    }
    entry
}
