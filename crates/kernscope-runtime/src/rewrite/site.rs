//! The means of rewrites that add nodes.

use kernscope_graph::{Graph, Node, NodeId, Op, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{Result, Shape};

use super::Matcher;

/// A node that is being rewritten. What is added runs just before it, and stays dead unless it comes to use it.
pub(super) struct Site<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) registry: &'a Registry,
    pub(super) id: NodeId,
}

impl Site<'_> {
    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher {
            graph: self.graph,
            registry: self.registry,
        }
    }

    pub(super) fn node(&self) -> &Node {
        &self.graph[self.id]
    }

    pub(super) fn add(&mut self, op: Op, inputs: Vec<ValueId>) -> Result<ValueId> {
        Ok(self.graph.insert(self.id, op, inputs)?[0])
    }

    pub(super) fn view(&mut self, value: ValueId, view: View) -> Result<ValueId> {
        self.add(Op::View(view), vec![value])
    }

    pub(super) fn reshape(&mut self, value: ValueId, shape: impl Into<Shape>) -> Result<ValueId> {
        let shape = shape.into();
        if self.graph.ty(value).shape == shape {
            Ok(value)
        } else {
            self.view(value, View::Reshape(shape))
        }
    }

    /// Makes the node compute this op, and reshape its result if that has another shape.
    pub(super) fn compute(&mut self, op: Op, inputs: Vec<ValueId>) -> Result<()> {
        let types: Vec<_> = inputs
            .iter()
            .map(|&input| self.graph.ty(input).clone())
            .collect();
        let shape = self.graph.ty(self.node().outputs[0]).shape.clone();
        if op.infer(&types)?[0].shape == shape {
            return self.graph.replace(self.id, op, inputs);
        }
        let result = self.add(op, inputs)?;
        self.graph
            .replace(self.id, Op::View(View::Reshape(shape)), vec![result])
    }
}
