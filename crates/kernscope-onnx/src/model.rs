//! A model that has been read and checked.

use std::collections::HashMap;
use std::{fmt, path::Path, sync::Arc};

use kernscope_graph::{CustomOp, NodeDetails, Value, Visitor};
use kernscope_tensor::{Bytes, DType, ErrorKind, Result, TensorType};
use prost::Message;

use crate::external::{DataFiles, ExternalData, LinkPolicy, SourceFiles};
use crate::file::{not_onnx, parse_file};
use crate::graph::{AttributeValue, ModelDef, NodeDef};
use crate::metadata::{self, ModelMetadata};
use crate::port::Port;
use crate::proto::ModelProto;
use crate::write::{self, Border, Converter, ExcerptNode, ModelFile};
use crate::{decoded_size, index_bounds, inputs, kept, limits, lower, sparse};

/// An ONNX model: its graph, and its weights, which stay where they lie in its files.
///
/// A model loads even if its operators are not supported. [`Model::check_supported`] lists those.
pub struct Model {
    definition: ModelDef,
    /// The whole file, from which other files are made.
    contents: Bytes,
    sources: SourceFiles,
}

/// A node of a [`Model`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelNode {
    /// A number that no other node of the model has.
    pub id: usize,
    /// Its name. One that has none in the file is called by its operator and position, as in `Relu#3`.
    pub name: String,
    /// Its operator, written as `com.example::Scale` if it is outside ONNX's own domain.
    pub operator: String,
    /// The names of its inputs. One that is left out has an empty name.
    pub inputs: Vec<String>,
    /// The names of the values that it reads, with those that its subgraphs do.
    pub reads: Vec<String>,
    /// The names of its outputs.
    pub outputs: Vec<String>,
    /// The module and the line of code that it was exported from.
    pub details: Arc<NodeDetails>,
}

impl ModelNode {
    fn of(node: &NodeDef) -> Self {
        let reads = node.reads().map(str::to_owned).collect();
        Self {
            id: node.id,
            name: node.name.clone(),
            inputs: node.inputs.clone(),
            operator: node.operator(),
            reads,
            outputs: node.outputs.clone(),
            details: node.details.clone(),
        }
    }
}

