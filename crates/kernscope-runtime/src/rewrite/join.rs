//! Makes one product of several that have the same left operand and constant weights, such as Q, K and V.

use std::collections::{HashMap, HashSet};

use kernscope_graph::{Arg, Expr, Function, Graph, Node, NodeId, Op, Origin, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{Bytes, HostTensor, Result, TensorType};

use super::derived::{Derivation, DerivedWeights, part};
use super::{Matcher, Site};

/// Joined weights stay within the least limit that WebGPU allows for a binding.
const MAX_BYTES: usize = 128 << 20;

/// What products must have in common.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    op: Op,
    left: ValueId,
    /// The axis of the weights along which their columns count.
    axis: usize,
    /// The types of the weights, with no columns.
    types: Vec<TensorType>,
}

struct Member {
    product: NodeId,
    columns: usize,
    /// One tensor, or for a quantised product also the scales and the zero points.
    weights: Vec<HostTensor>,
    /// The node that adds the bias, and the bias.
    bias: Option<(NodeId, Bytes)>,
    /// The other elementwise node that is the product's only user, and so could be its epilogue.
    follower: Option<NodeId>,
}

pub(super) fn products(
    graph: &mut Graph,
    registry: &Registry,
    derived: &DerivedWeights,
) -> Result<()> {
    for (kind, members) in groups(Matcher { graph, registry }) {
        let followers: HashSet<_> = members
            .iter()
            .filter_map(|member| member.follower)
            .collect();
        let bytes: usize = members
            .iter()
            .map(|member| member.weights[0].bytes().len())
            .sum();
        // Each follower becomes a kernel of its own, and there must not be more kernels than before.
        if members.len() > followers.len().max(1) && bytes <= MAX_BYTES {
            join(
                &mut Site {
                    graph,
                    registry,
                    id: members[0].product,
                },
                kind,
                &members,
                derived,
            )?;
        }
    }
    Ok(())
}

fn groups(matcher: Matcher<'_>) -> HashMap<Kind, Vec<Member>> {
    let graph = matcher.graph;
    let schedule = matcher.graph.schedule();
    let is_elementwise = |&&id: &&NodeId| {
        matches!(graph[id].op, Op::Map(_)) && !matcher.registry.is_overridden(&graph[id].op)
    };
    let inputs = |&id: &NodeId| graph[id].inputs.iter().map(move |&input| (input, id));
    let elementwise_users: HashMap<_, _> = schedule
        .iter()
        .filter(is_elementwise)
        .flat_map(inputs)
        .collect();

    let mut groups: HashMap<Kind, Vec<Member>> = HashMap::new();
    for id in schedule {
        let Some((kind, weights)) = constant_product(matcher, &graph[id]) else {
            continue;
        };
        let result = graph[id].outputs[0];
        let columns = weights[0].shape()[kind.axis];
        let is_only_user = |user: &NodeId| {
            graph.uses(result)
                == graph[*user]
                    .inputs
                    .iter()
                    .filter(|&&input| input == result)
                    .count()
        };
        let user = elementwise_users.get(&result).copied().filter(is_only_user);
        let bias = user.and_then(|user| Some((user, bias(graph, &graph[user], result)?)));
        let follower = user.filter(|_| bias.is_none());
        // Kernels move four elements at once only from a multiple of four, and an output must be dense.
        let end = bias
            .as_ref()
            .map_or(result, |(user, _)| graph[*user].outputs[0]);
        if columns.is_multiple_of(4) && !graph.outputs().contains(&end) {
            groups.entry(kind).or_default().push(Member {
                product: id,
                columns,
                weights,
                bias,
                follower,
            });
        }
    }
    groups
}

