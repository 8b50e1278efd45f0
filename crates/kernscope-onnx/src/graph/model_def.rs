//! A model's main graph together with the functions that the model defines for itself.

use std::collections::{BTreeMap, HashMap, HashSet};

use kernscope_tensor::Result;

use super::attribute::{self, AttributeValue};
use super::{GraphDef, NodeDef, non_standard_domain};
use crate::external::ExternalData;
use crate::proto::{FunctionProto, GraphProto, OperatorSetIdProto, ValueInfoProto};

#[derive(Clone)]
pub(crate) struct ModelDef {
    pub(crate) graph: GraphDef,
    /// The version of ONNX's own operators. A model that uses none of them need not name one.
    pub(crate) opset: Option<i64>,
    /// By name. Several may share one, in different domains or as overloads.
    functions: HashMap<String, Vec<FunctionDef>>,
    /// The main graph's outputs that are tensors inside its branches, loops and functions.
    pub(crate) kept_inside: HashSet<String>,
}

#[derive(Clone)]
pub(crate) struct FunctionDef {
    /// Its position among the file's functions.
    pub(crate) position: usize,
    domain: Option<String>,
    overload: String,
    pub(crate) body: GraphDef,
    pub(crate) opset: Option<i64>,
    /// The attributes that a call may leave out.
    pub(crate) defaults: BTreeMap<String, AttributeValue>,
    /// The names of its other attributes.
    without_default: Vec<String>,
}

impl ModelDef {
    pub(crate) fn decode(
        graph: GraphProto,
        opsets: Vec<OperatorSetIdProto>,
        function_protos: Vec<FunctionProto>,
        storage: &ExternalData,
    ) -> Result<Self> {
        let opset = standard_opset(opsets);
        let mut functions = HashMap::<_, Vec<_>>::new();
        for (position, proto) in function_protos.into_iter().enumerate() {
            let name = proto.name.clone();
            let function = FunctionDef::decode(proto, position, opset, storage)
                .map_err(|error| error.at(format_args!("function '{}'", name.escape_debug())))?;
            functions.entry(name).or_default().push(function);
        }
        let mut model = Self {
            graph: GraphDef::decode(graph, "", storage)?.closed()?,
            opset,
            functions,
            kept_inside: HashSet::new(),
        };
        let mut count = 0;
        model.edit_nodes(|node| {
            node.id = count;
            count += 1;
        });
        Ok(model)
    }

    /// All its functions, whether or not a node calls them.
    pub(crate) fn functions(&self) -> impl Iterator<Item = &FunctionDef> {
        self.functions.values().flatten()
    }

    pub(crate) fn has_function_named(&self, name: &str) -> bool {
        self.functions.contains_key(name)
    }

    /// The function that a node calls, if it calls one.
    pub(crate) fn function(&self, node: &NodeDef) -> Option<&FunctionDef> {
        let is_called = |function: &&FunctionDef| {
            function.domain == node.domain && function.overload == node.overload
        };
        self.functions.get(&node.op)?.iter().find(is_called)
    }

    /// Changes every node, with those of subgraphs and functions. `edit` must not change what a node reads.
    pub(crate) fn edit_nodes(&mut self, mut edit: impl FnMut(&mut NodeDef)) {
        self.graph.edit_nodes(&mut edit);
        for function in self.functions.values_mut().flatten() {
            function.body.edit_nodes(&mut edit);
        }
    }

    /// Each graph that a run may reach, once, with its opset. The main graph is first.
    pub(crate) fn graphs(&self) -> Vec<(&GraphDef, Option<i64>)> {
        let mut graphs = vec![(&self.graph, self.opset)];
        let mut called = HashSet::new();
        let mut done = 0;
        while let Some(&(graph, opset)) = graphs.get(done) {
            for node in &graph.nodes {
                graphs.extend(node.subgraphs().map(|subgraph| (subgraph, opset)));
                if let Some(function) = self.function(node)
                    && called.insert(std::ptr::from_ref(function))
                {
                    graphs.push((&function.body, function.opset));
                }
            }
            done += 1;
        }
        graphs
    }
}

