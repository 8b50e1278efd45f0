//! How deep and how long a run may go, which is what stops a model that never ends.

use std::collections::HashMap;

use kernscope_graph::check_visits;
use kernscope_tensor::{Error, Result, ensure, error};

use crate::graph::{FunctionDef, GraphDef, ModelDef, PlacedNode};

/// How deeply functions and subgraphs may nest. Protobuf's limit of 100 nested messages allows little more.
pub(crate) const MAX_DEPTH: usize = 30;

pub(crate) fn too_deep() -> Error {
    error!(
        Unsupported,
        "functions and subgraphs may nest at most {MAX_DEPTH} deep"
    )
}

/// Refuses functions that call themselves or expand past the limit, without expanding them.
pub(crate) fn check_functions(model: &ModelDef) -> Result<()> {
    let mut counter = NodeCounter {
        model,
        open: Vec::new(),
        counted: HashMap::new(),
    };
    check_visits(counter.of_graph(&model.graph)?)
}

/// Shows each node of a model to `see`, unless all its branches together are past the limits of a run.
pub(crate) fn expand_within_limits(
    model: &ModelDef,
    mut see: impl FnMut(&PlacedNode<'_>),
) -> Result<()> {
    let mut visits = 0;
    model.expand(&mut |placed| {
        if placed.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        visits += 1;
        see(placed);
        check_visits(visits)
    })
}

/// Counts the nodes that a graph has once its functions are inlined.
struct NodeCounter<'a> {
    model: &'a ModelDef,
    /// The functions that are being counted, outermost first.
    open: Vec<*const FunctionDef>,
    /// The functions that have been, with their counts.
    counted: HashMap<*const FunctionDef, usize>,
}

impl NodeCounter<'_> {
    /// The nodes that every run of a graph goes through. Those of its subgraphs may be skipped.
    fn of_graph(&mut self, graph: &GraphDef) -> Result<usize> {
        let mut nodes = graph.nodes.len();
        for node in &graph.nodes {
            for subgraph in node.subgraphs() {
                self.of_graph(subgraph)?;
            }
            if let Some(function) = self.model.function(node) {
                nodes = nodes.saturating_add(self.of_function(function, &node.op)?);
            }
        }
        Ok(nodes)
    }

    fn of_function(&mut self, function: &FunctionDef, name: &str) -> Result<usize> {
        let key = std::ptr::from_ref(function);
        let place = format_args!("function '{}'", name.escape_debug());
        if let Some(&nodes) = self.counted.get(&key) {
            return Ok(nodes);
        }
        ensure!(
            !self.open.contains(&key),
            "{place} calls itself, which ONNX forbids"
        );
        if self.open.len() == MAX_DEPTH {
            return Err(too_deep().at(place));
        }
        self.open.push(key);
        let nodes = self.of_graph(&function.body)?;
        self.open.pop();
        check_visits(nodes)
            .map_err(|error| error.at(format_args!("{place} expands to {nodes} nodes")))?;
        self.counted.insert(key, nodes);
        Ok(nodes)
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{model, run_proto, tensors};
    use crate::proto::{FunctionProto, ModelProto};

    /// `my::F0` calls `my::F1` so many times, and so on. The last function is the given node.
    fn tower(height: usize, calls: usize, last: &str) -> ModelProto {
        let function = |level: usize| {
            let mut body: Vec<_> = (0..calls)
                .map(|call| format!("v{} = my::F{} v{call}", call + 1, level + 1))
                .collect();
            body.push(format!("r = Identity v{calls}"));
            let body = if level < height {
                body.iter().map(String::as_str).collect()
            } else {
                vec![last]
            };
            FunctionProto {
                name: format!("F{level}"),
                domain: "my".into(),
                input: vec!["v0".into()],
                output: vec!["r".into()],
                node: model(17, &[], &body, &[]).graph.unwrap().node,
                ..FunctionProto::default()
            }
        };
        let functions = (0..=height).map(function).collect();
        ModelProto {
            functions,
            ..model(17, &["x i32[]"], &["y = my::F0 x"], &["y"])
        }
    }

    #[test]
    fn functions_that_would_never_end_are_refused_before_they_are_expanded() {
        assert_eq!(
            run_proto(&tower(29, 1, "r = Neg v0"), "i32[] 7"),
            Ok(tensors("i32[] -7"))
        );
        let cases = [
            (
                tower(3, 1, "r = my::F1 v0"),
                "function 'F1' calls itself, which ONNX forbids",
            ),
            (
                tower(10_000, 1, "r = Neg v0"),
                "function 'F30': functions and subgraphs may nest at most 30 deep",
            ),
            (
                tower(29, 2, "r = Neg v0"),
                "function 'F11' expands to 1048573 nodes: a run may go through at most",
            ),
        ];
        for (proto, start) in cases {
            let message = run_proto(&proto, "i32[] 7").unwrap_err().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
