//! What a built-in kernel makes of a call: shaders, and the buffers that they need.

use std::sync::Arc;

use kernscope_registry::Call;
use kernscope_tensor::Result;

use super::text::ShaderText;
use crate::device::Capabilities;
use crate::shader::{Binding, CallBuffer};

/// The function of a built-in kernel. It declines a call with an `Unsupported` error.
pub(crate) type LaunchPlanner = fn(&Capabilities, &Call) -> Result<LaunchPlan>;

/// Turns the words that a kernel has left in its first scratch buffer into the error that they report, if any.
pub(crate) type ErrorDecoder = Arc<dyn Fn(&[u32]) -> Result<()> + Send + Sync>;

/// A complete shader and one dispatch of it.
pub(crate) struct Shader {
    pub(crate) label: String,
    pub(crate) text: ShaderText,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) parameters: Vec<u32>,
    pub(crate) workgroups: [u32; 3],
}

/// A loop that ends a launch plan. Only what its shaders have written to their buffers tells one time from the next.
#[derive(Clone, Copy)]
pub(crate) struct ShaderLoop {
    /// How many of the plan's last shaders it runs in turn.
    pub(crate) shaders: usize,
    pub(crate) times: usize,
}

/// How a built-in kernel computes one call. Making it takes no device.
#[derive(Default)]
pub(crate) struct LaunchPlan {
    /// They run in this order.
    pub(crate) shaders: Vec<Shader>,
    pub(crate) repetition: Option<ShaderLoop>,
    /// The size of each scratch buffer, in bytes.
    pub(crate) scratch: Vec<usize>,
    /// Set by a kernel that can find a fault in its data, such as an index out of range. Its first shader
    /// clears the first scratch buffer, where the others report the fault.
    pub(crate) deferred_error: Option<ErrorDecoder>,
    /// Whether the first shader only copies input 0 to the output, and so is left out if they are one buffer.
    pub(crate) starts_with_copy: bool,
    /// Whether its result is right only if cooperative matrices sum whole numbers exactly.
    pub(crate) needs_exact_matrix_sums: bool,
}

impl LaunchPlan {
    /// Asks for one more scratch buffer.
    pub(crate) fn add_scratch(&mut self, bytes: usize) -> CallBuffer {
        self.scratch.push(bytes);
        CallBuffer::Scratch(self.scratch.len() - 1)
    }

    /// Binds another buffer wherever the shaders bind `from`, so that the plan of one call can be part of another's.
    pub(crate) fn redirect(&mut self, from: CallBuffer, to: CallBuffer) {
        for shader in &mut self.shaders {
            for binding in &mut shader.bindings {
                if binding.buffer == from {
                    binding.buffer = to;
                }
            }
        }
    }

    /// Whether any of the shaders uses cooperative matrices.
    pub(crate) fn uses_matrix_units(&self) -> bool {
        self.shaders
            .iter()
            .any(|shader| shader.text.uses_matrix_units)
    }

    /// Whether any of the shaders relies on subgroup barriers.
    pub(crate) fn uses_subgroup_barriers(&self) -> bool {
        self.shaders
            .iter()
            .any(|shader| shader.text.uses_subgroup_barriers)
    }
}

impl From<Shader> for LaunchPlan {
    fn from(shader: Shader) -> Self {
        Self {
            shaders: vec![shader],
            ..Self::default()
        }
    }
}

/// One of the ways to run a call, among which a tuner chooses.
pub(crate) struct Candidate {
    /// What tuning files call it.
    pub(crate) name: String,
    pub(crate) plan: LaunchPlan,
}
