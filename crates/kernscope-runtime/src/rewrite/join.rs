//! Makes one matmul of several that have the same left operand and constant weights, such as Q, K and V.

use std::collections::{HashMap, HashSet};

use kernscope_graph::ops::WeightCoding;
use kernscope_graph::{
    Arg, Derivation, Expr, Function, Graph, Node, NodeId, Op, ValueId, View, Weight,
};
use kernscope_tensor::{HostTensor, Result, TensorType};

use super::editor::NodeEditor;
use super::matcher::Matcher;
use super::rewriter::Rewriter;

/// Joined weights stay within the least limit that WebGPU allows for a binding.
pub(super) const MAX_BYTES: usize = 128 << 20;

/// What matmuls must have in common to be joined.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    op: Op,
    left: ValueId,
    /// The axis of the weights along which their columns count.
    column_axis: usize,
    /// The types of the weights, with no columns.
    types: Vec<TensorType>,
}

/// One matmul of a group.
struct Member {
    matmul: NodeId,
    columns: usize,
    /// One tensor, or for a quantised matmul also the scales and the zero points.
    weights: Vec<HostTensor>,
    /// The node that adds the bias, and the bias.
    bias: Option<(NodeId, HostTensor)>,
    /// Another elementwise node that is the matmul's only user, and so could be its epilogue.
    follower: Option<NodeId>,
}

pub(super) fn matmuls(rewriter: &mut Rewriter<'_>) -> Result<()> {
    for (key, members) in groups(rewriter.matcher()) {
        let followers: HashSet<_> = members
            .iter()
            .filter_map(|member| member.follower)
            .collect();
        let bytes: usize = members
            .iter()
            .map(|member| member.weights[0].ty().bytes())
            .sum();
        // Each follower becomes a kernel of its own, and there must not be more kernels than before.
        if members.len() > followers.len().max(1) && bytes <= MAX_BYTES {
            join(&mut rewriter.editor(members[0].matmul), key, &members)?;
        }
    }
    Ok(())
}

fn groups(matcher: Matcher<'_>) -> HashMap<GroupKey, Vec<Member>> {
    let graph = matcher.graph;
    let schedule = graph.schedule();
    let mut elementwise_users = HashMap::new();
    for &id in &schedule {
        let node = &graph[id];
        if matches!(node.op, Op::Map(_)) && !matcher.registry.is_overridden(&node.op) {
            elementwise_users.extend(node.inputs.iter().map(|&input| (input, id)));
        }
    }

    let mut groups: HashMap<GroupKey, Vec<Member>> = HashMap::new();
    for id in schedule {
        let Some((key, weights)) = constant_matmul(matcher, &graph[id]) else {
            continue;
        };
        let mut result = graph[id].outputs[0];
        let columns = weights[0].shape()[key.column_axis];
        let mut member = Member {
            matmul: id,
            columns,
            weights,
            bias: None,
            follower: None,
        };
        if let Some(&user) = elementwise_users.get(&result)
            && matcher.is_only_user(&graph[user], result)
        {
            if let Some(bias) = added_bias(graph, &graph[user], result) {
                member.bias = Some((user, bias));
                result = graph[user].outputs[0];
            } else {
                member.follower = Some(user);
            }
        }
        // Kernels move four elements at once only from a multiple of four, and an output must be dense.
        if columns.is_multiple_of(4) && !graph.outputs().contains(&result) {
            groups.entry(key).or_default().push(member);
        }
    }
    groups
}