impl FunctionDef {
    fn decode(
        proto: FunctionProto,
        position: usize,
        model_opset: Option<i64>,
        storage: &ExternalData,
    ) -> Result<Self> {
        let untyped = |names: Vec<String>| {
            names
                .into_iter()
                .map(|name| ValueInfoProto { name, r#type: None })
                .collect()
        };
        let input = untyped(proto.input);
        let output = untyped(proto.output);
        let body = GraphProto {
            node: proto.node,
            input,
            output,
            ..GraphProto::default()
        };
        Ok(Self {
            position,
            domain: non_standard_domain(proto.domain),
            overload: proto.overload,
            body: GraphDef::decode(body, "", storage)?.closed()?,
            opset: standard_opset(proto.opset_import).or(model_opset),
            defaults: attribute::decode_all(proto.attribute_proto, &proto.name, storage),
            without_default: proto.attribute,
        })
    }

    /// Whether the function takes an attribute of this name.
    pub(crate) fn declares(&self, attribute: &str) -> bool {
        self.defaults.contains_key(attribute)
            || self.without_default.iter().any(|name| name == attribute)
    }
}

/// If a domain is imported more than once, the standard takes the highest version.
fn standard_opset(imports: Vec<OperatorSetIdProto>) -> Option<i64> {
    let standard = imports
        .into_iter()
        .filter(|import| non_standard_domain(import.domain.clone()).is_none());
    standard.map(|import| import.version).max()
}

#[cfg(test)]
mod tests {
    use kernscope_graph::Recorder;
    use prost::Message;

    use crate::Model;
    use crate::fixture::{model, run_proto, tensor_type, tensors};
    use crate::proto::{FunctionProto, ModelProto};

    /// A model with the functions `my::F`, which has the given body, and `my::Unused`.
    fn with_function(opset: i64, body: &[&str], calls: &[&str]) -> ModelProto {
        let function = |name: &str, body: &[&str]| FunctionProto {
            name: name.into(),
            domain: "my".into(),
            input: vec!["a".into(), "b".into()],
            output: vec!["r".into()],
            attribute: vec!["along".into()],
            attribute_proto: model(opset, &[], &["_ = _ slope=0.5"], &[])
                .graph
                .unwrap()
                .node
                .remove(0)
                .attribute,
            node: model(opset, &[], body, &[]).graph.unwrap().node,
            opset_import: model(opset, &[], &[], &[]).opset_import,
            overload: String::new(),
        };
        let functions = vec![function("F", body), function("Unused", &["r = Frob a"])];
        ModelProto {
            functions,
            ..model(17, &["x f32[1,2]", "low f32[] -1"], calls, &["y"])
        }
    }

    #[test]
    fn a_function_has_its_own_attributes_inputs_and_opset() {
        let cases: [(i64, &str, &[&str], &str); 7] = [
            (
                17,
                "r = LeakyRelu a alpha=@slope",
                &["y = my::F x"],
                "f32[1,2] -2 4",
            ),
            (
                17,
                "r = LeakyRelu a alpha=@slope",
                &["h = my::F x slope=2.0", "y = my::F h"],
                "f32[1,2] -4 4",
            ),
            (
                17,
                "r = Flatten a axis=@along",
                &["y = my::F x along=2"],
                "f32[2,1] -4 4",
            ),
            (
                17,
                "r = Flatten a axis=@along",
                &["y = my::F x"],
                "f32[1,2] -4 4",
            ),
            (17, "r = Clip a b", &["y = my::F x low"], "f32[1,2] -1 4"),
            (17, "r = Clip a b", &["y = my::F x"], "f32[1,2] -4 4"),
            (
                11,
                "r = Squeeze a axes=[0]",
                &["y = my::F x"],
                "f32[2] -4 4",
            ),
        ];
        for (opset, body, calls, expected) in cases {
            let result = run_proto(&with_function(opset, &[body], calls), "f32[1,2] -4 4");
            assert_eq!(result, Ok(tensors(expected)), "{body} in {calls:?}");
        }
    }

    #[test]
    fn the_tensors_of_each_call_join_up_with_those_around_it() {
        let body = ["t = Neg a", "r = Abs t"];
        let proto = with_function(17, &body, &["h = my::F x", "y = my::F h"]);
        let model = Model::from_bytes(proto.encode_to_vec()).unwrap();
        let recorder = Recorder::without_folding();
        let x = recorder.input(tensor_type("f32[1,2]")).unwrap();
        let outputs = model.lower(&recorder, &[x.into()], &[]).unwrap();
        let graph = recorder.finish(outputs[0].tensors()).unwrap();

        let mut edges = Vec::new();
        for source in &graph.sources()[3..] {
            let inputs = source.details.inputs.join(" ");
            edges.push(format!("{inputs} > {}", source.details.outputs[0]));
        }
        assert_eq!(edges, ["h F#1/r > y", "h > F#1/t", "F#1/t > F#1/r"]);
    }

    #[test]
    fn faults_in_a_function_are_named() {
        let cases = [
            ("r = my::F a", "y = my::F x", "function 'F' calls itself"),
            (
                "r = Neg x",
                "y = my::F x",
                "function 'F': node 'Neg#0' reads 'x', which nothing defines",
            ),
            (
                "r = Neg a",
                "y = my::F x x x",
                "its graph takes 2 inputs, but gets 3",
            ),
            (
                "r = Neg a",
                "y = my::F x stray=1",
                "the attribute 'stray' is not supported",
            ),
            (
                "r = Not a",
                "y = my::F x",
                "node 'F#0' (F): node 'F#0/Not#0' (Not): ",
            ),
            ("r = Frob a", "y = my::F x", "unsupported operator: Frob"),
        ];
        for (body, call, cause) in cases {
            let message = run_proto(&with_function(17, &[body], &[call]), "f32[1,2] 0 0")
                .unwrap_err()
                .to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
