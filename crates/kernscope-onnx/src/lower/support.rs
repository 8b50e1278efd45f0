//! Tells, before any input is known, whether a graph can be lowered.

use std::collections::BTreeMap;

use kernscope_graph::CustomOp;
use kernscope_tensor::{Result, bail};

use super::Implementation;
use crate::graph::{GraphDef, ModelDef, NodeDef};
use crate::limits;

/// A later opset may change what an operator means, so it is refused rather than guessed at.
const NEWEST_OPSET: i64 = 29;

/// ONNX Runtime's highest optimisation level rewrites convolutions and pools into this domain.
const NCHWC_DOMAIN: &str = "com.microsoft.nchwc";

pub(crate) fn check_supported(model: &ModelDef, custom_ops: &[CustomOp]) -> Result<()> {
    check_operators(&unsupported_nodes(model, custom_ops))?;
    limits::check_functions(model)?;
    for (graph, opset) in model.graphs() {
        check_graph(graph, opset)?;
    }
    Ok(())
}

pub(crate) fn unsupported_nodes<'a>(
    model: &'a ModelDef,
    custom_ops: &[CustomOp],
) -> Vec<&'a NodeDef> {
    let nodes = model
        .graphs()
        .into_iter()
        .flat_map(|(graph, _)| &graph.nodes);
    nodes
        .filter(|node| Implementation::find(node, model, custom_ops).is_none())
        .collect()
}

fn check_graph(graph: &GraphDef, opset: Option<i64>) -> Result<()> {
    match opset {
        Some(opset) if opset > NEWEST_OPSET => {
            bail!(
                Unsupported,
                "opset {opset} is not supported; export the model with {NEWEST_OPSET} or earlier"
            )
        }
        None if graph.nodes.iter().any(|node| node.domain.is_none()) => {
            bail!(
                Invalid,
                "the model uses ONNX's own operators, but does not name their opset"
            )
        }
        _ => graph.check_types(),
    }
}

fn check_operators(unsupported: &[&NodeDef]) -> Result<()> {
    let is_for_one_processor = |node: &&&NodeDef| node.domain.as_deref() == Some(NCHWC_DOMAIN);
    if let Some(node) = unsupported.iter().find(is_for_one_processor) {
        bail!(
            Unsupported,
            "node '{}' is of the domain {NCHWC_DOMAIN}, whose layout suits only the processor that ONNX Runtime \
             optimised the file for; save the model at a lower optimisation level, such as ORT_ENABLE_EXTENDED",
            node.name.escape_debug()
        );
    }
    let mut uses: BTreeMap<_, Vec<&NodeDef>> = BTreeMap::new();
    for node in unsupported {
        uses.entry((&node.domain, &node.op)).or_default().push(node);
    }
    let descriptions: Vec<_> = uses
        .values()
        .map(|nodes| describe(nodes[0], nodes.len()))
        .collect();
    match &descriptions[..] {
        [] => Ok(()),
        [only] => bail!(
            Unsupported,
            "the model uses an unsupported operator: {only}"
        ),
        all => bail!(
            Unsupported,
            "the model uses {} unsupported operators: {}",
            all.len(),
            all.join(", ")
        ),
    }
}

fn describe(example: &NodeDef, count: usize) -> String {
    let op = example.op.escape_debug();
    let name = example.name.escape_debug();
    let domain = example
        .domain
        .as_deref()
        .unwrap_or("ai.onnx")
        .escape_debug();
    match count {
        1 => format!("{op} ({domain}; 1 node, '{name}')"),
        _ => format!("{op} ({domain}; {count} nodes, such as '{name}')"),
    }
}

#[cfg(test)]
mod tests {
    use kernscope_tensor::ErrorKind;

    use crate::fixture;

    #[test]
    fn all_unsupported_operators_are_listed_at_once() {
        let nodes = [
            "a = Frob x",
            "b = com.example::Relu a",
            "c = Relu b",
            "y = Frob c",
        ];
        let error = fixture::load(&["x f32[1]"], &nodes)
            .unwrap()
            .check_supported(&[])
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_eq!(
            error.to_string(),
            "the model uses 2 unsupported operators: Frob (ai.onnx; 2 nodes, such as 'Frob#0'), \
             Relu (com.example; 1 node, 'Relu#1')"
        );
    }

    #[test]
    fn a_layout_for_one_processor_gets_advice() {
        let advice = "save the model at a lower optimisation level";
        fixture::assert_errors(&[("com.microsoft.nchwc::ReorderInput-17", "f32[] 1", advice)]);
    }

    #[test]
    fn a_later_opset_is_refused_by_number() {
        fixture::assert_errors(&[("Relu-99", "f32[] 1", "opset 99 is not supported")]);
    }
}
