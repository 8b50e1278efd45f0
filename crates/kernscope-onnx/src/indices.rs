//! Finds the range of an input that picks entries of a table, so that valid values can be made up for it.

use std::collections::HashMap;

use kernscope_tensor::{DType, Shape};

use crate::attribute::Attribute;
use crate::graph::{GraphDef, NodeDef};
use crate::{Dim, Port};

/// Operators whose results hold only values of their first input.
const CARRIERS: &[&str] = &[
    "Cast",
    "CastLike",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];

/// Gives each integer input the length of the shortest table that a `Gather` indexes with its values.
pub(crate) fn bound_inputs(graph: &mut GraphDef) {
    let bounds = bounds(graph);
    let bound = |input: &Port| {
        bounds
            .get(&input.name)
            .copied()
            .filter(|_| input.dtype.is_some_and(DType::is_integer))
    };
    let found: Vec<_> = graph.inputs.iter().map(bound).collect();
    graph
        .inputs
        .iter_mut()
        .zip(found)
        .for_each(|(input, bound)| input.index_bound = bound);
}

/// The bound of each value that has one. Going backwards finds them all in one pass.
fn bounds(graph: &GraphDef) -> HashMap<&String, usize> {
    let shapes = declared_shapes(graph);
    let mut bounds = HashMap::<_, usize>::new();
    for node in graph
        .nodes
        .iter()
        .rev()
        .filter(|node| node.is_any_of(CARRIERS))
    {
        let carried = node
            .outputs
            .iter()
            .filter_map(|output| bounds.get(output))
            .min()
            .copied();
        let indexed = table_length(&shapes, node).filter(|_| node.op == "Gather");
        for (name, bound) in node.inputs.iter().zip([carried, indexed]) {
            let Some(bound) = bound else { continue };
            bounds
                .entry(name)
                .and_modify(|known| *known = bound.min(*known))
                .or_insert(bound);
        }
    }
    bounds
}

fn table_length(shapes: &HashMap<&String, Shape>, gather: &NodeDef) -> Option<usize> {
    let axis = match gather.attributes.get("axis") {
        Some(&Attribute::Int(axis)) => axis as isize,
        _ => 0,
    };
    let shape = shapes.get(gather.inputs.first()?)?;
    Some(shape[shape.axis(axis).ok()?]).filter(|&length| length > 0)
}

/// The shapes that the file states. A size that is not fixed is zero.
fn declared_shapes(graph: &GraphDef) -> HashMap<&String, Shape> {
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 0 };
    let inputs = graph
        .inputs
        .iter()
        .filter_map(|input| Some((&input.name, input.dims.as_ref()?.iter().map(size).collect())));
    let weights = graph
        .initializers
        .iter()
        .filter_map(|(name, value)| Some((name, value.as_ref().ok()?)));
    let constants = graph
        .nodes
        .iter()
        .filter_map(|node| match node.attributes.get("value")? {
            Attribute::Tensor(value) if node.is_any_of(&["Constant"]) => {
                Some((node.outputs.first()?, value))
            }
            _ => None,
        });
    weights
        .chain(constants)
        .map(|(name, value)| (name, value.shape().clone()))
        .chain(inputs)
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::fixture;

    #[test]
    fn the_shortest_table_bounds_an_input_through_views_and_casts() {
        let cases: [(&[&str], Option<usize>); 6] = [
            (&["y = Gather table ids"], Some(3)),
            (&["y = Gather table ids axis=-1"], Some(2)),
            (
                &[
                    "a = Cast ids to=6",
                    "b = Flatten a",
                    "y = Gather table b",
                    "z = Gather given a",
                ],
                Some(3),
            ),
            (&["y = Gather given ids"], Some(50)),
            (
                &["c = Constant value=f32[4]:1:2:3:4", "y = Gather c ids"],
                Some(4),
            ),
            (&["a = Neg ids", "y = Gather table a"], None),
        ];
        for (nodes, expected) in cases {
            let model = fixture::load(
                &[
                    "ids i64[n]",
                    "table f32[3,2] 1 2 3 4 5 6",
                    "given f32[50,d]",
                ],
                nodes,
            );
            assert_eq!(
                model.unwrap().inputs()[0].index_bound,
                expected,
                "{nodes:?}"
            );
        }
    }
}
