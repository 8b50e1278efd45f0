//! Takes a rule through a graph, and keeps its reasons for declining.

use kernscope_graph::{Graph, Node, NodeId};
use kernscope_registry::Registry;
use kernscope_tensor::Result;

use super::editor::NodeEditor;
use super::matcher::Matcher;
use super::outcome::{Decline, Outcome, Reasons, Replacement};

/// Looks at one node, and proposes a replacement.
type Rule = fn(Matcher<'_>, &Node) -> Outcome<Replacement>;

/// A rule that adds nodes, and so makes the change itself.
type Edit = fn(&mut NodeEditor<'_>) -> Outcome<()>;

/// A graph that is being rewritten.
pub(super) struct Rewriter<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) registry: &'a Registry,
    pub(super) reasons: Reasons,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(graph: &'a mut Graph, registry: &'a Registry) -> Self {
        Self {
            graph,
            registry,
            reasons: Reasons::new(),
        }
    }

    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher {
            graph: self.graph,
            registry: self.registry,
        }
    }

    pub(super) fn editor(&mut self, id: NodeId) -> NodeEditor<'_> {
        NodeEditor {
            graph: self.graph,
            registry: self.registry,
            reasons: &mut self.reasons,
            id,
        }
    }

    /// Applies a rule to each node until it declines.
    ///
    /// This goes from the outputs backwards, so that a node can absorb both arms of a diamond, and then its head.
    pub(super) fn apply(&mut self, rule: Rule) -> Result<()> {
        for id in self.graph.schedule().into_iter().rev() {
            while self.may_change(id) {
                match rule(self.matcher(), &self.graph[id]) {
                    Ok(replacement) => self.editor(id).replace(replacement)?,
                    Err(decline) => {
                        self.record(id, decline)?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Applies an edit once to each node, from the inputs forwards.
    pub(super) fn edit(&mut self, edit: Edit) -> Result<()> {
        for id in self.graph.schedule() {
            if self.may_change(id)
                && let Err(decline) = edit(&mut self.editor(id))
            {
                self.record(id, decline)?;
            }
        }
        Ok(())
    }

    /// Keeps a rule's reason for declining a node, or returns its error.
    pub(super) fn record(&mut self, id: NodeId, decline: Decline) -> Result<()> {
        match decline {
            Decline::NoMatch => {}
            Decline::Because(reason) => {
                self.reasons.insert(self.graph[id].outputs[0], reason);
            }
            Decline::Failed(error) => return Err(error),
        }
        Ok(())
    }

    /// A node that a user's kernel computes must stay as it is, so that the kernel really runs.
    fn may_change(&self, id: NodeId) -> bool {
        self.graph.is_live(id) && !self.registry.is_overridden(&self.graph[id].op)
    }
}