impl Model {
    /// Reads a model's file, and maps the files of its external data. Errors start with the path.
    ///
    /// Those files must lie in the model's folder or below it, and must not change while the model lives.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, LinkPolicy::default())
    }

    /// Like [`Model::load`]. It may let a file of external data be a link to anywhere.
    pub fn load_with(path: impl AsRef<Path>, links: LinkPolicy) -> Result<Self> {
        let path = path.as_ref();
        parse_file(path, |contents| {
            Self::decode(contents, &ExternalData::beside(path, links))
        })
    }

    /// Reads the contents of a model's file, and keeps them for the weights.
    pub fn from_bytes(contents: impl Into<Bytes>) -> Result<Self> {
        Self::decode(contents.into(), &ExternalData::default())
    }

    /// Like [`Model::from_bytes`], for a model whose external data is read on demand.
    pub fn with_data_files(contents: Bytes, files: Arc<dyn DataFiles>) -> Result<Self> {
        Self::decode(contents, &ExternalData::on_demand(files))
    }

    /// Reads a file that has not been written, whatever its size, and shares its weights.
    pub fn from_file(file: &ModelFile) -> Result<Self> {
        let (contents, data) = file.split()?;
        Self::decode(contents, &ExternalData::in_memory(&data))
    }

    /// The files of external data that a model's file names, relative to its folder. None of them is opened.
    pub fn external_files(path: impl AsRef<Path>) -> Result<Vec<String>> {
        let storage = ExternalData::default();
        parse_file(path.as_ref(), |contents| Self::decode(contents, &storage))?;
        Ok(storage.into_locations())
    }

    fn decode(contents: Bytes, storage: &ExternalData) -> Result<Self> {
        decoded_size::check(&contents)?;
        let refuse = |fault: &dyn fmt::Display| not_onnx("model", &contents, fault);
        let proto = ModelProto::decode(contents.clone()).map_err(|fault| refuse(&fault))?;
        sparse::check_dense_size(&proto)?;
        let graph = proto.graph.ok_or_else(|| refuse(&"it has no graph"))?;
        // The opsets follow the graph in a file, so one that is cut just there still decodes.
        if proto.opset_import.is_empty() {
            return Err(refuse(&"it names no opset"));
        }
        let mut definition = ModelDef::decode(graph, proto.opset_import, proto.functions, storage)?;
        index_bounds::bound_inputs(&mut definition.graph);
        Ok(Self {
            definition,
            contents,
            sources: storage.sources(),
        })
    }

    /// What the file says about itself.
    pub fn metadata(&self) -> Result<ModelMetadata> {
        metadata::decode(&self.contents)
    }

    /// The inputs that a caller must give. An input that has an initializer is not listed.
    pub fn inputs(&self) -> &[Port] {
        &self.definition.graph.inputs
    }

    /// The inputs that have an initializer, which a caller may give in its place.
    pub fn overridable_inputs(&self) -> &[Port] {
        &self.definition.graph.overridable
    }

    /// The outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.definition.graph.outputs
    }

    /// The nodes of the graph, then those of its subgraphs and of the functions that it uses.
    pub fn nodes(&self) -> Vec<ModelNode> {
        self.definition
            .graphs()
            .into_iter()
            .flat_map(|(graph, _)| &graph.nodes)
            .map(ModelNode::of)
            .collect()
    }

    /// The nodes of the main graph, each after those that it depends on.
    pub fn main_nodes(&self) -> impl Iterator<Item = ModelNode> {
        self.definition.graph.nodes.iter().map(ModelNode::of)
    }

    /// Whether `is_wanted` is true for the name, the operator and the details of any node that a run may reach.
    pub fn has_node(&self, is_wanted: impl Fn(&str, &str, &NodeDetails) -> bool) -> Result<bool> {
        let mut is_found = false;
        limits::expand_within_limits(&self.definition, |placed| {
            let name = [placed.prefix, &placed.node.name].concat();
            is_found = is_found || is_wanted(&name, &placed.node.op, &placed.details);
        })?;
        Ok(is_found)
    }

    /// Adds outputs, and returns whether there was any to add.
    ///
    /// If a value has this name, that is added. Otherwise they are the results of the nodes for whose name, operator
    /// and details `is_wanted` is true. A tensor inside a function is called `caller/name`. One inside a branch is
    /// absent if the run takes the other, and one inside a loop is the sequence of its values.
    pub fn add_outputs(
        &mut self,
        name: &str,
        is_wanted: impl Fn(&str, &str, &NodeDetails) -> bool,
    ) -> Result<bool> {
        kept::add_outputs(&mut self.definition, name, is_wanted)
    }

    /// A file that has only these nodes.
    pub fn excerpt(&self, nodes: &[ExcerptNode<'_>], border: Border<'_>) -> Result<ModelFile> {
        write::excerpt(&self.definition, self.file()?, nodes, border)
    }

    /// What makes copies of the model in mixed precision. With `narrows`, its `f32` becomes `f16` where it can.
    ///
    /// `input_types` has the element type of each input that a caller gives, since a file may leave that open.
    pub fn converter(
        &self,
        narrows: bool,
        input_types: HashMap<String, DType>,
    ) -> Result<Converter<'_>> {
        // A conversion goes through every branch, which no run does.
        limits::expand_within_limits(&self.definition, |_| {})?;
        let file = self.file()?;
        Ok(Converter::new(&self.definition, file, narrows, input_types))
    }

    /// Its file as it was loaded, without any outputs that were added.
    pub fn file(&self) -> Result<ModelFile> {
        ModelFile::new(&self.contents, &self.sources)
    }

    /// Those of the nodes whose operator is not built in, not a function of the model and not in `custom_ops`, and
    /// those that make a value of an unsupported type, such as a string.
    pub fn unsupported_nodes(&self, custom_ops: &[CustomOp]) -> Vec<ModelNode> {
        lower::unsupported_nodes(&self.definition, custom_ops)
            .into_iter()
            .map(ModelNode::of)
            .collect()
    }

    /// Checks that the opset, every operator and every type can be lowered. One error lists all the
    /// operators that cannot. Attributes are judged only by [`Model::lower`], which knows the types.
    pub fn check_supported(&self, custom_ops: &[CustomOp]) -> Result<()> {
        lower::check_supported(&self.definition, custom_ops)
    }

    /// Checks the names and types of a caller's inputs, which may come in any order.
    ///
    /// For each of [`Model::inputs`], it returns the position of that input in `given`. Only an optional
    /// input may have none. Any positions after those are for [`Model::overridable_inputs`].
    pub fn match_inputs(&self, given: &[(&str, Value<TensorType>)]) -> Result<Vec<Option<usize>>> {
        let graph = &self.definition.graph;
        let positions = inputs::match_names(graph, given.iter().map(|&(name, _)| name))?;
        let type_at = |position: &Option<usize>| match *position {
            Some(position) => given[position].1.clone(),
            None => Value::Absent,
        };
        let types: Vec<_> = positions.iter().map(type_at).collect();
        inputs::check_types(graph, &types)?;
        Ok(positions)
    }

    /// Hands the model's nodes to a visitor, such as a recorder, and returns the outputs. The inputs are in the
    /// order of [`Model::match_inputs`].
    ///
    /// A node outside ONNX's own domain uses the last of `custom_ops` that has its name.
    pub fn lower(
        &self,
        visitor: &dyn Visitor,
        inputs: &[Value],
        custom_ops: &[CustomOp],
    ) -> Result<Vec<Value>> {
        self.check_supported(custom_ops)?;
        let graph = &self.definition.graph;
        let types: Vec<_> = inputs
            .iter()
            .map(|input| input.map(|x| x.ty().clone()))
            .collect();
        inputs::check_types(graph, &types)?;
        lower::record(&self.definition, visitor, inputs, custom_ops).map_err(|error| {
            // Axes of one name may differ in size, but if the model then fails, that is the likely cause.
            match inputs::check_named_sizes(graph, &types) {
                Err(cause) if error.kind() == ErrorKind::Invalid => error.at(cause),
                _ => error,
            }
        })
    }

    /// A copy of the model whose `GroupQueryAttention` nodes update their caches in place. It shares the weights.
    ///
    /// A present cache then has the size of its past one, which must have room for the new tokens, and the rows
    /// after the sequence are not cleared. ONNX Runtime does the same when past and present share a buffer.
    #[must_use]
    pub fn with_caches_updated_in_place(&self) -> Self {
        let mut definition = self.definition.clone();
        definition.edit_nodes(|node| {
            let is_built_in = self.definition.function(node).is_none();
            if is_built_in && node.operator() == "com.microsoft::GroupQueryAttention" {
                node.attributes
                    .insert(lower::SHARES_BUFFER.to_owned(), AttributeValue::Int(1));
            }
        });
        Self {
            definition,
            contents: self.contents.clone(),
            sources: self.sources.clone(),
        }
    }
}

