//! Which nodes of a main graph touch which, and what a set of them needs from the rest.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::capture::Captured;
use super::{Excerpt, Link};

pub(super) struct Outline {
    links: Vec<Link>,
    /// For each node, those that make its inputs or read its outputs.
    neighbours: Vec<Vec<usize>>,
    read: HashSet<String>,
}

impl Outline {
    pub(super) fn new(links: Vec<Link>) -> Self {
        let mut writers = HashMap::<&String, usize>::new();
        let mut neighbours = vec![Vec::new(); links.len()];
        for (node, link) in links.iter().enumerate() {
            for &writer in link.reads.iter().filter_map(|name| writers.get(name)) {
                neighbours[node].push(writer);
                neighbours[writer].push(node);
            }
            writers.extend(link.writes.iter().map(|name| (name, node)));
        }
        let read = links.iter().flat_map(|link| link.reads.clone()).collect();
        Self {
            links,
            neighbours,
            read,
        }
    }

    /// The nodes that have one of these names, or make a tensor that has.
    pub(super) fn named(&self, names: &HashSet<String>) -> Vec<usize> {
        let is_named = |link: &Link| {
            link.writes
                .iter()
                .chain([&link.name])
                .any(|name| names.contains(name))
        };
        (0..self.links.len())
            .filter(|&node| is_named(&self.links[node]))
            .collect()
    }

    /// The nodes together with all that are at most `hops` away.
    pub(super) fn widen(&self, nodes: &[usize], hops: usize) -> Vec<usize> {
        let mut all = BTreeSet::from_iter(nodes.iter().copied());
        let mut edge = nodes.to_vec();
        for _ in 0..hops.min(self.links.len()) {
            edge = edge
                .iter()
                .flat_map(|&node| &self.neighbours[node])
                .copied()
                .filter(|&node| all.insert(node))
                .collect();
        }
        all.into_iter().collect()
    }

    pub(super) fn reads(&self, nodes: &[usize]) -> HashSet<String> {
        nodes
            .iter()
            .flat_map(|&node| self.links[node].reads.clone())
            .collect()
    }

    /// It is `None` if the nodes need a value that is not a single tensor.
    pub(super) fn excerpt(&self, nodes: &[usize], values: &Captured) -> Option<Excerpt> {
        let mut excerpt = Excerpt {
            nodes: nodes.to_vec(),
            ..Excerpt::default()
        };
        let mut defined = HashSet::new();
        let read_inside = self.reads(nodes);
        for Link { reads, writes, .. } in nodes.iter().map(|&node| &self.links[node]) {
            for name in reads.iter().filter(|&name| defined.insert(name)) {
                let (value, is_constant) = values.get(name)?;
                let list = if *is_constant {
                    &mut excerpt.weights
                } else {
                    &mut excerpt.inputs
                };
                list.push((name.clone(), value.clone()));
            }
            defined.extend(writes);
            // Exporters name optional outputs that nothing reads, and that need not be supported.
            let wanted = writes
                .iter()
                .enumerate()
                .filter(|&(index, name)| index == 0 || self.read.contains(name));
            excerpt.outputs.extend(
                wanted
                    .map(|(_, name)| name.clone())
                    .filter(|name| !read_inside.contains(name)),
            );
        }
        Some(excerpt)
    }
}
