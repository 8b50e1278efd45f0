//! An ONNX model as the debugger, which knows no file format, sees it.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_debug::{Divisible, Excerpt, Link, Subject};
use kernscope_graph::{CustomOp, NodeDetails, Value, Visitor};
use kernscope_onnx::{Border, ExcerptNode, Model, ModelFile};
use kernscope_tensor::{HostTensor, Result};

pub(super) struct OnnxSubject {
    pub(super) model: Arc<Model>,
    pub(super) custom_ops: Vec<CustomOp>,
}

impl OnnxSubject {
    /// The file of an excerpt. Its outputs get the types of `results`, if there are any.
    pub(super) fn write(&self, excerpt: &Excerpt, results: &[HostTensor]) -> Result<ModelFile> {
        let mut outputs = Vec::new();
        for (position, name) in excerpt.outputs.iter().enumerate() {
            let ty = results.get(position).map(|result| result.ty().clone());
            outputs.push((name.clone(), ty));
        }
        let border = Border {
            inputs: &excerpt.inputs,
            weights: &excerpt.weights,
            outputs: &outputs,
        };
        let mut nodes = Vec::new();
        for link in &excerpt.nodes {
            nodes.push(ExcerptNode {
                path: &link.path,
                name: &link.name,
                inputs: &link.inputs,
                outputs: &link.outputs,
            });
        }
        self.model.excerpt(&nodes, border)
    }
}

impl Subject for OnnxSubject {
    fn output_names(&self) -> Vec<String> {
        self.model
            .outputs()
            .iter()
            .map(|port| port.name.clone())
            .collect()
    }

    fn visit(&self, visitor: &dyn Visitor, inputs: &[Value]) -> Result<Vec<Value>> {
        self.model.lower(visitor, inputs, &self.custom_ops)
    }

    fn details(&self) -> HashMap<String, Arc<NodeDetails>> {
        let nodes = self.model.nodes().into_iter();
        nodes.map(|node| (node.name, node.details)).collect()
    }
}

impl Divisible for OnnxSubject {
    fn links(&self) -> Vec<Link> {
        let mut links = Vec::new();
        for node in self.model.main_nodes() {
            let mut link = Link::new(node.name, vec![node.id], node.inputs, node.outputs);
            link.captures = node.reads;
            link.captures.retain(|name| !link.inputs.contains(name));
            links.push(link);
        }
        links
    }

    /// Each trial goes through a file, so what is written in the end is just what was tried.
    fn excerpt(&self, excerpt: &Excerpt) -> Result<Box<dyn Subject>> {
        let model = Arc::new(Model::from_file(&self.write(excerpt, &[])?)?);
        Ok(Box::new(Self {
            model,
            custom_ops: self.custom_ops.clone(),
        }))
    }
}
