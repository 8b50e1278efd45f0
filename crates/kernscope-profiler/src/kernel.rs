//! What is known of a kernel before it runs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The description of a kernel. It is made once and shared by all of the kernel's runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Kernel {
    /// The operator with everything that is fused into it, such as `MatMul+Add+Gelu`.
    pub name: String,
    /// The main operator, such as `MatMul`. Totals are grouped by it.
    pub op: String,
    /// The tensors that it reads.
    pub inputs: Vec<TensorInfo>,
    /// The tensors that it writes.
    pub outputs: Vec<TensorInfo>,
    /// The names of the model's nodes whose work it does.
    pub nodes: Vec<String>,
    /// The module that its main nodes were exported from, such as `model.layers.3.mlp`, if the model says.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// The file and line that they were exported from, if the model says.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub location: String,
    /// The arithmetic that it must do.
    pub flops: u64,
    /// The memory traffic that it must cause.
    pub bytes: u64,
    /// The memory that it borrows while it runs.
    pub scratch_bytes: u64,
    /// Why no kernel of the device took the work, if the host does it instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_host: Option<String>,
    /// The faster kernels that would not take the work, best first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub declined: Vec<Declined>,
    /// Why it was not fused with the kernel that makes its input, if it is of a kind that can be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfused: Option<String>,
}

/// A kernel that would not take some work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Declined {
    /// Its name.
    pub kernel: String,
    /// Its reason.
    pub reason: String,
}

impl Declined {
    /// Pairs a kernel's name with its reason.
    pub fn new(kernel: &str, reason: String) -> Self {
        Self {
            kernel: kernel.to_owned(),
            reason,
        }
    }
}

impl Kernel {
    /// The operator of a step in which the host waits for a value that decides a shape or a branch.
    pub const WAIT: &str = "Wait";

    /// A description with only a name, which is also its operator.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            op: name.to_owned(),
            ..Self::default()
        }
    }
}

/// An input or output of a kernel. It prints as `name: f32[2, 3]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its role in the kernel, such as `filter`.
    pub name: String,
    /// The name of its element type.
    pub dtype: String,
    /// The size of each axis.
    pub shape: Vec<usize>,
}

impl TensorInfo {
    /// Describes a tensor.
    pub fn new(name: impl Into<String>, dtype: impl fmt::Display, shape: &[usize]) -> Self {
        Self {
            name: name.into(),
            dtype: dtype.to_string(),
            shape: shape.to_vec(),
        }
    }

    pub(crate) fn list(tensors: &[Self]) -> String {
        tensors
            .iter()
            .map(Self::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}{:?}",
            self.name.escape_debug(),
            self.dtype.escape_debug(),
            self.shape
        )
    }
}
