//! A model's main graph together with the functions that the model defines for itself.

use std::collections::{BTreeMap, HashMap, HashSet};

use kernscope_tensor::Result;

use crate::attribute::{self, Attribute};
use crate::external::Storage;
use crate::graph::{GraphDef, NodeDef, foreign};
use crate::proto::{FunctionProto, GraphProto, OperatorSetIdProto, ValueInfoProto};

pub(crate) struct Program {
    pub(crate) graph: GraphDef,
    /// The version of ONNX's own operators. A model that uses none of them need not name one.
    pub(crate) opset: Option<i64>,
    /// By name. Several may share one, in different domains or as overloads.
    functions: HashMap<String, Vec<FunctionDef>>,
}

pub(crate) struct FunctionDef {
    domain: Option<String>,
    overload: String,
    pub(crate) body: GraphDef,
    pub(crate) opset: Option<i64>,
    pub(crate) defaults: BTreeMap<String, Attribute>,
    without_default: Vec<String>,
}

impl Program {
    pub(crate) fn decode(
        graph: GraphProto,
        opsets: Vec<OperatorSetIdProto>,
        function_protos: Vec<FunctionProto>,
        storage: &Storage,
    ) -> Result<Self> {
        let (opset, mut functions) = (standard_opset(opsets), HashMap::<_, Vec<_>>::new());
        for proto in function_protos {
            let name = proto.name.clone();
            let function = FunctionDef::decode(proto, opset, storage)
                .map_err(|error| error.at(format_args!("function '{}'", name.escape_debug())))?;
            functions.entry(name).or_default().push(function);
        }
        Ok(Self { graph: GraphDef::decode(graph, "", storage)?.closed()?, opset, functions })
    }

    /// The function that a node calls, if it calls one.
    pub(crate) fn function(&self, node: &NodeDef) -> Option<&FunctionDef> {
        let is_called =
            |function: &&FunctionDef| function.domain == node.domain && function.overload == node.overload;
        self.functions.get(&node.op)?.iter().find(is_called)
    }

    /// Each graph that a run may reach, once, with its opset. The main graph is first.
    pub(crate) fn graphs(&self) -> Vec<(&GraphDef, Option<i64>)> {
        let (mut graphs, mut called, mut done) = (vec![(&self.graph, self.opset)], HashSet::new(), 0);
        while let Some(&(graph, opset)) = graphs.get(done) {
            for node in &graph.nodes {
                graphs.extend(node.subgraphs().map(|subgraph| (subgraph, opset)));
                let function =
                    self.function(node).filter(|&function| called.insert(std::ptr::from_ref(function)));
                graphs.extend(function.map(|function| (&function.body, function.opset)));
            }
            done += 1;
        }
        graphs
    }
}

impl FunctionDef {
    fn decode(proto: FunctionProto, model_opset: Option<i64>, storage: &Storage) -> Result<Self> {
        let untyped = |names: Vec<String>| {
            names.into_iter().map(|name| ValueInfoProto { name, r#type: None }).collect()
        };
        let (input, output) = (untyped(proto.input), untyped(proto.output));
        let body = GraphProto { node: proto.node, input, output, ..GraphProto::default() };
        Ok(Self {
            domain: foreign(proto.domain),
            overload: proto.overload,
            body: GraphDef::decode(body, "", storage)?.closed()?,
            opset: standard_opset(proto.opset_import).or(model_opset),
            defaults: attribute::decode_all(proto.attribute_proto, &proto.name, storage),
            without_default: proto.attribute,
        })
    }

    /// Whether the function takes an attribute of this name.
    pub(crate) fn declares(&self, attribute: &str) -> bool {
        self.defaults.contains_key(attribute) || self.without_default.iter().any(|name| name == attribute)
    }
}

fn standard_opset(imports: Vec<OperatorSetIdProto>) -> Option<i64> {
    imports.into_iter().find_map(|import| foreign(import.domain).is_none().then_some(import.version))
}