/// A weight that is used elsewhere too does not count, since it would be on the device twice.
fn constant_product(matcher: Matcher<'_>, node: &Node) -> Option<(Kind, Vec<HostTensor>)> {
    let (weights, axis) = match (&node.op, &node.inputs[..]) {
        (op, _) if op.is_fused() || matcher.registry.is_overridden(op) => return None,
        (Op::MatMul { .. }, [_, right]) if matcher.shape(*right).rank() == 2 => {
            match matcher.private(*right) {
                Some(view) if view.op == Op::View(View::moving(1, 0, 2)) => (&view.inputs[..], 0),
                _ => (&node.inputs[1..], 1),
            }
        }
        (Op::QuantisedMatMul { .. }, [_, weights @ ..]) => (weights, 0),
        _ => return None,
    };
    let (weights, uses): (Vec<_>, Vec<_>) = weights
        .iter()
        .map(|&weight| constant(matcher, weight))
        .collect::<Option<_>>()?;
    if uses[0] > 1 || weights[0].bytes().is_empty() {
        return None;
    }
    let types = weights
        .iter()
        .map(|x| TensorType::new(x.dtype(), x.shape().with(axis, 0)))
        .collect();
    Some((
        Kind {
            op: node.op.clone(),
            left: node.inputs[0],
            axis,
            types,
        },
        weights,
    ))
}

/// The constant of which `value` is at most a reshape, in that shape, and the number of its uses.
fn constant(matcher: Matcher<'_>, value: ValueId) -> Option<(HostTensor, usize)> {
    let data = match matcher.private(value) {
        Some(Node {
            op: Op::View(View::Reshape(_)),
            inputs,
            ..
        }) => inputs[0],
        _ => value,
    };
    let Origin::Constant(stored) = matcher.graph.origin(data) else {
        return None;
    };
    let reshaped =
        HostTensor::from_bytes(matcher.graph.ty(value).clone(), stored.bytes().clone()).ok()?;
    Some((reshaped, matcher.graph.uses(data)))
}

/// The constant, if the node adds one value to each column of `product`.
fn bias(graph: &Graph, node: &Node, product: ValueId) -> Option<Bytes> {
    let other = *node.inputs.iter().find(|&&input| input != product)?;
    let Origin::Constant(bias) = graph.origin(other) else {
        return None;
    };
    let shape = &graph.ty(product).shape;
    (node.op == Op::Map(plus_bias()) && bias.shape()[..] == shape[shape.rank() - 1..])
        .then(|| bias.bytes().clone())
}

fn plus_bias() -> Expr {
    Expr::IDENTITY.then(Function::Add, Arg::Input(1))
}

/// Adds the joined product before the first member, and makes each member a slice of it.
fn join(
    site: &mut Site<'_>,
    kind: Kind,
    members: &[Member],
    derived: &DerivedWeights,
) -> Result<()> {
    let Kind {
        mut op,
        left,
        axis,
        types,
    } = kind;
    let result = site.graph.ty(site.node().outputs[0]).clone();
    let mut inputs = vec![left];
    for index in 0..types.len() {
        let parts = members
            .iter()
            .map(|member| part(&member.weights[index]))
            .collect();
        inputs.push(
            site.graph
                .constant(derived.get(Derivation::Join(axis), parts)?),
        );
    }
    if matches!(op, Op::MatMul { .. }) && axis == 0 {
        inputs[1] = site.view(inputs[1], View::moving(1, 0, 2))?;
    }
    if members.iter().any(|member| member.bias.is_some()) {
        let part = |member: &Member| {
            (
                TensorType::new(result.dtype, [member.columns]),
                member.bias.as_ref().map(|(_, bias)| bias.clone()),
            )
        };
        inputs.push(
            site.graph
                .constant(derived.get(Derivation::Join(0), members.iter().map(part).collect())?),
        );
        op = op.with_epilogue(plus_bias()).unwrap_or(op);
    }

    let whole = site.add(op, inputs)?;
    let mut start = 0;
    for member in members {
        let slice = View::Slice {
            axis: result.shape.rank() - 1,
            start,
            size: member.columns,
            step: 1,
        };
        let last = member
            .bias
            .as_ref()
            .map_or(member.product, |(node, _)| *node);
        site.graph.replace(last, Op::View(slice), vec![whole])?;
        start += member.columns;
    }
    Ok(())
}
