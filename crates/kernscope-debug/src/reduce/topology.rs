//! Which nodes of a graph are connected, and what a set of them needs from the rest.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::capture::Captured;
use super::excerpt::{Excerpt, Link};

/// A graph whose nodes are in order. They go by their positions in it.
pub(super) struct Topology {
    links: Vec<Link>,
    /// For each node, those that make its inputs or read its outputs.
    neighbours: Vec<Vec<usize>>,
    /// The tensors that any node reads.
    read_anywhere: HashSet<String>,
}

impl Topology {
    pub(super) fn new(links: Vec<Link>) -> Self {
        let mut writers = HashMap::<&String, usize>::new();
        let mut neighbours = vec![Vec::new(); links.len()];
        for (node, link) in links.iter().enumerate() {
            for &writer in link.reads().filter_map(|name| writers.get(name)) {
                neighbours[node].push(writer);
                neighbours[writer].push(node);
            }
            writers.extend(link.writes().map(|name| (name, node)));
        }
        let read_anywhere = links.iter().flat_map(Link::reads).cloned().collect();
        Self {
            links,
            neighbours,
            read_anywhere,
        }
    }

    /// The nodes that have one of these names, or make a tensor that has.
    pub(super) fn named(&self, names: &HashSet<String>) -> Vec<usize> {
        let is_named = |link: &Link| {
            names.contains(&link.name) || link.writes().any(|name| names.contains(name))
        };
        (0..self.links.len())
            .filter(|&node| is_named(&self.links[node]))
            .collect()
    }

    /// The nodes together with all that are at most `hops` away.
    pub(super) fn widen(&self, nodes: &[usize], hops: usize) -> Vec<usize> {
        let mut all = BTreeSet::from_iter(nodes.iter().copied());
        let mut frontier = nodes.to_vec();
        for _ in 0..hops.min(self.links.len()) {
            for node in std::mem::take(&mut frontier) {
                for &neighbour in &self.neighbours[node] {
                    if all.insert(neighbour) {
                        frontier.push(neighbour);
                    }
                }
            }
        }
        all.into_iter().collect()
    }

    /// The tensors that these nodes read.
    pub(super) fn reads(&self, nodes: &[usize]) -> HashSet<String> {
        nodes
            .iter()
            .flat_map(|&node| self.links[node].reads().cloned())
            .collect()
    }

    /// The excerpt of these nodes. It is `None` if they need a value that is not a single tensor.
    pub(super) fn excerpt(&self, nodes: &[usize], values: &Captured) -> Option<Excerpt> {
        let mut excerpt = Excerpt {
            nodes: nodes.iter().map(|&node| self.links[node].clone()).collect(),
            ..Excerpt::default()
        };
        let mut defined = HashSet::new();
        let read_inside = self.reads(nodes);
        for &node in nodes {
            let link = &self.links[node];
            for name in link.reads() {
                if !defined.insert(name) {
                    continue;
                }
                let captured = values.get(name)?;
                let named = (name.clone(), captured.value.clone());
                if captured.is_constant {
                    excerpt.weights.push(named);
                } else {
                    excerpt.inputs.push(named);
                }
            }
            for (index, name) in link.writes().enumerate() {
                defined.insert(name);
                // Exporters name optional outputs that nothing reads, and that need not be supported.
                let is_wanted = index == 0 || self.read_anywhere.contains(name);
                if is_wanted && !read_inside.contains(name) {
                    excerpt.outputs.push(name.clone());
                }
            }
        }
        Some(excerpt)
    }
}
