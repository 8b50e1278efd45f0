//! A recorded program, and the one way to rewrite it.

use std::collections::{HashMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

use kernscope_tensor::{HostTensor, Result, TensorType, ensure};

use crate::details::NodeDetails;
use crate::ops::Op;
use crate::tensor::{Caller, Tensor};
use crate::weight::Weight;

/// Names a tensor of a [`Graph`]. Using it on another graph is a bug, and may panic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(usize);

/// Names a node of a [`Graph`]. Using it on another graph is a bug, and may panic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(usize);

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The graph's input with this index.
    Input(usize),
    /// A weight, or the result of folding.
    Constant(Weight),
    /// A tensor on a device that the recorded code used.
    Captured(Tensor),
    /// Two `u32`s of random bits, drawn anew for each run.
    Entropy,
    /// An output of this node.
    Node(NodeId),
}

/// One application of an op.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// The op.
    pub op: Op,
    /// The values that it reads.
    pub inputs: Vec<ValueId>,
    /// The values that it defines.
    pub outputs: Vec<ValueId>,
    /// The indices in [`Graph::sources`] of the source nodes whose work this does, in increasing order.
    pub sources: Vec<usize>,
    /// The code that applied the op.
    pub caller: Caller,
    /// Nodes run in the lexicographic order of this key. Each key ends in `usize::MAX`, so a node that is inserted
    /// just before another can take that one's key with a smaller number put before the end.
    order: Vec<usize>,
}

/// A node of the model from which a graph was recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeSource {
    /// The node's name.
    pub name: String,
    /// Its operator, in the model's own terms.
    pub operator: String,
    /// Its module, its line of code and its tensors.
    pub details: Arc<NodeDetails>,
    /// Whether its results were computed while recording.
    pub folded: bool,
    /// Whether it added any op to the graph. One that did not, and is not folded, passed its input on.
    pub recorded: bool,
}

#[derive(Clone, Debug)]
struct ValueInfo {
    ty: TensorType,
    origin: Origin,
    /// How many inputs of live nodes, and outputs of the graph, are this value.
    uses: usize,
}

/// Ops on tensors of concrete shapes, in an order in which they can run.
///
/// A node is live while something uses one of its outputs. Index the graph by [`NodeId`] for a node.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    values: Vec<ValueInfo>,
    nodes: Vec<Node>,
    inputs: Vec<ValueId>,
    outputs: Vec<ValueId>,
    pub(crate) sources: Vec<NodeSource>,
}

impl Graph {
    /// The inputs, in the order in which they were declared.
    pub fn inputs(&self) -> &[ValueId] {
        &self.inputs
    }

    /// The outputs.
    pub fn outputs(&self) -> &[ValueId] {
        &self.outputs
    }

    /// The nodes of the source model, in the order in which they were recorded.
    pub fn sources(&self) -> &[NodeSource] {
        &self.sources
    }

    /// The live nodes, each after those that it depends on.
    pub fn schedule(&self) -> Vec<NodeId> {
        let mut live: Vec<_> = (0..self.nodes.len())
            .map(NodeId)
            .filter(|&id| self.is_live(id))
            .collect();
        live.sort_by_key(|&id| &self[id].order);
        live
    }

    /// Whether anything uses an output of the node.
    pub fn is_live(&self, id: NodeId) -> bool {
        self[id].outputs.iter().any(|&output| self.uses(output) > 0)
    }

    /// A value's type.
    pub fn ty(&self, value: ValueId) -> &TensorType {
        &self.values[value.0].ty
    }

    /// Where a value comes from.
    pub fn origin(&self, value: ValueId) -> &Origin {
        &self.values[value.0].origin
    }

    /// The value on the host, if it is a constant that no rewrite derived.
    pub fn stored_value(&self, value: ValueId) -> Option<&HostTensor> {
        match self.origin(value) {
            Origin::Constant(Weight::Stored(stored)) => Some(stored),
            _ => None,
        }
    }

