//! What can be said of a model without running it.

use std::path::Path;

use kernscope_onnx::{ModelNode, Port};
use kernscope_tensor::{Bytes, Error, Result};

use crate::{Device, ModelOptions};

/// What a model's file holds, whether or not [`Model::load`](crate::Model::load) would take it.
///
/// ```no_run
/// use kernscope::{Device, ModelOptions, Outline};
///
/// let outline = Outline::read(&Device::best(), "model.onnx", &ModelOptions::new())?;
/// for node in &outline.unsupported {
///     println!("{} ({}) cannot run", node.name, node.operator);
/// }
/// # Ok::<(), kernscope::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// The inputs that a run must be given.
    pub inputs: Vec<Port>,
    /// The outputs.
    pub outputs: Vec<Port>,
    /// The nodes of the graph, then those of its subgraphs and of the functions that it uses.
    pub nodes: Vec<ModelNode>,
    /// Those of the nodes whose operator is neither built in nor registered with the device, and those that make a value
    /// of an unsupported type, such as a string.
    pub unsupported: Vec<ModelNode>,
    /// Why the model would not load: such nodes, its opset, or the type of a weight.
    pub refusal: Option<Error>,
}

impl Outline {
    /// Reads a model's file. Errors start with the path.
    pub fn read(device: &Device, path: impl AsRef<Path>, options: &ModelOptions) -> Result<Self> {
        let onnx = kernscope_onnx::Model::load_with(path, options.link_policy())?;
        Ok(Self::of(device, &onnx))
    }

    /// Reads the contents of a model's file.
    pub fn from_bytes(device: &Device, contents: impl Into<Bytes>) -> Result<Self> {
        let onnx = kernscope_onnx::Model::from_bytes(contents)?;
        Ok(Self::of(device, &onnx))
    }

    fn of(device: &Device, onnx: &kernscope_onnx::Model) -> Self {
        let custom_ops = device.custom_ops();
        Self {
            inputs: onnx.inputs().to_vec(),
            outputs: onnx.outputs().to_vec(),
            nodes: onnx.nodes(),
            unsupported: onnx.unsupported_nodes(&custom_ops),
            refusal: onnx.check_supported(&custom_ops).err(),
        }
    }
}
