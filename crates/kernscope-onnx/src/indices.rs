//! Finds the range of an input that picks entries of a table, so that valid values can be made up for it.

use std::collections::HashSet;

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

/// The length of the shortest table that a `Gather` indexes with the values of an integer input.
pub(crate) fn bound(graph: &GraphDef, input: &Port) -> Option<usize> {
    input.dtype.filter(|&dtype| DType::is_integer(dtype))?;
    let mut carried = HashSet::from([&input.name]);
    let mut lengths = Vec::new();
    for node in &graph.nodes {
        let reads = |index: usize| node.inputs.get(index).is_some_and(|name| carried.contains(name));
        if node.is_any_of(&["Gather"]) && reads(1) {
            lengths.extend(table_length(graph, node));
        }
        if node.is_any_of(CARRIERS) && reads(0) {
            carried.extend(&node.outputs);
        }
    }
    lengths.into_iter().min()
}

fn table_length(graph: &GraphDef, gather: &NodeDef) -> Option<usize> {
    let axis = match gather.attributes.get("axis") {
        Some(&Attribute::Int(axis)) => axis as isize,
        _ => 0,
    };
    let shape = declared_shape(graph, gather.inputs.first()?)?;
    Some(shape[shape.axis(axis).ok()?]).filter(|&length| length > 0)
}

/// The shape of a value, if the file states it. A size that is not fixed is zero.
fn declared_shape(graph: &GraphDef, name: &String) -> Option<Shape> {
    if let Some(initializer) = graph.initializers.get(name) {
        return initializer.as_ref().ok().map(|table| table.shape().clone());
    }
    if let Some(input) = graph.inputs.iter().find(|input| input.name == *name) {
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 0 };
        return Some(input.dims.as_ref()?.iter().map(size).collect());
    }
    let constant =
        graph.nodes.iter().find(|node| node.is_any_of(&["Constant"]) && node.outputs.contains(name))?;
    match constant.attributes.get("value")? {
        Attribute::Tensor(table) => Some(table.shape().clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture;

    #[test]
    fn the_shortest_table_bounds_an_input_through_views_and_casts() {
        let cases: [(&[&str], Option<usize>); 6] = [
            (&["y = Gather table ids"], Some(3)),
            (&["y = Gather table ids axis=-1"], Some(2)),
            (&["a = Cast ids to=6", "b = Flatten a", "y = Gather table b", "z = Gather given a"], Some(3)),
            (&["y = Gather given ids"], Some(50)),
            (&["c = Constant value=f32[4]:1:2:3:4", "y = Gather c ids"], Some(4)),
            (&["a = Neg ids", "y = Gather table a"], None),
        ];
        for (nodes, expected) in cases {
            let model =
                fixture::load(&["ids i64[n]", "table f32[3,2] 1 2 3 4 5 6", "given f32[50,d]"], nodes);
            assert_eq!(model.unwrap().inputs()[0].index_bound, expected, "{nodes:?}");
        }
    }
}
