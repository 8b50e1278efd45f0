//! How a case ended.

use std::fmt;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grade {
    /// The outputs are right. On the GPU, they also come from kernels or views.
    Passed,
    /// The outputs are right, but the host computed some of them for the GPU.
    Host,
    /// A value misses the tolerance by less than `f32` resolves at the size of its tensor, as when a sum
    /// cancels exactly here and the expected value kept a rounding error. It does not count as passed.
    Noise,
    /// The outputs have the right types, and the expected values are one draw from another generator.
    Random,
    /// The outputs have the right types, and the expected values are ones that the exporting framework and ONNX
    /// Runtime both contradict. Only the list can say so, and a contrib case then holds the operator to theirs.
    Disputed,
    /// Kernscope said that it does not support the model.
    Refused,
    /// A wrong output, a panic or any other error. No list excuses it.
    Wrong,
}

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub(crate) grade: Grade,
    /// One line: why the case fell short, or else its errors.
    pub(crate) reason: String,
}

impl Grade {
    pub(crate) fn is_right(self) -> bool {
        self <= Self::Host
    }
}

impl Outcome {
    pub(crate) fn new(grade: Grade, reason: impl fmt::Display) -> Self {
        Self {
            grade,
            reason: reason
                .to_string()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        }
    }

    /// Whether the outputs are right, and the host stepped in because the device has no `f64`.
    pub(crate) fn needs_f64(&self) -> bool {
        self.grade == Grade::Host && self.reason.contains("f64 arithmetic on this device")
    }
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Host => "host",
            Self::Noise => "noise",
            Self::Random => "random",
            Self::Disputed => "disputed",
            Self::Refused => "refused",
            Self::Wrong => "wrong",
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.grade, self.reason)
    }
}
