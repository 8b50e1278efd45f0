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
/// Operators whose result has the shape of their first input, and which stand between a weight and its use.
const KEEP_SHAPE: &[&str] = &["Cast", "DequantizeLinear", "Identity"];

/// For each value that has one, the length of the shortest table that it indexes.
type Bounds<'a> = HashMap<&'a str, usize>;

/// Gives each integer input the length of the shortest table that a `Gather` indexes with its values.
pub(crate) fn bound_inputs(graph: &mut GraphDef) {
    let bounds = bounds(graph, None);
    let found: Vec<_> = graph
        .inputs
        .iter()
        .map(|input| bounds.get(input.name.as_str()).copied())
        .collect();
    for (input, bound) in graph.inputs.iter_mut().zip(found) {
        if input.dtype.is_some_and(DType::is_integer) {
            input.index_bound = bound;
        }
    }
}

/// The bounds of a graph's values, and of those that it captures. Going backwards finds them all in one pass.
fn bounds<'a>(graph: &'a GraphDef, outer: Option<&DeclaredShapes<'_>>) -> Bounds<'a> {
    let shapes = DeclaredShapes::of(graph, outer);
    let mut bounds = Bounds::new();
    for node in graph.nodes.iter().rev() {
        for subgraph in node.subgraphs() {
            for (name, bound) in self::bounds(subgraph, Some(&shapes)) {
                if subgraph.captures(name) {
                    tighten(&mut bounds, name, bound);
                }
            }
        }
        if !node.is_any_of(PASS_THROUGH) {
            continue;
        }
        let passed_on = node
            .outputs
            .iter()
            .filter_map(|output| bounds.get(output.as_str()))
            .min()
            .copied();
        let indexed = table_length(&shapes, node).filter(|_| node.op == "Gather");
        // The first input is the one that is passed on, and the second holds the indices.
        for (name, bound) in node.inputs.iter().zip([passed_on, indexed]) {
            if let Some(bound) = bound {
                tighten(&mut bounds, name, bound);
            }
        }
    }
    bounds
}

fn tighten<'a>(bounds: &mut Bounds<'a>, name: &'a str, bound: usize) {
    let known = bounds.entry(name).or_insert(bound);
    *known = bound.min(*known);
}

fn table_length(shapes: &DeclaredShapes<'_>, gather: &NodeDef) -> Option<usize> {
    let axis = match gather.attributes.get("axis") {
        Some(&AttributeValue::Int(axis)) => axis as isize,
        _ => 0,
    };
    let shape = shapes.get(gather.inputs.first()?)?;
    Some(shape[shape.axis(axis).ok()?]).filter(|&length| length > 0)
}

/// The shapes that the file states in a graph and in those around it. A size that is not fixed is zero.
struct DeclaredShapes<'a> {
    own: HashMap<&'a str, Shape>,
    outer: Option<&'a DeclaredShapes<'a>>,
}

impl<'a> DeclaredShapes<'a> {
    fn of(graph: &'a GraphDef, outer: Option<&'a Self>) -> Self {
        let mut shapes = Self {
            own: HashMap::new(),
            outer,
        };
        for (name, weight) in &graph.initializers {
            if let Ok(weight) = weight {
                shapes.own.insert(name, weight.shape().clone());
            }
        }
        for input in &graph.inputs {
            if let Some(dims) = &input.dims {
                let shape = dims.iter().map(Dim::fixed_or_zero).collect();
                shapes.own.insert(&input.name, shape);
            }
        }
        for node in &graph.nodes {
            if let Some(name) = node.outputs.first()
                && let Some(shape) = shapes.of_result(node)
            {
                shapes.own.insert(name, shape);
            }
        }
        shapes
    }

    fn of_result(&self, node: &NodeDef) -> Option<Shape> {
        if node.is_any_of(KEEP_SHAPE) {
            return self.get(node.inputs.first()?).cloned();
        }
        match node.attributes.get("value") {
            Some(AttributeValue::Tensor(value)) if node.is_any_of(&["Constant"]) => {
                Some(value.shape().clone())
            }
            _ => None,
        }
    }

    fn get(&self, name: &str) -> Option<&Shape> {
        self.own.get(name).or_else(|| self.outer?.get(name))
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture;

    #[test]
    fn the_shortest_table_bounds_an_input_through_views_and_casts() {
        let cases: [(&[&str], Option<usize>); 7] = [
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
            (&["t = Cast table to=10", "y = Gather t ids"], Some(3)),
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
