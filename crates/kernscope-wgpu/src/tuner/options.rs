//! What a user tells the tuner, and what it tells the user.

use std::path::PathBuf;
use std::{fmt, sync::Arc};

use kernscope_tensor::Error;

type ProgressCallback = Arc<dyn Fn(&Tuned) + Send + Sync>;

/// How to tune, for [`GpuOptions::tune`](crate::GpuOptions::tune). By default it is silent and saves nothing.
#[derive(Clone, Default)]
#[must_use]
pub struct Tuning {
    pub(super) folder: Option<PathBuf>,
    progress: Option<ProgressCallback>,
}

impl Tuning {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the choices in this folder, in a file for each adapter and driver, so that a call is tuned once.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: Some(folder.into()),
            ..self
        }
    }

    /// Calls `progress` each time a call has been tuned, from one thread at a time. It must not use the device.
    pub fn progress(self, progress: impl Fn(&Tuned) + Send + Sync + 'static) -> Self {
        Self {
            progress: Some(Arc::new(progress)),
            ..self
        }
    }

    pub(super) fn report(&self, tuned: &Tuned) {
        if let Some(progress) = &self.progress {
            progress(tuned);
        }
    }
}

impl fmt::Debug for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuning")
            .field("folder", &self.folder)
            .finish_non_exhaustive()
    }
}

/// The outcome of tuning one call. It prints as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The op and the types of its inputs.
    pub call: String,
    /// The candidate that will run.
    pub choice: String,
    /// How many candidates were timed.
    pub timed: usize,
    /// The candidates that did not compile or gave another result, each with the reason.
    pub rejected: Vec<String>,
    /// The time of what would have run without tuning, over that of the choice.
    pub speedup: f64,
    /// Whether the device kept its speed while the candidates were timed.
    pub steady: bool,
    /// Why the cache could not be written.
    pub unsaved: Option<Error>,
}

impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            call,
            choice,
            timed,
            speedup,
            ..
        } = self;
        write!(
            f,
            "{call}: {choice}, the best of {timed} and {speedup:.2} times as fast as the default"
        )?;
        if !self.steady {
            write!(f, "; times were not steady")?;
        }
        for reason in &self.rejected {
            let first_line = reason.lines().next().unwrap_or_default();
            write!(f, "; rejected {first_line}")?;
        }
        if let Some(cause) = &self.unsaved {
            write!(f, "; not saved: {cause}")?;
        }
        Ok(())
    }
}
