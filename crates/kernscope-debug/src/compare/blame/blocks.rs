//! Cuts a model into the blocks among which a change in its output is shared.

use std::collections::HashMap;

use super::splice::ReachedNode;

/// Each block costs a run. Neighbours are joined in a model that has more, as one whose nodes name no layers.
const MAX_BLOCKS: usize = 128;

/// A repeated layer such as `model/layers.3`, or a part between those such as `lm_head`.
pub(super) struct Block<'a> {
    pub(super) name: String,
    pub(super) last_node: &'a ReachedNode,
    /// Its tensors that other blocks read, in the order in which they are computed.
    pub(super) results: Vec<&'a str>,
}

/// The blocks that hand on a tensor for which `is_known` holds, in the order of their last such tensors.
pub(super) fn blocks(nodes: &[ReachedNode], is_known: impl Fn(&str) -> bool) -> Vec<Block<'_>> {
    let mut readers: HashMap<&str, Vec<String>> = HashMap::new();
    for node in nodes {
        for input in &node.inputs {
            readers.entry(input).or_default().push(block_name(node));
        }
    }

    let mut blocks = Vec::<Block>::new();
    for node in nodes {
        let name = block_name(node);
        for output in node.outputs.iter().filter(|output| is_known(output)) {
            let mut readers = readers.get(output.as_str()).into_iter().flatten();
            if readers.all(|reader| *reader == name) {
                continue;
            }
            let mut results = match blocks.iter().rposition(|block| block.name == name) {
                Some(earlier) => blocks.remove(earlier).results,
                None => Vec::new(),
            };
            results.push(output);
            blocks.push(Block {
                name: name.clone(),
                last_node: node,
                results,
            });
        }
    }
    let neighbours = blocks.len().div_ceil(MAX_BLOCKS).max(1);
    blocks.chunks(neighbours).map(joined).collect()
}

/// The block that computes an output. The casts that a converter adds after it lie in no layer.
pub(super) fn block_of_output<'a>(nodes: &'a [ReachedNode], output: &str) -> Option<Block<'a>> {
    let producer = |name: &str| {
        let mut later_first = nodes.iter().rev();
        later_first.find(|node| node.outputs.iter().any(|output| output == name))
    };
    // The output of a merged decoder is that of an `If`, which is none of the nodes.
    let mut node = producer(output).or(nodes.iter().rfind(|node| !node.layer.is_empty()))?;
    while node.layer.is_empty()
        && node.operator == "Cast"
        && let Some(earlier) = node.inputs.first().and_then(|input| producer(input))
    {
        node = earlier;
    }
    Some(Block {
        name: block_name(node),
        last_node: node,
        results: Vec::new(),
    })
}

/// The depth of a node's first layer that has a number, as a repeated one has.
pub(super) fn numbered_layer(node: &ReachedNode) -> Option<usize> {
    let is_numbered = |part: &String| part.ends_with(|last: char| last.is_ascii_digit());
    node.layer.iter().position(is_numbered)
}

/// A node's layers up to the first that has a number, or else the node's own name.
fn block_name(node: &ReachedNode) -> String {
    match numbered_layer(node) {
        Some(numbered) => node.layer[..=numbered].join("/"),
        None if node.layer.is_empty() => node.name.clone(),
        None => node.layer.join("/"),
    }
}

fn joined<'a>(neighbours: &[Block<'a>]) -> Block<'a> {
    let last = &neighbours[neighbours.len() - 1];
    let name = match neighbours {
        [first, _, ..] => format!("{} to {}", first.name, last.name),
        _ => last.name.clone(),
    };
    let results = neighbours.iter().flat_map(|block| &block.results);
    Block {
        name,
        last_node: last.last_node,
        results: results.copied().collect(),
    }
}
