//! Finds the range of an input that picks entries of a table, so that valid values can be made up for it.

use std::collections::HashMap;

use kernscope_tensor::{DType, Shape};

use crate::graph::{AttributeValue, GraphDef, NodeDef};
use crate::port::Dim;

/// Operators whose results hold only values of their first input.
const PASS_THROUGH: &[&str] = &[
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
    let found: Vec<_> = graph
        .inputs
        .iter()
        .map(|input| bounds.get(&input.name).copied())
        .collect();
    for (input, bound) in graph.inputs.iter_mut().zip(found) {
        if input.dtype.is_some_and(DType::is_integer) {
            input.index_bound = bound;
        }
    }
}

/// The bound of each value that has one. Going backwards finds them all in one pass.
fn bounds(graph: &GraphDef) -> HashMap<&String, usize> {
    let shapes = declared_shapes(graph);
    let mut bounds = HashMap::<_, usize>::new();
    for node in graph
        .nodes
        .iter()
        .rev()
        .filter(|node| node.is_any_of(PASS_THROUGH))
    {
        let passed_on = node
            .outputs
            .iter()
            .filter_map(|output| bounds.get(output))
            .min()
            .copied();
        let indexed = table_length(&shapes, node).filter(|_| node.op == "Gather");
        // The first input is the one that is passed on, and the second holds the indices.
        for (name, bound) in node.inputs.iter().zip([passed_on, indexed]) {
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
        Some(&AttributeValue::Int(axis)) => axis as isize,
        _ => 0,
    };
    let shape = shapes.get(gather.inputs.first()?)?;
    Some(shape[shape.axis(axis).ok()?]).filter(|&length| length > 0)
}

/// The shapes that the file states. A size that is not fixed is zero.
fn declared_shapes(graph: &GraphDef) -> HashMap<&String, Shape> {
    let mut shapes = HashMap::new();
    for (name, weight) in &graph.initializers {
        if let Ok(weight) = weight {
            shapes.insert(name, weight.shape().clone());
        }
    }
    for node in graph
        .nodes
        .iter()
        .filter(|node| node.is_any_of(&["Constant"]))
    {
        if let Some(AttributeValue::Tensor(value)) = node.attributes.get("value")
            && let Some(name) = node.outputs.first()
        {
            shapes.insert(name, value.shape().clone());
        }
    }
    for input in &graph.inputs {
        if let Some(dims) = &input.dims {
            shapes.insert(&input.name, dims.iter().map(Dim::fixed_or_zero).collect());
        }
    }
    shapes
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
