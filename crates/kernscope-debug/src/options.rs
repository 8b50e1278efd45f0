//! What a caller chooses.

use std::fmt;
use std::ops::ControlFlow;

use kernscope_runtime::Selection;
use kernscope_tensor::HostTensor;

use crate::progress::{SearchCallback, SearchProgress};

/// The settings of a check, a comparison or a reduction.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DebugOptions {
    pub(crate) ignored: Selection,
    pub(crate) is_quick: bool,
    pub(crate) on_progress: SearchCallback,
}

impl DebugOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the findings in the nodes that a pattern selects: a name, an operator, a layer, a module or a
    /// line such as `model.py:42`, with `*` and `?` as wildcards. Each call adds a pattern.
    pub fn ignore(mut self, pattern: &str) -> Self {
        self.ignored.add(pattern);
        self
    }

    /// Ends a check after the real plan, unless one of its steps holds a NaN or an infinity. That costs little
    /// more than a run, but misses a value that vanishes inside the kernel that made it.
    pub fn quick(mut self, quick: bool) -> Self {
        self.is_quick = quick;
        self
    }

    /// Calls a function after each node of each trial in a comparison with `f32`. If it breaks, the comparison
    /// fails as interrupted.
    pub fn on_progress(
        mut self,
        callback: impl Fn(&SearchProgress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_progress = SearchCallback::new(callback);
        self
    }
}

/// What a comparison takes to be right.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Reference {
    /// The CPU backend.
    Cpu,
    /// The same model on the same device, with every node in `f32`.
    F32,
    /// Tensors that another runtime computed from the same inputs, under their names in the model.
    Saved(Vec<(String, HostTensor)>),
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "cpu",
            Self::F32 => "f32",
            Self::Saved(_) => "saved tensors",
        })
    }
}
