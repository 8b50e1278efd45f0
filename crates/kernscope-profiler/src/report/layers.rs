//! The tree of layers that scopes and the modules or names of nodes describe.

use std::collections::{BTreeMap, HashMap};

use crate::{Kernel, Layer, Report, SavedKernel, TreeNode};

/// Deeper paths are cut short, since the work of building the tree grows with the square of their length.
pub(crate) const MAX_LAYER_DEPTH: usize = 32;

/// The layers that a node's name places it in, outermost first.
///
/// Exporters join the names of modules with `/`, or else with `.`, where a number belongs to the name before it.
///
/// ```
/// use kernscope_profiler::layer_path;
///
/// assert_eq!(layer_path("/encoder/layer.3/attention/MatMul"), ["encoder", "layer.3", "attention"]);
/// assert_eq!(layer_path("model.layers.0.mlp.Gemm"), ["model", "layers.0", "mlp"]);
/// assert!(layer_path("Conv_12").is_empty());
/// ```
pub fn layer_path(node: &str) -> Vec<&str> {
    let separator = if node.contains('/') { '/' } else { '.' };
    let mut path = split(node, separator);
    if !node.ends_with(separator) {
        path.pop();
    }
    path
}

/// The layers of a node, outermost first: those of its module if the model names one, and else those in its name.
///
/// ```
/// use kernscope_profiler::layer_of;
///
/// assert_eq!(layer_of("node_MatMul_112", "model.layers.0.mlp"), ["model", "layers.0", "mlp"]);
/// assert_eq!(layer_of("/encoder/MatMul", ""), ["encoder"]);
/// ```
pub fn layer_of<'a>(node: &'a str, module: &'a str) -> Vec<&'a str> {
    if module.is_empty() {
        layer_path(node)
    } else {
        split(module, '.')
    }
}

/// The parts of a name that are not empty. A dot before a number separates nothing.
fn split(name: &str, separator: char) -> Vec<&str> {
    let mut path = Vec::new();
    let mut start = 0;
    for (at, _) in name.match_indices(separator) {
        let precedes_number = name[at + 1..].starts_with(|next: char| next.is_ascii_digit());
        if separator == '.' && precedes_number {
            continue;
        }
        if at > start {
            path.push(&name[start..at]);
        }
        start = at + 1;
    }
    if start < name.len() {
        path.push(&name[start..]);
    }
    path
}

/// Builds the tree of layers, each kernel's scopes outside the path of its nodes, and places the kernels in it.
pub(super) fn assign(tree: &[TreeNode], kernels: &mut [SavedKernel]) -> Vec<Layer> {
    let mut paths = vec![Vec::new(); kernels.len()];
    find_paths(tree, kernels, &mut Vec::new(), &mut paths);

    // Each layer is numbered when it is first entered. Sorting the layers by the numbers along their paths puts
    // parents before children, and keeps siblings in order.
    let mut entry_numbers = HashMap::new();
    let mut sorted_paths = BTreeMap::new();
    for path in &paths {
        let mut numbers_along_path = Vec::new();
        for depth in 1..=path.len() {
            let prefix = &path[..depth];
            let next_number = entry_numbers.len();
            numbers_along_path.push(*entry_numbers.entry(prefix).or_insert(next_number));
            sorted_paths.insert(numbers_along_path.clone(), prefix);
        }
    }

    let mut layers = Vec::new();
    let mut layer_indices: HashMap<&[&str], usize> = HashMap::new();
    for path in sorted_paths.into_values() {
        let (parent_path, name) = path.split_at(path.len() - 1);
        layer_indices.insert(path, layers.len());
        layers.push(Layer {
            name: name[0].to_owned(),
            parent: layer_indices.get(parent_path).copied(),
            ..Layer::default()
        });
    }
    let kernel_layers: Vec<_> = paths
        .iter()
        .map(|path| layer_indices.get(&path[..]).copied())
        .collect();
    for (kernel, layer) in kernels.iter_mut().zip(kernel_layers) {
        kernel.layer = layer;
    }
    layers
}

/// Sets the path of each kernel in `nodes`: the scopes and kernels around it, and then its layer in the model.
fn find_paths<'a>(
    nodes: &'a [TreeNode],
    kernels: &'a [SavedKernel],
    enclosing: &mut Vec<&'a str>,
    paths: &mut [Vec<&'a str>],
) {
    for node in nodes {
        if let Some(index) = node.kernel {
            let own = own_layer(&kernels[index].kernel);
            paths[index] = enclosing
                .iter()
                .copied()
                .chain(own)
                .take(MAX_LAYER_DEPTH)
                .collect();
        }
        enclosing.push(&node.name);
        find_paths(&node.children, kernels, enclosing, paths);
        enclosing.pop();
    }
}

/// A kernel's layer in its model.
fn own_layer(kernel: &Kernel) -> Vec<&str> {
    if kernel.module.is_empty() {
        majority_layer(kernel.main_nodes().into_iter().map(layer_path).collect())
    } else {
        split(&kernel.module, '.')
    }
}

/// The innermost layer that holds more than half of the paths. A kernel often takes in a node from far away,
/// such as that of a mask, so the layer that holds them all would say little.
pub fn majority_layer(mut paths: Vec<Vec<&str>>) -> Vec<&str> {
    paths.sort();
    // In sorted order, whatever more than half have in common, the middle one has too.
    let mut layer = paths.get(paths.len() / 2).cloned().unwrap_or_default();
    layer.truncate(MAX_LAYER_DEPTH);
    while !layer.is_empty() {
        let nodes_inside = paths.iter().filter(|path| path.starts_with(&layer)).count();
        if 2 * nodes_inside > paths.len() {
            break;
        }
        layer.pop();
    }
    layer
}

impl Report {
    /// A layer and those that hold it, innermost first.
    pub(crate) fn ancestry(&self, layer: Option<usize>) -> impl Iterator<Item = usize> {
        // A parent comes before its child, which also ends the walk in a file that was edited.
        let parent = |&child: &usize| self.layers[child].parent.filter(|&parent| parent < child);
        std::iter::successors(layer.filter(|&layer| layer < self.layers.len()), parent)
    }

    /// The names of a layer and of those that hold it, outermost first.
    pub(crate) fn layer_path(&self, layer: Option<usize>) -> Vec<&str> {
        let mut names: Vec<_> = self
            .ancestry(layer)
            .map(|layer| &*self.layers[layer].name)
            .collect();
        names.reverse();
        names
    }

    /// Those names, joined by `/`.
    pub(crate) fn layer_name(&self, layer: Option<usize>) -> String {
        self.layer_path(layer).join("/")
    }

    pub(super) fn total_layers(&mut self) {
        let clock = self.clock();
        let empty = |Layer { name, parent, .. }: &Layer| Layer {
            name: name.clone(),
            parent: *parent,
            ..Layer::default()
        };
        let mut layers: Vec<_> = self.layers.iter().map(empty).collect();
        for kernel in &self.kernels {
            for index in self.ancestry(kernel.layer) {
                layers[index].kernels += 1;
                if let Some(time) = kernel.time_by(clock) {
                    layers[index].time_ms += time;
                    layers[index].winnable_ms += kernel.winnable_ms.unwrap_or(0.0);
                }
            }
        }
        self.layers = layers;
    }
}
