//! Writes a set of nodes as few patterns.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use kernscope_runtime::Selection;
use kernscope_tensor::Result;

use super::groups::{CandidateNode, NodeGroups, harmless};

/// A pattern, and the candidates that it selects.
struct Cover {
    pattern: String,
    /// The positions of those that are to be kept.
    wanted: Vec<usize>,
    /// How many others it selects.
    extra: usize,
}

/// Few patterns for the nodes of the `kept` groups. They may select more, so they are tried.
pub(super) fn fewest_that_work(
    groups: &NodeGroups,
    kept: &[usize],
    works: impl Fn(&[String]) -> Result<bool>,
) -> Result<Vec<String>> {
    let patterns = fewest(groups, kept);
    let names = groups.names(kept);
    let only_names_them = BTreeSet::from_iter(&patterns) == BTreeSet::from_iter(&names);
    if only_names_them || works(&patterns)? {
        Ok(patterns)
    } else {
        Ok(names)
    }
}

/// Takes the pattern that selects most of the remaining nodes, until none selects two. The rest go by their names.
pub(super) fn fewest(groups: &NodeGroups, kept: &[usize]) -> Vec<String> {
    let positions = kept.iter().flat_map(|&group| &groups.groups[group]);
    let wanted: HashSet<_> = positions.copied().collect();
    let proposed: BTreeSet<_> = wanted
        .iter()
        .flat_map(|&position| proposals(&groups.candidates[position]))
        .collect();
    let covers: Vec<_> = proposed
        .into_iter()
        .filter_map(|pattern| cover(pattern, &groups.candidates, &wanted))
        .collect();

    let mut remaining = BTreeSet::from_iter(wanted);
    // Each pattern with the position of its first node, so that they can be put in the order of execution.
    let mut patterns = Vec::new();
    loop {
        let gain = |cover: &Cover| {
            let selected = cover.wanted.iter();
            selected.filter(|&at| remaining.contains(at)).count()
        };
        let rank = |cover: &&Cover| (Reverse(gain(cover)), cover.extra, cover.pattern.len());
        let Some(best) = covers.iter().min_by_key(rank).filter(|best| gain(best) > 1) else {
            break;
        };
        for position in &best.wanted {
            remaining.remove(position);
        }
        patterns.push((best.wanted[0], best.pattern.clone()));
    }
    for position in remaining {
        patterns.push((position, harmless(&groups.candidates[position].name)));
    }
    patterns.sort();
    patterns.into_iter().map(|(_, pattern)| pattern).collect()
}

/// Patterns that select a node and may select its like: its operator, its line, and the layers that it is in.
fn proposals(node: &CandidateNode) -> Vec<String> {
    let mut patterns = vec![node.operator.clone()];
    if let Some(line) = node.details.location.rsplit(['/', '\\']).next() {
        patterns.push(line.to_owned());
    }
    let has_module = !node.details.module.is_empty();
    let layers = node.folded_layers();
    for start in 0..layers.len() {
        let inner_layers = layers[start..].join(if has_module { "." } else { "/" });
        if !has_module {
            patterns.push(format!("{inner_layers}/{}", node.own_name()));
        }
        patterns.push(inner_layers);
    }
    patterns.retain(|pattern| !pattern.is_empty());
    patterns.iter().map(|pattern| harmless(pattern)).collect()
}

/// What a pattern selects, unless it takes along a costly node, or more others than wanted ones.
fn cover(pattern: String, candidates: &[CandidateNode], wanted: &HashSet<usize>) -> Option<Cover> {
    let selection = Selection::of(&pattern);
    let mut cover = Cover {
        pattern,
        wanted: Vec::new(),
        extra: 0,
    };
    for (position, node) in candidates.iter().enumerate() {
        if !selection.contains(&node.name, &node.operator, &node.details) {
            continue;
        }
        if wanted.contains(&position) {
            cover.wanted.push(position);
        } else if node.is_costly {
            return None;
        } else {
            cover.extra += 1;
        }
    }
    (cover.extra <= cover.wanted.len()).then_some(cover)
}

/// The patterns as they are typed in a shell.
pub(super) fn as_options(patterns: &[String]) -> String {
    let option = |pattern: &String| {
        let is_bare = pattern
            .chars()
            .all(|letter| letter.is_alphanumeric() || "/._-:".contains(letter));
        let separator = if pattern.starts_with('-') { '=' } else { ' ' };
        let quote = if is_bare { "" } else { "'" };
        format!("--keep-f32{separator}{quote}{pattern}{quote}")
    };
    patterns.iter().map(option).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn any_name_makes_an_option_that_a_shell_passes_on_and_that_selects_it() {
        let cases = [
            ("/a/b.0/Mul", " /a/b.0/Mul"),
            ("Pow#3", " 'Pow#3'"),
            ("-x", "=-x"),
            ("it's\n$(x)", " 'it?s?$(x)'"),
        ];
        for (name, expected) in cases {
            let patterns = [harmless(name)];
            assert_eq!(as_options(&patterns), format!("--keep-f32{expected}"));
            assert!(Selection::of(&patterns[0]).contains(name, "", &Default::default()));
        }
    }

    #[test]
    fn layers_share_their_patterns_and_no_other_matmul_is_taken_along() {
        let jobs = [
            "norm/Pow",
            "norm/Sqrt",
            "norm/Mul",
            "mlp/up/MatMul",
            "mlp/down/MatMul",
        ];
        let mut runs = Vec::new();
        for layer in 0..12 {
            for job in jobs {
                runs.push(CandidateNode {
                    name: format!("/block.{layer}/{job}"),
                    operator: job.rsplit('/').next().unwrap().to_owned(),
                    details: Arc::default(),
                    is_costly: job.ends_with("MatMul"),
                    own_error: 0.0,
                    may_overflow: false,
                });
            }
        }
        let groups = NodeGroups::new(runs);
        assert_eq!(groups.groups.len(), jobs.len());
        assert_eq!(fewest(&groups, &[0, 1, 4]), ["norm", "down"]);
        assert_eq!(fewest(&groups, &[0]), ["Pow"]);
    }
}
