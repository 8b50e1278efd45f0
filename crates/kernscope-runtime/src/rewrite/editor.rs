//! Changes one node, and adds the nodes that it then needs.

use kernscope_graph::{Graph, Node, NodeId, Op, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{Result, Shape};

use super::matcher::Matcher;
use super::outcome::{Reasons, Replacement};

/// A node that is being rewritten. What is added runs just before it, and stays dead unless it comes to use it.
pub(super) struct NodeEditor<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) registry: &'a Registry,
    pub(super) reasons: &'a mut Reasons,
    pub(super) id: NodeId,
}

impl NodeEditor<'_> {
    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher {
            graph: self.graph,
            registry: self.registry,
        }
    }

    /// An editor for another node.
    pub(super) fn at(&mut self, id: NodeId) -> NodeEditor<'_> {
        NodeEditor {
            graph: self.graph,
            registry: self.registry,
            reasons: self.reasons,
            id,
        }
    }

    pub(super) fn node(&self) -> &Node {
        &self.graph[self.id]
    }

    pub(super) fn output(&self) -> ValueId {
        self.node().outputs[0]
    }

    pub(super) fn shape(&self, value: ValueId) -> &Shape {
        &self.graph.ty(value).shape
    }

    /// Adds a node, and returns its output.
    pub(super) fn add(&mut self, op: impl Into<Op>, inputs: Vec<ValueId>) -> Result<ValueId> {
        Ok(self.graph.insert(self.id, op.into(), inputs)?[0])
    }

    pub(super) fn view(&mut self, value: ValueId, view: View) -> Result<ValueId> {
        self.add(view, vec![value])
    }

    pub(super) fn reshape(&mut self, value: ValueId, shape: impl Into<Shape>) -> Result<ValueId> {
        let shape = shape.into();
        if *self.shape(value) == shape {
            return Ok(value);
        }
        self.view(value, View::Reshape(shape))
    }

    /// Makes the node compute its outputs in another way. Any reason why it was not fused goes with its old op.
    pub(super) fn replace(&mut self, replacement: Replacement) -> Result<()> {
        self.reasons.remove(&self.output());
        self.graph
            .replace(self.id, replacement.op, replacement.inputs)
    }

    /// Like [`NodeEditor::replace`], for an op whose result may need a reshape. Returns that op's own result.
    pub(super) fn replace_and_reshape(&mut self, replacement: Replacement) -> Result<ValueId> {
        let type_of = |&input: &ValueId| self.graph.ty(input).clone();
        let types: Vec<_> = replacement.inputs.iter().map(type_of).collect();
        let shape = self.shape(self.output()).clone();
        if replacement.op.infer(&types)?[0].shape == shape {
            self.replace(replacement)?;
            return Ok(self.output());
        }
        let result = self.add(replacement.op, replacement.inputs)?;
        self.replace(Replacement::new(View::Reshape(shape), vec![result]))?;
        Ok(result)
    }

    /// Hands on the reason why the producer of `from` was not fused, since the producer of `to` now does its work.
    pub(super) fn move_reason(&mut self, from: ValueId, to: ValueId) {
        if let Some(reason) = self.reasons.remove(&from) {
            self.reasons.insert(to, reason);
        }
    }
}
