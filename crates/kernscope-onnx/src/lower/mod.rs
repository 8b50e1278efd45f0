//! Turns a graph's nodes into calls of the tensor API.
//!
//! An operator is a row in the table of its family's file, and usually one function beside that table.
//! Lowerings are plain and one-to-one: recognising and fusing patterns is the planner's job.

mod activation;
mod arithmetic;
mod attention;
mod checks;
mod choice;
mod compaction;
mod creation;
mod custom;
mod detection;
mod determinant;
mod einsum;
mod fused;
mod indexing;
mod interpolation;
mod loss;
mod masks;
mod movement;
mod named_activation;
mod node;
mod normalisation;
mod padding;
mod patches;
mod pooling;
mod positions;
mod product;
mod quantised;
mod recurrent;
mod reduction;
mod regions;
mod resizing;
mod sampling;
mod selection;
mod shaping;
mod signal;
mod sorting;
mod support;
mod tabulate;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::{Builder, CustomOp, Function, Operand, Recorder, Tensor};
use kernscope_tensor::{DType, Result, bail, error};
use node::Node;
pub(crate) use support::check_supported;

use crate::graph::{GraphDef, NodeDef};

/// How an operator of ONNX's own domain is lowered.
#[derive(Clone, Copy)]
enum Lowering {
    /// It is this elementwise function of all its inputs.
    Map(Function),
    /// This function gives its only output.
    One(fn(&Node) -> Result<Tensor>),
    /// This function gives its outputs.
    Many(fn(&Node) -> Result<Vec<Tensor>>),
}

/// Operators by their names in ONNX.
type Table = &'static [(&'static str, Lowering)];

const FAMILIES: [Table; 28] = [
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    compaction::OPERATORS,
    creation::OPERATORS,
    detection::OPERATORS,
    determinant::OPERATORS,
    einsum::OPERATORS,
    fused::OPERATORS,
    indexing::OPERATORS,
    loss::OPERATORS,
    masks::OPERATORS,
    movement::OPERATORS,
    normalisation::OPERATORS,
    padding::OPERATORS,
    patches::OPERATORS,
    pooling::OPERATORS,
    product::OPERATORS,
    quantised::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    regions::OPERATORS,
    resizing::OPERATORS,
    sampling::OPERATORS,
    shaping::OPERATORS,
    signal::OPERATORS,
    sorting::OPERATORS,
    window::OPERATORS,
];

/// What computes a node.
enum Implementation<'a> {
    Standard(Lowering),
    Custom(&'a CustomOp),
}

impl<'a> Implementation<'a> {
    fn find(node: &NodeDef, custom_ops: &'a [CustomOp]) -> Option<Self> {
        match &node.domain {
            Some(domain) => custom::find(domain, &node.op, custom_ops).map(Self::Custom),
            None => {
                FAMILIES.into_iter().flatten().find(|row| row.0 == node.op).map(|row| Self::Standard(row.1))
            }
        }
    }

    fn apply(self, node: &Node) -> Result<Vec<Tensor>> {
        match self {
            Self::Standard(Lowering::Map(function)) => {
                let operands: Vec<_> = node.inputs()?.into_iter().map(Operand::from).collect();
                Ok(vec![Tensor::map(function, &operands)?])
            }
            Self::Standard(Lowering::One(lower)) => Ok(vec![lower(node)?]),
            Self::Standard(Lowering::Many(lower)) => lower(node),
            Self::Custom(op) => custom::apply(op, node),
        }
    }
}

/// The tensors that a graph has defined so far, by name.
type Values<'g> = HashMap<&'g str, Tensor>;

/// What all the nodes of one lowering share.
pub(crate) struct Context<'a> {
    pub(crate) recorder: &'a Arc<Recorder>,
    pub(crate) opset: i64,
    pub(crate) custom_ops: &'a [CustomOp],
}

impl Context<'_> {
    /// Records a graph on one tensor for each of its inputs, and returns its outputs.
    pub(crate) fn graph(&self, graph: &GraphDef, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let names = graph.inputs.iter().map(|input| input.name.as_str());
        let mut values: Values<'_> = names.zip(inputs.iter().cloned()).collect();
        for (name, weight) in &graph.initializers {
            values.insert(name, self.recorder.clone().constant(weight.clone()?)?);
        }
        for node in &graph.nodes {
            let outputs = self.recorder.source(&node.name, &node.op, || self.node(graph, node, &values))?;
            values.extend(node.outputs.iter().map(String::as_str).zip(outputs));
        }
        graph.outputs.iter().map(|output| look_up(&values, &output.name).cloned()).collect()
    }

    fn node(&self, graph: &GraphDef, definition: &NodeDef, values: &Values<'_>) -> Result<Vec<Tensor>> {
        let input = |name: &String| (!name.is_empty()).then(|| look_up(values, name)).transpose();
        let node = Node::new(self, definition, definition.inputs.iter().map(input).collect::<Result<_>>()?);
        let implementation = Implementation::find(definition, self.custom_ops);
        let outputs =
            implementation.ok_or_else(|| error!(Unsupported, "it is not supported"))?.apply(&node)?;
        node.check_all_was_read()?;
        // Exporters name optional outputs that nothing reads, so only one that is read has to exist.
        if let Some(name) = definition.outputs.iter().skip(outputs.len()).find(|name| graph.is_read(name)) {
            bail!(Unsupported, "its output '{}' is not supported", name.escape_debug());
        }
        Ok(outputs)
    }
}

fn look_up<'v>(values: &'v Values<'_>, name: &str) -> Result<&'v Tensor> {
    values.get(name).ok_or_else(|| error!(Invalid, "nothing defines '{}'", name.escape_debug()))
}

/// Computes a formula of several steps in floats that are wide enough, and converts the result back.
///
/// A 16-bit float would overflow or lose its digits between the steps, and an integer has no roots.
fn in_wide_floats(x: &Tensor, formula: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let wide = if x.dtype().is_float() { x.dtype().arithmetic() } else { DType::F64 };
    formula(&x.cast(wide)?)?.cast(x.dtype())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fixture::{self, tensor};

    #[test]
    fn no_operator_has_two_rows() {
        let mut seen = HashSet::new();
        for (name, _) in FAMILIES.into_iter().flatten() {
            assert!(seen.insert(name), "{name} has two rows");
        }
    }

    #[test]
    fn an_unsupported_output_is_refused_only_if_it_is_read() {
        let run = |outputs: &str| {
            let model = fixture::load(&["x f32[1,1,2]"], &[&format!("{outputs} = Relu x")]);
            fixture::run(&model.unwrap(), &[tensor("f32[1,1,2] 1 2")], &[]).map_err(|error| error.to_string())
        };
        assert_eq!(run("y other"), Ok(vec![tensor("f32[1,1,2] 1 2")]));
        assert_eq!(run("other y").unwrap_err(), "node 'Relu#0' (Relu): its output 'y' is not supported");
    }
}
