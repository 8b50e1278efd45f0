//! The tensors that two models have in common, which cut both into the same regions.
//!
//! An optimiser gives the nodes that it fuses new names, but the fused node's result keeps the name that it had.

use std::collections::{HashMap, HashSet};

use crate::{Report, SourceNode};

/// The names of the tensors that both models compute. It is empty if those are only their outputs, which cut nothing.
pub(super) fn shared_tensors<'a>(before: &'a Report, after: &Report) -> HashSet<&'a str> {
    let later_writers = writers(after);
    let mut shared = HashSet::new();
    for (tensor, earlier) in writers(before) {
        let Some(later) = later_writers.get(tensor) else {
            continue;
        };
        // An exporter numbers its tensors, so after an edit the same name may be of another module.
        let are_known = !earlier.module.is_empty() && !later.module.is_empty();
        if !are_known || earlier.module == later.module {
            shared.insert(tensor);
        }
    }
    let outputs: HashSet<&str> = before.outputs.iter().map(|output| &*output.name).collect();
    if shared.is_subset(&outputs) {
        shared.clear();
    }
    shared
}

/// For each node's name, the earliest of the shared tensors that it leads to with no other between.
///
/// Only the earliest counts, since a node such as that of a mask leads to every layer and would join them all.
pub(super) fn regions<'a>(report: &'a Report, shared: &HashSet<&str>) -> HashMap<&'a str, &'a str> {
    let shared_output = |node: &'a SourceNode| {
        let mut outputs = node.outputs.iter().map(String::as_str);
        outputs.find(|output| shared.contains(output))
    };
    let writers = writers(report);
    let mut regions = HashMap::new();
    for last_node in &report.source_nodes {
        let Some(landmark) = shared_output(last_node) else {
            continue;
        };
        regions.insert(last_node.name.as_str(), landmark);
        let mut pending = vec![last_node];
        while let Some(node) = pending.pop() {
            for input in &node.inputs {
                if let Some(&writer) = writers.get(input.as_str())
                    && shared_output(writer).is_none()
                    && !regions.contains_key(writer.name.as_str())
                {
                    regions.insert(writer.name.as_str(), landmark);
                    pending.push(writer);
                }
            }
        }
    }
    regions
}

/// The node that writes each tensor. Where a branch and its body share a name, that is the node in the body.
fn writers(report: &Report) -> HashMap<&str, &SourceNode> {
    let mut writers = HashMap::new();
    for node in &report.source_nodes {
        for output in &node.outputs {
            writers.insert(output.as_str(), node);
        }
    }
    writers
}
