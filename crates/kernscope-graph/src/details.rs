//! What a model's file says of a node, besides its name and its operator.

/// The place of a node in its model, and in the code that the model was exported from.
///
/// A field is empty where the file does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeDetails {
    /// The qualified name of the module that it was exported from, such as `model.layers.3.mlp`.
    pub module: String,
    /// The file and line that it was exported from, such as `src/model.py:42`.
    pub location: String,
    /// The text of that line.
    pub code: String,
    /// The names of the tensors that it reads. A branch, a loop or a call also reads what its body returns.
    pub inputs: Vec<String>,
    /// The names of the tensors that it writes.
    pub outputs: Vec<String>,
}
