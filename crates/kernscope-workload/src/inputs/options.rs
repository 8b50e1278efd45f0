//! What the user says of a model's inputs.

use std::path::PathBuf;

use kernscope::{Bytes, HostTensor, MakeUpOptions};

use super::input::Input;

/// Where the inputs come from. Those that it does not give are made up.
#[derive(Clone, Default)]
pub struct InputOptions {
    /// Inputs that are already in memory.
    pub tensors: Vec<Input>,
    /// More of those, for the inputs that get no value by name, in the model's order.
    pub in_order: Vec<HostTensor>,
    /// An `.npz` or `.safetensors` file of inputs, by name or else in order, or a lone `.npy` file.
    pub archive: Option<PathBuf>,
    /// Files that each give one input.
    pub files: Vec<InputFile>,
    /// The name and the contents of a file like `archive` that is in memory.
    pub archive_in_memory: Option<(String, Bytes)>,
    /// The sizes and values of the inputs that are made up. The configs that lie beside the model are added.
    pub make_up: MakeUpOptions,
}

/// An `.npy`, `.pb`, `.npz` or `.safetensors` file that gives an input.
#[derive(Clone)]
pub struct InputFile {
    /// The input that it is for, if the user said.
    pub name: Option<String>,
    /// The file.
    pub path: PathBuf,
}