impl fmt::Debug for Model {
    /// Prints a summary, without the nodes and the weights.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("opset", &self.definition.opset)
            .field("nodes", &self.definition.graph.nodes.len())
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use kernscope_graph::Recorder;

    use super::*;
    use crate::fixture::{self, tensor, tensor_type};
    use crate::proto::{TensorTypeProto, TypeValue};

    fn dense_layer() -> Vec<u8> {
        let inputs = ["x f32[n,2]", "w f32[2,2] 1 2 3 4"];
        fixture::model(
            13,
            &inputs,
            &["h = MatMul x w", "y = Softmax h axis=1"],
            &["y"],
        )
        .encode_to_vec()
    }

    #[test]
    fn a_weight_is_no_input_and_is_never_copied() {
        let contents = Bytes::from(dense_layer());
        let model = Model::from_bytes(contents.clone()).unwrap();
        assert_eq!(
            model
                .inputs()
                .iter()
                .map(|input| &input.name)
                .collect::<Vec<_>>(),
            ["x"]
        );

        let recorder = Recorder::without_folding();
        let x = recorder.input(tensor_type("f32[5,2]")).unwrap();
        let graph = recorder
            .finish(model.lower(&recorder, &[x.into()], &[]).unwrap()[0].tensors())
            .unwrap();
        let Some(weight) = graph.stored_value(graph[graph.schedule()[0]].inputs[1]) else {
            panic!("the weight is not a constant")
        };
        assert!(contents.as_ptr_range().contains(&weight.bytes().as_ptr()));
        assert_eq!(graph.sources()[1].name, "Softmax#1");
    }

