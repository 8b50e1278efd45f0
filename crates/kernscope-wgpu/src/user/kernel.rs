//! How a user describes a kernel.

use std::{fmt, sync::Arc};

use kernscope_graph::{CustomOp, Op};
use kernscope_tensor::{Error, Result, ensure};
use naga::valid::Capabilities;

use super::dispatch::{Dispatch, KernelCall};
use crate::shader::{Interface, Wgsl};

type DispatchRule = dyn Fn(&KernelCall<'_>) -> Result<Dispatch> + Send + Sync;

/// A user's compute shader as the kernel of a new op, or in place of a built-in one.
///
/// Group 0 has a binding for each input, then for each output, then for an optional uniform:
///
/// ```wgsl
/// @group(0) @binding(0) var<storage, read> x: array<f32>;
/// @group(0) @binding(1) var<storage, read_write> y: array<f32>;
/// @group(0) @binding(2) var<uniform> factor: f32;
/// ```
///
/// Every tensor is dense and row-major, and is bound at its own size, so `arrayLength` counts its elements.
/// A type other than `f32`, `i32` and `u32` may be bound as the `u32` words that hold it. Bindings are
/// checked against the tensors of each call, and wgpu's bounds checks stay on.
#[derive(Clone)]
#[must_use]
pub struct WgslKernel {
    target: TargetOp,
    pub(super) shader: Wgsl,
    pub(super) label: String,
    pub(super) entry_point: Option<String>,
    pub(super) rule: Option<Arc<DispatchRule>>,
    pub(super) zero_outputs: bool,
}

/// The op that a kernel computes.
#[derive(Clone, Debug)]
enum TargetOp {
    Custom(CustomOp),
    BuiltIn(String),
}

impl WgslKernel {
    /// The kernel of a new op.
    pub fn new(op: &CustomOp, shader: Wgsl) -> Self {
        Self::for_target(TargetOp::Custom(op.clone()), shader)
    }

    /// A kernel that takes the place of the built-in op that profiles call `op`, such as `Softmax` or `Add`.
    ///
    /// Nothing is fused into that op any more, so a bias or a norm's scale is a kernel of its own. The
    /// arguments of an elementwise function, numbers included, arrive as tensors of the result's shape.
    ///
    /// The op's settings are in [`KernelCall::attributes`]. Axes count from zero, and a switch is 0 or 1.
    ///
    /// | Op | Attributes |
    /// |---|---|
    /// | `Softmax`, `Concat`, `Gather`, `DynamicUpdateSlice`, `ArgMax`, `ArgMin` | `axis` |
    /// | `Scan`, `Scatter` | `axis`, and any `reduction` as the text `Sum`, `Prod`, `Max` or `Min` |
    /// | `ArgSort` | `axis`, `descending` |
    /// | `TopK` | `axis`, `k`, `descending`. The result is the positions. |
    /// | `Resample` | `axes`, `weighted` |
    /// | `Sum`, `Prod`, `Mean`, `Max`, `Min` | `axes` |
    /// | `LayerNorm`, `RmsNorm` | `axis`, which is the first of the trailing axes, and `epsilon` |
    /// | `Conv`, `ConvTranspose`, the pools | `size`, `stride`, `dilation`, `padding_before`, `padding_after` |
    /// | `AveragePool` | Also `count_padding` |
    /// | `QuantisedMatMul` | `bits` |
    /// | `Attention` | `scale`, `causal`. A mask is a fourth input. |
    pub fn replacing(op: &str, shader: Wgsl) -> Self {
        Self::for_target(TargetOp::BuiltIn(op.to_owned()), shader)
    }

    fn for_target(target: TargetOp, shader: Wgsl) -> Self {
        Self {
            target,
            label: shader.stem(),
            shader,
            entry_point: None,
            rule: None,
            zero_outputs: true,
        }
    }

    /// Sets what profiles, errors and GPU debuggers call the shader. By default that is the file's stem.
    pub fn label(self, label: &str) -> Self {
        Self {
            label: label.to_owned(),
            ..self
        }
    }

    /// Chooses the entry point of a shader that has several.
    pub fn entry_point(self, name: &str) -> Self {
        Self {
            entry_point: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets the rule that sizes the grid and fills the uniform. It runs once for each distinct call.
    ///
    /// By default there is a thread along x for each element of the first output, and no uniform.
    pub fn dispatch(
        self,
        rule: impl Fn(&KernelCall<'_>) -> Result<Dispatch> + Send + Sync + 'static,
    ) -> Self {
        Self {
            rule: Some(Arc::new(rule)),
            ..self
        }
    }

    /// Outputs start as zeros, as new WebGPU buffers do. For a shader that writes every element, `false`
    /// saves that pass.
    pub fn zero_outputs(self, zero_outputs: bool) -> Self {
        Self {
            zero_outputs,
            ..self
        }
    }

    /// The new op, unless the kernel replaces a built-in one.
    pub fn custom_op(&self) -> Option<&CustomOp> {
        match &self.target {
            TargetOp::Custom(op) => Some(op),
            TargetOp::BuiltIn(_) => None,
        }
    }

    /// Checks all that can be checked with no GPU, as if every feature were there. In WebAssembly it only parses the
    /// shader, which the browser validates when it is registered.
    pub fn validate(&self) -> Result<()> {
        self.check_target()?;
        let entry_point = self.entry_point.as_deref();
        Interface::of(&self.label, &self.shader, entry_point, Capabilities::all())
            .map_err(|error| self.name_op_in(error))?;
        Ok(())
    }

    /// Fails if the kernel replaces an op that does not exist.
    pub(super) fn check_target(&self) -> Result<()> {
        if let TargetOp::BuiltIn(name) = &self.target {
            let known = Op::replaceable_names();
            ensure!(
                known.contains(&name.as_str()),
                "no built-in op is called {name:?}; there are {}",
                known.join(", ")
            );
        }
        Ok(())
    }

    pub(super) fn name_op_in(&self, error: Error) -> Error {
        let name = match &self.target {
            TargetOp::Custom(op) => op.name(),
            TargetOp::BuiltIn(name) => name,
        };
        error.at(name.escape_debug())
    }

    pub(super) fn handles(&self, op: &Op) -> bool {
        match &self.target {
            TargetOp::Custom(own) => matches!(op, Op::Custom(other) if *own == other.op),
            TargetOp::BuiltIn(name) => !matches!(op, Op::Custom(_)) && name == op.name(),
        }
    }
}

impl fmt::Debug for WgslKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WgslKernel")
            .field("target", &self.target)
            .field("label", &self.label)
            .finish_non_exhaustive()
    }
}
