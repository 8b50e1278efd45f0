//! Rewrites that make a graph cheaper to run. Each goes through [`Graph::replace`].

mod attention;
mod chain;
mod channels;
mod derived;
mod fuse;
mod gelu;
mod join;
mod matcher;
mod norm;
mod precision;
mod repeats;
mod rotary;
mod scalars;
mod site;
mod unfused;

pub(crate) use channels::move_channels_last;
pub(crate) use derived::DerivedWeights;
use kernscope_graph::{Expr, Graph, Node, Op, ValueId};
use kernscope_registry::Registry;
use kernscope_tensor::Result;
use matcher::Matcher;
pub(crate) use precision::narrow_products;
use site::Site;
pub(crate) use unfused::why_unfused;

/// Another way to compute a node's outputs: an op and its inputs.
type Replacement = (Op, Vec<ValueId>);

/// Looks at one node, and proposes a replacement if it can do better.
type Rule = fn(Matcher<'_>, &Node) -> Option<Replacement>;

/// A rule that adds nodes, and so makes the change itself.
type Edit = fn(&mut Site<'_>) -> Result<()>;

/// Finds the larger ops that a model spells out. This comes first, while each function is a node of its own.
pub(crate) fn recognise(
    graph: &mut Graph,
    registry: &Registry,
    derived: &DerivedWeights,
) -> Result<()> {
    apply(&[scalars::inline], graph, registry)?;
    repeats::merge(graph)?;
    apply(&[norm::recognise, gelu::recognise], graph, registry)?;
    let attention = [
        attention::recognise,
        attention::absorb_scales,
        attention::share_heads,
        attention::absorb_transpose,
    ];
    edit(&attention, graph, registry)?;
    edit(&[rotary::swap_by_view], graph, registry)?;
    apply(&[fuse::merge_maps], graph, registry)?;
    join::products(graph, registry, derived)
}

/// Moves elementwise work into the kernels around it.
pub(crate) fn fuse(graph: &mut Graph, registry: &Registry) -> Result<()> {
    apply(&[fuse::merge_maps, fuse::into_epilogue], graph, registry)?;
    edit(&[fuse::across_reshapes], graph, registry)?;
    apply(&[fuse::into_prologue, chain::into_product], graph, registry)
}

/// Whether an op must run as its parts, because no kernel computes it whole or a user's kernel takes a part.
pub(crate) fn decomposes(registry: &Registry, op: &Op) -> bool {
    if registry.is_overridden(op) {
        return op.is_fused();
    }
    let parts = [
        Op::MatMul {
            epilogue: Expr::IDENTITY,
        },
        Op::Softmax { axis: 0 },
    ];
    op.is_composite() && !registry.handles(op)
        || matches!(op, Op::Attention { .. })
            && parts.iter().any(|part| registry.is_overridden(part))
}

fn apply(rules: &[Rule], graph: &mut Graph, registry: &Registry) -> Result<()> {
    for rule in rules {
        // Going from the outputs backwards lets a node absorb both arms of a diamond, and then its head.
        for id in graph.schedule().into_iter().rev() {
            while graph.is_live(id)
                && !registry.is_overridden(&graph[id].op)
                && let Some((op, inputs)) = rule(Matcher { graph, registry }, &graph[id])
            {
                graph.replace(id, op, inputs)?;
            }
        }
    }
    Ok(())
}

fn edit(edits: &[Edit], graph: &mut Graph, registry: &Registry) -> Result<()> {
    for edit in edits {
        for id in graph.schedule() {
            if graph.is_live(id) && !registry.is_overridden(&graph[id].op) {
                edit(&mut Site {
                    graph,
                    registry,
                    id,
                })?;
            }
        }
    }
    Ok(())
}