    #[test]
    fn a_port_of_an_unsupported_type_does_not_hide_the_operators() {
        let message = |node| {
            let mut proto = fixture::model(17, &["x u8[1]"], &[node], &["y"]);
            let ty = proto.graph.as_mut().unwrap().input[0]
                .r#type
                .as_mut()
                .unwrap();
            ty.value = Some(TypeValue::Tensor(TensorTypeProto {
                elem_type: 8,
                shape: None,
            }));
            Model::from_bytes(proto.encode_to_vec())
                .unwrap()
                .check_supported(&[])
                .unwrap_err()
                .to_string()
        };
        assert!(
            message("y = StringNormalizer x").contains("unsupported operator: StringNormalizer")
        );
        assert_eq!(
            message("y = Identity x"),
            "input 'x': the element type string is not supported"
        );
    }

    #[test]
    fn a_file_that_is_no_model_says_what_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let model = dense_layer();
        let path = folder.path().join("model.onnx");
        let message = |path: &Path| Model::load(path).unwrap_err().to_string();
        assert_eq!(message(&path), format!("{}: no such file", path.display()));
        assert_eq!(
            message(folder.path()),
            format!("{}: it is a folder, not a file", folder.path().display())
        );

        let cases: [(&[u8], &str); 6] = [
            (b"", "it is empty"),
            (b"Entry not found\n", "it is text"),
            (b"\n<!DOCTYPE html>\n<html>", "it is a web page"),
            (
                b"version https://git-lfs.github.com/spec/v1\n",
                "it is a Git LFS pointer",
            ),
            (b"PK\x03\x04\x00\x00", "it is a zip archive"),
            (&model[..model.len() / 2], "truncated"),
        ];
        for (contents, cause) in cases {
            std::fs::write(&path, contents).unwrap();
            let message = message(&path);
            let start = format!("{}: not an ONNX model", path.display());
            assert!(
                message.starts_with(&start) && message.contains(cause),
                "{message}"
            );
        }
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_refused() {
        let contents = Bytes::from(dense_layer());
        for length in 0..contents.len() {
            assert!(
                Model::from_bytes(contents.slice(..length)).is_err(),
                "{length} bytes made a model"
            );
        }
    }

    #[test]
    fn a_damaged_byte_gives_an_error_or_a_result_but_no_panic() {
        let sound = dense_layer();
        let x = [tensor("f32[1,2] 1 2")];
        let mut refused = 0;
        for (position, flip) in
            (0..sound.len()).flat_map(|position| [1, 8, 0x80].map(|flip| (position, flip)))
        {
            let mut contents = sound.clone();
            contents[position] ^= flip;
            refused += usize::from(
                Model::from_bytes(contents)
                    .and_then(|m| fixture::run(&m, &x, &[]))
                    .is_err(),
            );
        }
        assert!(
            refused > sound.len(),
            "only {refused} damaged files were refused"
        );
    }
}
