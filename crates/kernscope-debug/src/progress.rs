//! Tells a caller how a long search is getting on.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use kernscope_tensor::{Result, bail};
use parking_lot::Mutex;

/// How far a search for the nodes that need `f32` has come. It prints as the stage and the trial.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SearchProgress {
    /// What it is doing, in words.
    pub stage: &'static str,
    /// How many times it has begun to run the model node by node. How many it will take is not known.
    pub trial: usize,
    /// The nodes that this trial has run.
    pub done: usize,
    /// About how many nodes a trial runs, once the first has ended.
    pub total: Option<usize>,
}

impl fmt::Display for SearchProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trial {}: {}", self.trial, self.stage)
    }
}

/// A caller's function that follows a search, if there is one.
#[derive(Clone, Default)]
pub(crate) struct SearchCallback(Option<Arc<OnProgress>>);

type OnProgress = dyn Fn(&SearchProgress) -> ControlFlow<()> + Send + Sync;

impl SearchCallback {
    pub(crate) fn new(
        callback: impl Fn(&SearchProgress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Arc::new(callback)))
    }
}

impl fmt::Debug for SearchCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SearchCallback").finish_non_exhaustive()
    }
}

/// Counts the trials and the nodes of one search. Clones count together.
#[derive(Clone, Default)]
pub(crate) struct ProgressMeter {
    callback: SearchCallback,
    progress: Arc<Mutex<SearchProgress>>,
}

impl ProgressMeter {
    pub(crate) fn new(callback: &SearchCallback) -> Self {
        Self {
            callback: callback.clone(),
            progress: Arc::default(),
        }
    }

    pub(crate) fn set_stage(&self, stage: &'static str) {
        self.progress.lock().stage = stage;
    }

    pub(crate) fn begin_trial(&self) {
        let mut progress = self.progress.lock();
        progress.total = (progress.trial > 0).then_some(progress.done);
        progress.trial += 1;
        progress.done = 0;
    }

    /// Reports one more node. It fails if the caller has had enough.
    pub(crate) fn count_node(&self) -> Result<()> {
        let Some(callback) = &self.callback.0 else {
            return Ok(());
        };
        let mut progress = self.progress.lock();
        progress.done += 1;
        progress.total = progress.total.map(|total| total.max(progress.done));
        if callback(&progress).is_break() {
            bail!(Interrupted, "the search was cancelled");
        }
        Ok(())
    }
}
