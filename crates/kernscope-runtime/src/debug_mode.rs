//! The settings of debug mode, which logs each kernel and searches its outputs for NaN and infinity.

use std::fmt;
use std::sync::Arc;

use kernscope_profiler::{Logger, TerminalLogger};

/// The settings of debug mode. By default it logs to standard error, and a NaN or infinity is a warning.
#[derive(Clone)]
#[must_use]
pub struct DebugMode {
    pub(crate) logger: Arc<dyn Logger>,
    pub(crate) on_non_finite: OnNonFinite,
}

/// What debug mode does when a kernel's output holds a NaN or an infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnNonFinite {
    /// The logger gets a warning.
    Warn,
    /// Reading the output, or anything that is computed from it, fails with the first finding.
    Fail,
}

impl DebugMode {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            logger: Arc::new(TerminalLogger::default()),
            on_non_finite: OnNonFinite::Warn,
        }
    }

    /// Sends the log lines and warnings to `logger`.
    pub fn logger(self, logger: Arc<dyn Logger>) -> Self {
        Self { logger, ..self }
    }

    /// Chooses between a warning and an error.
    pub fn on_non_finite(self, on_non_finite: OnNonFinite) -> Self {
        Self {
            on_non_finite,
            ..self
        }
    }
}

impl Default for DebugMode {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for DebugMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugMode")
            .field("on_non_finite", &self.on_non_finite)
            .finish_non_exhaustive()
    }
}
