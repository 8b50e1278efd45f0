//! What a model's file says about itself. It is decoded only on request, since no run depends on it.

use std::collections::BTreeMap;

use kernscope_tensor::{Bytes, Result};
use prost::Message;

use crate::file::not_onnx;

/// What a model's file says about itself. A text that the file lacks is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelMetadata {
    /// The tool that wrote the file.
    pub producer_name: String,
    /// That tool's version.
    pub producer_version: String,
    /// The model's namespace, such as `com.example`.
    pub domain: String,
    /// The model's own version, which is neither that of the format nor an opset.
    pub version: i64,
    /// The model's `doc_string`.
    pub description: String,
    /// The name of the main graph.
    pub graph_name: String,
    /// The main graph's `doc_string`.
    pub graph_description: String,
    /// The `metadata_props`, in which exporters keep such things as labels and sample rates.
    pub properties: BTreeMap<String, String>,
}

/// The descriptive fields of a `ModelProto`.
#[derive(Clone, PartialEq, Message)]
struct DescribedModel {
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(string, tag = "3")]
    producer_version: String,
    #[prost(string, tag = "4")]
    domain: String,
    #[prost(int64, tag = "5")]
    model_version: i64,
    #[prost(string, tag = "6")]
    doc_string: String,
    #[prost(message, optional, tag = "7")]
    graph: Option<DescribedGraph>,
    /// A list of keys and values is encoded just as a map is.
    #[prost(btree_map = "string, string", tag = "14")]
    metadata_props: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct DescribedGraph {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "10")]
    doc_string: String,
}

pub(crate) fn decode(contents: &Bytes) -> Result<ModelMetadata> {
    let model = DescribedModel::decode(contents.clone())
        .map_err(|fault| not_onnx("model", contents, fault))?;
    let graph = model.graph.unwrap_or_default();
    Ok(ModelMetadata {
        producer_name: model.producer_name,
        producer_version: model.producer_version,
        domain: model.domain,
        version: model.model_version,
        description: model.doc_string,
        graph_name: graph.name,
        graph_description: graph.doc_string,
        properties: model.metadata_props,
    })
}
