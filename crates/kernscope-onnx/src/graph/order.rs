//! Checks a graph's names, and puts its nodes in an order in which they can run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use kernscope_tensor::{Result, bail};

use super::NodeDef;

/// For each name, the position of the node that defines it, or `None` if it is given to the graph.
type Definitions<'a> = HashMap<&'a str, Option<usize>>;

/// Sorts the nodes. Those that are in order already stay as they are, so that profiles follow the file.
/// A name that the graph does not define is taken to come from an enclosing one.
pub(crate) fn sort<'a>(
    nodes: Vec<NodeDef>,
    given: impl Iterator<Item = &'a str>,
) -> Result<Vec<NodeDef>> {
    let definitions = definitions(&nodes, given.collect())?;
    let ranks = ranks(&consumers(&nodes, &definitions));
    if let Some(stuck) = ranks.iter().position(Option::is_none) {
        let looped = &nodes[on_cycle(stuck, &nodes, &definitions, &ranks)];
        bail!(
            Invalid,
            "node '{}' depends on its own output through a cycle",
            looped.name.escape_debug()
        );
    }
    let mut sorted: Vec<_> = ranks.into_iter().zip(nodes).collect();
    sorted.sort_by_key(|&(rank, _)| rank);
    Ok(sorted.into_iter().map(|(_, node)| node).collect())
}

fn definitions<'a>(nodes: &'a [NodeDef], given: Vec<&'a str>) -> Result<Definitions<'a>> {
    let mut definitions = Definitions::new();
    for name in given {
        if definitions.insert(name, None).is_some() {
            bail!(Invalid, "'{}' is defined twice", name.escape_debug());
        }
    }
    for (position, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            if definitions.insert(name, Some(position)).is_some() {
                bail!(
                    Invalid,
                    "node '{}' defines '{}' a second time",
                    node.name.escape_debug(),
                    name.escape_debug()
                );
            }
        }
    }
    Ok(definitions)
}

/// For each node, the nodes that read its outputs, once for each time that they do.
fn consumers(nodes: &[NodeDef], definitions: &Definitions<'_>) -> Vec<Vec<usize>> {
    let mut consumers = vec![Vec::new(); nodes.len()];
    for (position, node) in nodes.iter().enumerate() {
        for producer in node.reads().filter_map(|name| *definitions.get(name)?) {
            consumers[producer].push(position);
        }
    }
    consumers
}

/// Each node's rank in a topological order, by Kahn's algorithm. A node on or behind a cycle gets none.
fn ranks(consumers: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut unmet_inputs = vec![0_usize; consumers.len()];
    for &consumer in consumers.iter().flatten() {
        unmet_inputs[consumer] += 1;
    }
    let mut ready: BinaryHeap<_> = (0..unmet_inputs.len())
        .filter(|&node| unmet_inputs[node] == 0)
        .map(Reverse)
        .collect();
    let mut ranks = vec![None; consumers.len()];
    for rank in 0.. {
        let Some(Reverse(node)) = ready.pop() else {
            break;
        };
        ranks[node] = Some(rank);
        for &consumer in &consumers[node] {
            unmet_inputs[consumer] -= 1;
            if unmet_inputs[consumer] == 0 {
                ready.push(Reverse(consumer));
            }
        }
    }
    ranks
}

/// A node of the cycle that holds up node `stuck`. Each node without a rank waits for another such.
fn on_cycle(
    mut stuck: usize,
    nodes: &[NodeDef],
    definitions: &Definitions<'_>,
    ranks: &[Option<usize>],
) -> usize {
    let mut seen = HashSet::new();
    while seen.insert(stuck) {
        let mut producers = nodes[stuck]
            .reads()
            .filter_map(|name| *definitions.get(name)?);
        stuck = producers
            .find(|&producer| ranks[producer].is_none())
            .unwrap_or(stuck);
    }
    stuck
}

#[cfg(test)]
mod tests {
    use crate::fixture::{self, tensor};

    #[test]
    fn a_long_chain_in_reverse_order_is_sorted_without_recursion() {
        let mut nodes = vec!["y = Neg v20000".to_owned()];
        nodes.extend(
            (0..20_000)
                .rev()
                .map(|step| format!("v{} = Identity v{step}", step + 1)),
        );
        let model = fixture::load(
            &["v0 i32[1]"],
            &nodes.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        assert_eq!(
            fixture::run(&model.unwrap(), &[tensor("i32[1] 7")], &[]).unwrap(),
            [tensor("i32[1] -7")]
        );
    }

    #[test]
    fn faults_in_the_wiring_are_named() {
        let cases: [(&[&str], &str); 5] = [
            (
                &["y = Abs b", "b = Add x a", "a = Neg b"],
                "node 'Add#1' depends on its own output through a cycle",
            ),
            (
                &["y = Neg y"],
                "node 'Neg#0' depends on its own output through a cycle",
            ),
            (
                &["y = Add x ghost"],
                "node 'Add#0' reads 'ghost', which nothing defines",
            ),
            (
                &["y = Neg x", "x = Neg y"],
                "node 'Neg#1' defines 'x' a second time",
            ),
            (&["z = Neg x"], "nothing defines the output 'y'"),
        ];
        for (nodes, expected) in cases {
            assert_eq!(
                fixture::load(&["x f32[1]"], nodes).unwrap_err().to_string(),
                expected
            );
        }
    }
}
