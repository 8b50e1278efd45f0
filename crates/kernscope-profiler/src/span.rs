//! Stretches of a run: scopes, and the host's work between kernels.

use serde::{Deserialize, Serialize};

/// A stretch of a run, counted from its start.
///
/// The GPU's clock cannot be read from the host, so the GPU's intervals are exact among themselves, but are
/// placed against the host's only roughly: as early as the times at which they were queued allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Interval {
    /// When it began.
    pub start_ms: f64,
    /// How long it lasted.
    pub duration_ms: f64,
}

/// A scope, or work of the host's that is no kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Span {
    /// The name of the scope, or of the activity.
    pub name: String,
    /// What the host did. A scope has none.
    pub activity: Option<Activity>,
    /// How many spans and kernels enclose it.
    pub depth: usize,
    /// When the host was inside it.
    pub host: Interval,
    /// For a scope, from the start of its first kernel on the GPU to the end of its last.
    pub gpu: Option<Interval>,
    /// The bytes in use at its end.
    pub bytes_in_use: u64,
}

/// Work of the host's that is no kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// Turning a model or a function into a list of kernels.
    Plan,
    /// Choosing kernels, and compiling their shaders.
    Compile,
    /// Handing data to the device.
    Upload,
    /// Waiting for data from the device.
    Download,
}

impl Activity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Compile => "compile",
            Self::Upload => "upload",
            Self::Download => "download",
        }
    }
}

impl Interval {
    /// When it ended.
    pub fn end_ms(self) -> f64 {
        self.start_ms + self.duration_ms
    }

    /// From this interval's start to the end of both it and a later one.
    pub(crate) fn extended_to(self, later: Self) -> Self {
        Self {
            start_ms: self.start_ms,
            duration_ms: self.duration_ms.max(later.end_ms() - self.start_ms),
        }
    }
}