    /// The node that defines a value, if one does.
    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        if let Origin::Node(id) = self.origin(value) {
            Some(&self[*id])
        } else {
            None
        }
    }

    /// How many times live nodes and the graph's outputs use a value.
    pub fn uses(&self, value: ValueId) -> usize {
        self.values[value.0].uses
    }

    /// Makes a live node compute the same outputs in another way, from values that are defined before it.
    ///
    /// Nodes that nothing uses any more die, and this node inherits their sources, so no rewrite can lose
    /// track of a source node. If it becomes a view of another node's result, that node inherits them instead.
    pub fn replace(&mut self, id: NodeId, op: Op, inputs: Vec<ValueId>) -> Result<()> {
        let old = self.types(&self[id].outputs);
        let new = op.infer(&self.types(&inputs))?;
        ensure!(
            new == old,
            "a rewrite to {} changes {old:?} to {new:?}",
            op.fused_name()
        );
        let is_earlier = |&input: &ValueId| {
            self.producer(input)
                .is_none_or(|node| node.order < self[id].order)
        };
        ensure!(
            self.is_live(id) && inputs.iter().all(is_earlier),
            "a rewrite to {} is out of order",
            op.fused_name()
        );

        self.retain(&inputs);
        let mut did_work = !matches!(self[id].op, Op::View(_));
        let node = &mut self.nodes[id.0];
        node.op = op;
        let mut released = std::mem::replace(&mut node.inputs, inputs);
        let mut sources = std::mem::take(&mut node.sources);
        while let Some(value) = released.pop() {
            self.values[value.0].uses -= 1;
            if let Origin::Node(producer) = *self.origin(value)
                && !self.is_live(producer)
            {
                released.extend(&self[producer].inputs);
                sources.extend(&self[producer].sources);
                did_work |= !matches!(self[producer].op, Op::View(_));
            }
        }
        let heir = match self.behind_views(id) {
            Some(producer) if did_work => producer,
            _ => id,
        };
        sources.extend(&self[heir].sources);
        sources.sort_unstable();
        sources.dedup();
        self.nodes[heir.0].sources = sources;
        Ok(())
    }

    /// The node that computes this node's data: itself, or the one behind its views.
    fn behind_views(&self, mut id: NodeId) -> Option<NodeId> {
        while matches!(self[id].op, Op::View(_)) {
            let &Origin::Node(producer) = self.origin(self[id].inputs[0]) else {
                return None;
            };
            id = producer;
        }
        Some(id)
    }

    /// Adds a node that serves node `user` and runs just before it. It is dead until a rewrite uses it.
    pub fn insert(&mut self, user: NodeId, op: Op, inputs: Vec<ValueId>) -> Result<Vec<ValueId>> {
        let types = op.infer(&self.types(&inputs))?;
        let mut order = self[user].order.clone();
        let id = self.nodes.len();
        order.insert(order.len() - 1, id);
        let outputs = self.push(
            op,
            inputs,
            types,
            self[user].sources.clone(),
            self[user].caller,
        );
        self.nodes[id].order = order;
        Ok(outputs)
    }

    /// Adds a constant.
    pub fn constant(&mut self, value: HostTensor) -> ValueId {
        self.weight(Weight::Stored(value))
    }

    /// Adds a constant that may be derived from others.
    pub fn weight(&mut self, weight: Weight) -> ValueId {
        self.value(weight.ty().clone(), Origin::Constant(weight))
    }

    /// A graph that computes `outputs`, and the values of this one that are its inputs. Those are the inputs that it
    /// needs, and the `given` values. The source nodes of a given value count as folded.
    pub fn extract(&self, outputs: &[ValueId], given: &HashSet<ValueId>) -> (Self, Vec<ValueId>) {
        let mut part = Self {
            sources: self.sources.clone(),
            ..Self::default()
        };
        let mut inputs = Vec::new();
        let mut copies = HashMap::new();
        let mut copy_of = |part: &mut Self, copies: &mut HashMap<_, _>, value: ValueId| {
            *copies
                .entry(value)
                .or_insert_with(|| match self.origin(value) {
                    Origin::Input(_) | Origin::Node(_) => {
                        inputs.push(value);
                        part.input(self.ty(value).clone())
                    }
                    origin => part.value(self.ty(value).clone(), origin.clone()),
                })
        };
        for id in self.schedule() {
            let node = &self[id];
            if given.contains(&node.outputs[0]) {
                for &source in &node.sources {
                    part.sources[source].folded = true;
                }
                continue;
            }
            let operands = node
                .inputs
                .iter()
                .map(|&input| copy_of(&mut part, &mut copies, input))
                .collect();
            let types = self.types(&node.outputs);
            let results = part.push(
                node.op.clone(),
                operands,
                types,
                node.sources.clone(),
                node.caller,
            );
            copies.extend(node.outputs.iter().copied().zip(results));
        }
        let outputs = outputs
            .iter()
            .map(|&output| copy_of(&mut part, &mut copies, output))
            .collect();
        part.set_outputs(outputs);
        (part, inputs)
    }

    pub(crate) fn value(&mut self, ty: TensorType, origin: Origin) -> ValueId {
        self.values.push(ValueInfo {
            ty,
            origin,
            uses: 0,
        });
        ValueId(self.values.len() - 1)
    }

    pub(crate) fn input(&mut self, ty: TensorType) -> ValueId {
        let id = self.value(ty, Origin::Input(self.inputs.len()));
        self.inputs.push(id);
        id
    }

    pub(crate) fn set_outputs(&mut self, outputs: Vec<ValueId>) {
        self.retain(&outputs);
        self.outputs = outputs;
    }

    /// Adds a node after all others. It is dead until something retains one of its outputs.
    pub(crate) fn push(
        &mut self,
        op: Op,
        inputs: Vec<ValueId>,
        types: Vec<TensorType>,
        sources: Vec<usize>,
        caller: Caller,
    ) -> Vec<ValueId> {
        let id = NodeId(self.nodes.len());
        let outputs: Vec<_> = types
            .into_iter()
            .map(|ty| self.value(ty, Origin::Node(id)))
            .collect();
        self.nodes.push(Node {
            op,
            inputs,
            outputs: outputs.clone(),
            sources,
            caller,
            order: vec![id.0, usize::MAX],
        });
        outputs
    }

    /// Counts one more use of each value, and brings to life the nodes that they depend on.
    fn retain(&mut self, values: &[ValueId]) {
        let mut pending = values.to_vec();
        while let Some(value) = pending.pop() {
            if let Origin::Node(producer) = *self.origin(value)
                && !self.is_live(producer)
            {
                pending.extend(&self[producer].inputs);
            }
            self.values[value.0].uses += 1;
        }
    }

    fn types(&self, values: &[ValueId]) -> Vec<TensorType> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

