//! What a kernel can be recognised by in another report.

use std::collections::{HashMap, HashSet};

use super::landmarks;
use crate::{Kernel, Report};

/// A node's name and its module. An exporter numbers its nodes, so after an edit the name alone may be another's.
pub(super) type NodeKey<'a> = (&'a str, &'a str);

/// What a kernel is known by, if it is the same in both reports.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KernelKey<'a> {
    /// Its source nodes, sorted.
    Nodes(Vec<NodeKey<'a>>),
    /// A kernel without source nodes has only its scope and its name.
    Named { scope: String, name: &'a str },
}

/// What ties together kernels that were fused differently.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum SharedOrigin<'a> {
    Node(NodeKey<'a>),
    /// The nodes that lead to this tensor, which both models have.
    Region(&'a str),
    Scope(String),
}

/// One of the two reports, with what matching looks up in it.
pub(super) struct KernelEvidence<'a> {
    report: &'a Report,
    /// Empty unless both reports know their nodes' modules.
    modules: HashMap<&'a str, &'a str>,
    regions: HashMap<&'a str, &'a str>,
    /// How many kernels each node is in.
    kernel_counts: HashMap<&'a str, usize>,
    /// The nodes whose work is repeated in many kernels, as that of a mask is.
    duplicated: HashSet<&'a str>,
    /// How many outer layers hold all the others, as a wrapper around the model does.
    wrappers: usize,
}

impl<'a> KernelEvidence<'a> {
    pub(super) fn of_both(before: &'a Report, after: &'a Report) -> [Self; 2] {
        let shared = landmarks::shared_tensors(before, after);
        let has_modules = |report: &Report| {
            let mut nodes = report.source_nodes.iter();
            nodes.any(|node| !node.module.is_empty())
        };
        let both_have_modules = has_modules(before) && has_modules(after);
        [before, after].map(|report| {
            let mut modules = HashMap::new();
            if both_have_modules {
                let nodes = report.source_nodes.iter();
                modules.extend(nodes.map(|node| (&*node.name, &*node.module)));
            }
            let kernel_counts = kernel_counts(report);
            Self {
                report,
                modules,
                regions: landmarks::regions(report, &shared),
                duplicated: duplicated_nodes(report, &kernel_counts),
                kernel_counts,
                wrappers: wrapper_count(report),
            }
        })
    }

    pub(super) fn kernel(&self, index: usize) -> &'a Kernel {
        &self.report.kernels[index].kernel
    }

    pub(super) fn key(&self, index: usize) -> KernelKey<'a> {
        let kernel = self.kernel(index);
        if kernel.nodes.is_empty() {
            return KernelKey::Named {
                scope: self.scope(index),
                name: &kernel.name,
            };
        }
        let mut nodes: Vec<_> = kernel
            .nodes
            .iter()
            .map(|node| self.node_key(node))
            .collect();
        nodes.sort_unstable();
        nodes.dedup();
        KernelKey::Nodes(nodes)
    }

    pub(super) fn origins(&self, index: usize) -> Vec<SharedOrigin<'a>> {
        let nodes = &self.kernel(index).nodes;
        if nodes.is_empty() {
            return vec![SharedOrigin::Scope(self.scope(index))];
        }
        // Work that many nodes have in common is done once, and would join them all. It goes with the first.
        let is_common_work = nodes
            .iter()
            .all(|node| self.kernel_counts[node.as_str()] > 1);
        let max_nodes = if is_common_work { 1 } else { nodes.len() };
        let own_nodes = nodes
            .iter()
            .filter(|node| !self.duplicated.contains(node.as_str()));

        let mut origins = Vec::new();
        for node in own_nodes.take(max_nodes) {
            origins.push(SharedOrigin::Node(self.node_key(node)));
            if let Some(landmark) = self.regions.get(node.as_str()) {
                origins.push(SharedOrigin::Region(landmark));
            }
        }
        origins
    }

    /// Its name and the shapes of its inputs, if it has any.
    pub(super) fn work(&self, index: usize) -> Option<(&'a str, Vec<&'a [usize]>)> {
        let kernel = self.kernel(index);
        if kernel.inputs.is_empty() {
            return None;
        }
        let shapes = kernel.inputs.iter().map(|input| &input.shape[..]);
        Some((&kernel.name, shapes.collect()))
    }

    /// The path of its layer inside any wrappers, if it has one.
    pub(super) fn layer(&self, index: usize) -> Option<Vec<&'a str>> {
        let path = self.report.layer_path(self.report.kernels[index].layer);
        let inner = path
            .get(self.wrappers..)
            .filter(|inner| !inner.is_empty())?;
        Some(inner.to_vec())
    }

    /// The outermost numbered layer that holds it, such as `encoder/layer.3`.
    pub(super) fn block(&self, index: usize) -> Option<Vec<&'a str>> {
        let mut path = self.layer(index)?;
        let block = path.iter().position(|name| is_numbered(name))?;
        path.truncate(block + 1);
        Some(path)
    }

    fn scope(&self, index: usize) -> String {
        self.report.layer_name(self.report.kernels[index].layer)
    }

    fn node_key(&self, name: &'a str) -> NodeKey<'a> {
        (name, self.modules.get(name).copied().unwrap_or_default())
    }
}

fn is_numbered(layer: &str) -> bool {
    layer.ends_with(|last: char| last.is_ascii_digit())
}

fn kernel_counts(report: &Report) -> HashMap<&str, usize> {
    let mut kernel_counts: HashMap<&str, usize> = HashMap::new();
    for saved in &report.kernels {
        for node in &saved.kernel.nodes {
            *kernel_counts.entry(node).or_default() += 1;
        }
    }
    kernel_counts
}

/// The nodes that are in more than two kernels, and that each of those only takes in beside a node of its own.
fn duplicated_nodes<'a>(
    report: &'a Report,
    kernel_counts: &HashMap<&'a str, usize>,
) -> HashSet<&'a str> {
    let repeated = kernel_counts.iter().filter(|(_, count)| **count > 2);
    let mut duplicated: HashSet<&str> = repeated.map(|(node, _)| *node).collect();
    for saved in &report.kernels {
        let nodes = saved.kernel.nodes.iter().map(String::as_str);
        let least_count = nodes.clone().map(|node| kernel_counts[node]).min();
        for node in nodes.filter(|node| Some(kernel_counts[node]) == least_count) {
            duplicated.remove(node);
        }
    }
    duplicated
}

/// Layers are listed depth first, so those that hold all the others come first, each inside the one before it.
fn wrapper_count(report: &Report) -> usize {
    let in_layers = report.kernels.iter().filter(|saved| saved.layer.is_some());
    let kernel_count = in_layers.count();
    let outermost = report.layers.iter();
    outermost
        .take_while(|layer| layer.kernels == kernel_count && !is_numbered(&layer.name))
        .count()
}
