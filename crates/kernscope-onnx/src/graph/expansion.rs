//! The nodes of a model as a run may meet them: those of a function once for each call.

use std::sync::Arc;

use kernscope_graph::NodeDetails;
use kernscope_tensor::Result;

use super::{CallNames, GraphDef, ModelDef, NodeDef};

/// A node at one place in a model.
pub(crate) struct PlacedNode<'a> {
    pub(crate) node: &'a NodeDef,
    pub(crate) graph: &'a GraphDef,
    /// Starts the names of the nodes and the tensors of the function call that it is in.
    pub(crate) prefix: &'a str,
    pub(crate) details: Arc<NodeDetails>,
    /// How many branches, loops and calls it is inside.
    pub(crate) depth: usize,
    pub(crate) is_in_loop: bool,
}

type NodeVisitor<'a> = &'a mut dyn FnMut(&PlacedNode<'_>) -> Result<()>;

impl ModelDef {
    /// Shows each node to `see`, and then those inside it. A function that calls itself ends only when `see` fails.
    pub(crate) fn expand(&self, see: NodeVisitor<'_>) -> Result<()> {
        self.expand_graph(&self.graph, &CallNames::main(), 0, false, see)
    }

    fn expand_graph(
        &self,
        graph: &GraphDef,
        names: &CallNames,
        depth: usize,
        is_in_loop: bool,
        see: NodeVisitor<'_>,
    ) -> Result<()> {
        for node in &graph.nodes {
            let called = self.function(node).map(|function| &function.body);
            see(&PlacedNode {
                node,
                graph,
                prefix: &names.prefix,
                details: names.details(node, called),
                depth,
                is_in_loop,
            })?;
            for subgraph in node.subgraphs() {
                let is_repeated = is_in_loop || node.is_loop();
                self.expand_graph(subgraph, names, depth + 1, is_repeated, see)?;
            }
            if let Some(body) = called {
                self.expand_graph(body, &names.enter(node, body), depth + 1, is_in_loop, see)?;
            }
        }
        Ok(())
    }

    /// What users call a result of a node inside a branch, a loop or the call with this prefix.
    ///
    /// A branch often calls its result as the main graph does. There the node's name tells the two apart.
    pub(crate) fn inner_tensor_name(&self, prefix: &str, node: &NodeDef, result: &str) -> String {
        if prefix.is_empty() && self.graph.is_read_from(0, result) {
            format!("{}/{result}", node.name)
        } else {
            format!("{prefix}{result}")
        }
    }
}

impl NodeDef {
    /// Whether it runs its body any number of times.
    pub(crate) fn is_loop(&self) -> bool {
        self.is_any_of(&["Loop", "Scan", "SequenceMap"])
    }
}