/// The group and the weights of a matmul whose weights are constant.
fn constant_matmul(matcher: Matcher<'_>, node: &Node) -> Option<(GroupKey, Vec<HostTensor>)> {
    let (values, column_axis) = match (&node.op, &node.inputs[..]) {
        (op, _) if matcher.registry.is_overridden(op) => return None,
        (Op::MatMul(_), &[_, right]) if matcher.shape(right).rank() == 2 => {
            match matcher.exclusive_producer(right) {
                Some(view) if view.op == Op::View(transpose()) => (&view.inputs[..], 0),
                _ => (&node.inputs[1..], 1),
            }
        }
        (Op::QuantisedMatMul(op), [_, weights @ ..]) if op.coding == WeightCoding::Uniform => {
            (weights, 0)
        }
        _ => return None,
    };
    // A weight that is used elsewhere too would be on the device twice.
    if matcher.graph.uses(before_reshape(matcher, values[0])) > 1 {
        return None;
    }
    let mut weights = Vec::new();
    for &value in values {
        let stored = matcher.graph.stored_value(before_reshape(matcher, value))?;
        weights.push(stored.reinterpret(matcher.graph.ty(value).clone()).ok()?);
    }
    if weights[0].shape().elements() == 0 {
        return None;
    }
    let without_columns =
        |weight: &HostTensor| TensorType::new(weight.dtype(), weight.shape().with(column_axis, 0));
    let key = GroupKey {
        op: node.op.clone(),
        left: node.inputs[0],
        column_axis,
        types: weights.iter().map(without_columns).collect(),
    };
    Some((key, weights))
}

/// The value of which this one is a reshape with a single use, or else the value itself.
fn before_reshape(matcher: Matcher<'_>, value: ValueId) -> ValueId {
    match matcher.view(value) {
        Some((View::Reshape(_), viewed)) if matcher.graph.uses(value) == 1 => viewed,
        _ => value,
    }
}

/// The constant, if the node adds one value to each column of `result`.
fn added_bias(graph: &Graph, node: &Node, result: ValueId) -> Option<HostTensor> {
    let other = *node.inputs.iter().find(|&&input| input != result)?;
    let bias = graph.stored_value(other)?;
    let shape = &graph.ty(result).shape;
    let is_bias = node.op == Op::Map(add_bias()) && bias.shape()[..] == shape[shape.rank() - 1..];
    is_bias.then(|| bias.clone())
}

fn add_bias() -> Expr {
    Expr::IDENTITY.then(Function::Add, Arg::Input(1))
}

fn transpose() -> View {
    View::Permute(vec![1, 0])
}

/// Adds the joined matmul before the first member, and makes each member a slice of it.
fn join(editor: &mut NodeEditor<'_>, key: GroupKey, members: &[Member]) -> Result<()> {
    let result = editor.graph.ty(editor.output()).clone();
    let mut op = key.op;
    let mut inputs = vec![key.left];
    for index in 0..key.types.len() {
        let parts = members
            .iter()
            .map(|member| Weight::Stored(member.weights[index].clone()));
        inputs.push(
            editor
                .graph
                .weight(concat(parts.collect(), key.column_axis)),
        );
    }
    if matches!(op, Op::MatMul(_)) && key.column_axis == 0 {
        inputs[1] = editor.view(inputs[1], transpose())?;
    }
    if members.iter().any(|member| member.bias.is_some()) {
        let bias = |member: &Member| match &member.bias {
            Some((_, bias)) => Weight::Stored(bias.clone()),
            None => {
                // Only the negative zero changes nothing when it is added.
                let ty = TensorType::new(result.dtype, [member.columns]);
                Weight::derived(ty, Derivation::Fill((-0.0).into()), Vec::new())
            }
        };
        inputs.push(
            editor
                .graph
                .weight(concat(members.iter().map(bias).collect(), 0)),
        );
        op = op.with_epilogue(add_bias()).unwrap_or(op);
    }

    let joined = editor.add(op, inputs)?;
    let mut start = 0;
    for member in members {
        let slice = View::Slice {
            axis: result.shape.rank() - 1,
            start,
            size: member.columns,
            step: 1,
        };
        let last_node = member
            .bias
            .as_ref()
            .map_or(member.matmul, |(node, _)| *node);
        editor
            .graph
            .replace(last_node, Op::View(slice), vec![joined])?;
        start += member.columns;
    }
    Ok(())
}

pub(super) fn concat(parts: Vec<Weight>, axis: usize) -> Weight {
    let size = parts.iter().map(|part| part.ty().shape[axis]).sum();
    let first = parts[0].ty();
    let ty = TensorType::new(first.dtype, first.shape.with(axis, size));
    Weight::derived(ty, Derivation::Concat(axis), parts)
}
