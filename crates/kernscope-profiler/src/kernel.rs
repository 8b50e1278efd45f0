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
    /// The indices of those that are a model's weights or constants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<usize>,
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
    /// Whether it is for this kind of work on this device, so that only a type, a size or a switch kept it out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub nearly_applied: bool,
}

impl Declined {
    /// The reason of a kernel that the user turned off.
    pub const DISABLED: &str = "it is disabled";
    /// A part of the reason of a kernel whose shader did not compile on this device. The driver's message follows.
    pub const REJECTED: &str = "the driver rejected its shader";

    /// Pairs a kernel's name with its reason.
    pub fn new(kernel: &str, reason: String) -> Self {
        Self {
            kernel: kernel.to_owned(),
            reason,
            nearly_applied: false,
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

    /// Whether a model's operator, such as `Gemm`, is the kernel's main work, and not something fused into that.
    pub fn is_main_operator(&self, operator: &str) -> bool {
        match self.op.as_str() {
            "ExpertMatMul" => operator.contains("MoE") || operator == "GroupedMatMul",
            op if op.ends_with("MatMul") => {
                operator.contains("MatMul") || operator.contains("Gemm")
            }
            "Int8Conv" => operator.contains("Conv"),
            "Attention" => operator.contains("Attention") || operator.contains("Softmax"),
            op => operator.contains(op),
        }
    }

    /// Its nodes whose names end in its main operator, as `/dense/MatMul_1` does, or else all its nodes.
    pub(crate) fn main_nodes(&self) -> Vec<&str> {
        let all = self.nodes.iter().map(String::as_str);
        let is_main =
            |node: &&str| self.is_main_operator(node.rsplit(['/', '.']).next().unwrap_or(node));
        let main: Vec<_> = all.clone().filter(is_main).collect();
        if main.is_empty() { all.collect() } else { main }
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

    pub(crate) fn elements(&self) -> f64 {
        self.shape.iter().map(|&size| size as f64).product()
    }

    /// A type's name ends in its bits, but for `bool`, which takes a byte.
    pub(crate) fn bytes(&self) -> f64 {
        let bits = self.dtype.trim_start_matches(char::is_alphabetic).parse();
        self.elements() * bits.unwrap_or(8.0) / 8.0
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
