//! Tells, before any input is known, whether a graph can be lowered.

use std::collections::BTreeMap;

use kernscope_graph::CustomOp;
use kernscope_tensor::{ErrorKind, Result, bail};

use super::Implementation;
use crate::graph::{AttributeValue, GraphDef, ModelDef, NodeDef};
use crate::limits;
use crate::tensor::dtype;

/// A later opset may change what an operator means, so it is refused rather than guessed at.
const NEWEST_OPSET: i64 = 29;

/// ONNX Runtime's highest optimisation level rewrites convolutions and pools into this domain.
const NCHWC_DOMAIN: &str = "com.microsoft.nchwc";

pub(crate) fn check_supported(model: &ModelDef, custom_ops: &[CustomOp]) -> Result<()> {
    let nodes = model
        .graphs()
        .into_iter()
        .flat_map(|(graph, _)| &graph.nodes);
    let unknown: Vec<_> = nodes
        .filter(|node| Implementation::find(node, model, custom_ops).is_none())
        .collect();
    check_operators(&unknown)?;
    limits::check_functions(model)?;
    for (graph, opset) in model.graphs() {
        check_graph(graph, opset)?;
    }
    Ok(())
}

/// The nodes whose operator is unknown, and those that make a value of an unsupported type.
pub(crate) fn unsupported_nodes<'a>(
    model: &'a ModelDef,
    custom_ops: &[CustomOp],
) -> Vec<&'a NodeDef> {
    let mut unsupported = Vec::new();
    for (graph, _) in model.graphs() {
        for node in &graph.nodes {
            let is_unknown = Implementation::find(node, model, custom_ops).is_none();
            if is_unknown || check_result_type(graph, node).is_err() {
                unsupported.push(node);
            }
        }
    }
    unsupported
}

/// Refuses a cast to a type such as a string, and a constant of one, unless nothing reads the result.
fn check_result_type(graph: &GraphDef, node: &NodeDef) -> Result<()> {
    let is_read = node.outputs.iter().any(|name| graph.is_read_from(0, name));
    if node.domain.is_some() || !is_read {
        return Ok(());
    }
    for (name, value) in &node.attributes {
        match (node.op.as_str(), name.as_str(), value) {
            ("Cast", "to", &AttributeValue::Int(code)) => {
                dtype(code)?;
            }
            ("Constant", "value", AttributeValue::Unreadable(error))
                if error.kind() == ErrorKind::Unsupported =>
            {
                return Err(error.clone());
            }
            ("Constant", "value_string" | "value_strings", _) => {
                bail!(Unsupported, "the element type string is not supported")
            }
            _ => {}
        }
    }
    Ok(())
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
        _ => graph.check_types()?,
    }
    for node in &graph.nodes {
        let name = node.name.escape_debug();
        check_result_type(graph, node)
            .map_err(|error| error.at(format_args!("node '{name}' ({})", node.op)))?;
    }
    Ok(())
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
    fn a_cast_to_strings_is_listed_and_refused_on_loading() {
        let model =
            fixture::load(&["x f32[1]"], &["text = Cast to=8 x", "y = Cast to=1 text"]).unwrap();
        let listed: Vec<_> = model
            .unsupported_nodes(&[])
            .into_iter()
            .map(|node| node.name)
            .collect();
        assert_eq!(listed, ["Cast#0"]);
        assert_eq!(
            model.check_supported(&[]).unwrap_err().to_string(),
            "node 'Cast#0' (Cast): the element type string is not supported"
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