#[cfg(test)]
mod tests {
    use kernscope_tensor::DType;

    use super::*;
    use crate::{Expr, Function, Recorder, Visit, Visitor};

    /// `exp(x)`, `log` of that, an unused `sin`, and `abs` of the logarithm, each from its own source node.
    fn chain(keep_exp: bool) -> Graph {
        let recorder = Recorder::without_folding();
        let x = recorder.input(TensorType::new(DType::F32, [4])).unwrap();
        let source = |name: &str, lower: &dyn Fn() -> Result<Tensor>| {
            recorder
                .node(&Visit::new(name, name, &[], &|_, _, _| {
                    Ok(vec![lower()?.into()])
                }))
                .unwrap()[0]
                .tensors()[0]
                .clone()
        };
        let exp = source("exp", &|| x.exp());
        let log = source("log", &|| exp.log());
        source("unused", &|| exp.sin());
        let abs = source("abs", &|| log.abs());
        recorder
            .finish(&if keep_exp { vec![abs, exp] } else { vec![abs] })
            .unwrap()
    }

    #[test]
    fn a_rewrite_inherits_the_sources_of_just_the_nodes_that_it_kills() {
        for (keep_exp, expected) in [
            (false, vec![vec![0, 1, 3]]),
            (true, vec![vec![0], vec![1, 3]]),
        ] {
            let mut graph = chain(keep_exp);
            let last = graph.schedule()[2];
            graph
                .replace(
                    last,
                    Op::Map(Expr::unary(Function::Abs)),
                    graph.inputs().to_vec(),
                )
                .unwrap();
            let sources: Vec<_> = graph
                .schedule()
                .iter()
                .map(|&id| graph[id].sources.clone())
                .collect();
            assert_eq!(sources, expected);
        }
    }

    #[test]
    fn a_rewrite_cannot_change_a_type_or_make_a_cycle() {
        let mut graph = chain(false);
        let first = graph.schedule()[0];
        assert!(
            graph
                .replace(
                    first,
                    Op::Map(Expr::unary(Function::IsNan)),
                    graph.inputs().to_vec()
                )
                .is_err()
        );
        assert!(
            graph
                .replace(first, Op::COPY, graph.outputs().to_vec())
                .is_err()
        );
    }
}
