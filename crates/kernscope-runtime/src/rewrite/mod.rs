//! Rewrites that make a graph cheaper to run. Each goes through [`Graph::replace`].

mod channels;
mod fuse;
mod gelu;
mod matcher;
mod norm;
mod precision;
mod repack;
mod repeats;
mod scalars;

pub(crate) use channels::move_channels_last;
use kernscope_graph::{Graph, Node, Op, ValueId};
use kernscope_registry::Registry;
use kernscope_tensor::Result;
use matcher::Matcher;
pub(crate) use precision::{HalfWeights, narrow_products};
pub(crate) use repack::Repacked;

/// Another way to compute a node's outputs: an op and its inputs.
type Replacement = (Op, Vec<ValueId>);

/// Looks at one node, and proposes a replacement if it can do better.
type Rule = fn(Matcher<'_>, &Node) -> Option<Replacement>;

/// Patterns are recognised while each function is still a node of its own, and fusion comes last.
const PASSES: [Rule; 5] =
    [scalars::inline, norm::recognise, gelu::recognise, fuse::merge_maps, fuse::into_epilogue];

pub(crate) fn optimise(graph: &mut Graph, registry: &Registry) -> Result<()> {
    repeats::merge(graph)?;
    for rule in PASSES {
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
