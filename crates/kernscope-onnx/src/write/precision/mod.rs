//! Converts a model's file to mixed precision: each node computes in `f32` or in a 16-bit float, with casts between.
//!
//! The file is converted as it stands, with no run, so that branches which no input took are converted too. The
//! types of its values come from `operators`. The inputs and the outputs keep their types, and values their names.

mod constants;
mod graphs;
mod groups;
mod nodes;
mod operators;
mod values;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use constants::ConstantCache;
use graphs::Conversion;
use kernscope_graph::NodeDetails;
use kernscope_tensor::{DType, Result};

use super::model_file::ModelFile;
use crate::graph::ModelDef;

/// The precision that is asked for a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodePrecision {
    /// A 16-bit float, where the file declares one or is being narrowed, and where the operator is safe in it.
    Half,
    /// `f32`, on weights as exact as the file has them.
    Single,
    /// `f32`, though a weight that it shares with a node in half precision is rounded.
    SingleOnSharedWeights,
}

/// Gives the precision for a node, from its name, its operator and its details.
pub(super) type PrecisionChoice<'a> = &'a dyn Fn(&str, &str, &NodeDetails) -> NodePrecision;

/// A node of the source file that reads or makes floats. A function's nodes are listed for each call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConvertedNode {
    /// Its name when it runs.
    pub name: String,
    /// Its operator, without the domain.
    pub operator: String,
    /// Its module and its line of code.
    pub details: Arc<NodeDetails>,
    /// The 16-bit float that it reads or makes in the converted file, if any.
    pub half: Option<DType>,
    /// Whether it reads or makes one in the source file.
    pub is_declared_half: bool,
}

/// A file in mixed precision.
#[non_exhaustive]
pub struct Converted {
    /// The file.
    pub file: ModelFile,
    /// What became of the source's nodes.
    pub nodes: Vec<ConvertedNode>,
}

/// Makes copies of one model in mixed precision. They share the weights that it has rounded.
pub struct Converter<'a> {
    model: &'a ModelDef,
    file: ModelFile,
    /// Whether nodes that the file declares in `f32` are converted to `f16`.
    narrows: bool,
    /// The element type of each input that a caller gives.
    input_types: HashMap<String, DType>,
    /// Every name in the file, which a new value, node or function must not take.
    names: HashSet<String>,
    constants: ConstantCache,
}

impl<'a> Converter<'a> {
    pub(crate) fn new(
        model: &'a ModelDef,
        file: ModelFile,
        narrows: bool,
        input_types: HashMap<String, DType>,
    ) -> Self {
        let mut names = HashSet::new();
        for (graph, _) in model.graphs() {
            names.extend(graph.inputs.iter().map(|port| port.name.clone()));
            names.extend(graph.initializers.keys().cloned());
            for node in &graph.nodes {
                names.insert(node.name.clone());
                names.extend(node.outputs.iter().cloned());
            }
        }
        Self {
            model,
            file,
            narrows,
            input_types,
            names,
            constants: ConstantCache::default(),
        }
    }

    /// The file as it is.
    pub fn source(&self) -> &ModelFile {
        &self.file
    }

    /// The file with each node in the precision that `choose` gives for its name, its operator and its details.
    pub fn convert(
        &self,
        choose: &dyn Fn(&str, &str, &NodeDetails) -> NodePrecision,
    ) -> Result<Converted> {
        // How a constant is stored depends on all its readers, so a first conversion only finds those.
        let (_, uses) = Conversion::new(self, choose, HashSet::new()).run()?;
        let (converted, _) = Conversion::new(self, choose, uses.narrowed()).run()?;
        Ok(converted)
    }
}
