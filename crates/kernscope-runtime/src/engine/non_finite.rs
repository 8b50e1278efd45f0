//! Debug mode's search of each kernel's outputs for NaN and infinity.

use std::sync::Arc;

use kernscope_graph::{Caller, Tally, TensorStatistics, ops};
use kernscope_platform::block_on;
use kernscope_profiler::{Kernel, Logger, script_line};
use kernscope_registry::{Buffer, DeferredCheck, Input};
use kernscope_tensor::{ErrorKind, Result, TensorType, bail};

use super::Engine;
use super::deferred::DeferredError;
use super::step::Step;
use crate::debug_mode::{DebugMode, OnNonFinite};

impl Engine {
    /// Turns debug mode on or off for kernels that start from now on, on any thread.
    pub fn set_debug(&self, mode: Option<DebugMode>) {
        let mut debug = self.debug.write();
        self.profiler
            .set_logger(mode.as_ref().map(|mode| mode.logger.clone()));
        *debug = mode;
    }

    /// In debug mode, queues a search of each float output.
    pub(super) fn check_outputs(
        &self,
        step: &Step,
        buffers: &[Buffer],
        error: &mut DeferredError,
        caller: Caller,
    ) -> Result<()> {
        let Some(mode) = self.debug.read().clone() else {
            return Ok(());
        };
        for (ty, buffer) in step.call.outputs().iter().zip(buffers) {
            if !ty.dtype.is_float() || ty.bytes() == 0 {
                continue;
            }
            let check = self.queue_search(step, ty, buffer, caller)?;
            match mode.on_non_finite {
                OnNonFinite::Fail => *error = self.deferred.add_check(error, check, None),
                OnNonFinite::Warn => self.warn_later(check, mode.logger.clone()),
            }
        }
        Ok(())
    }

    /// Queues the statistics of one output. Only their eight words are read back.
    fn queue_search(
        &self,
        step: &Step,
        ty: &TensorType,
        buffer: &Buffer,
        caller: Caller,
    ) -> Result<DeferredCheck> {
        let key = (ops::ComputeStatistics.into(), vec![Input::dense(ty)]);
        let search = self.kernels().prepare(key, &self.profiler)?;
        let size = search.call.outputs()[0].bytes();
        let words = [self.backend.allocate(size)?];
        if let Some(program) = &search.program {
            program.dispatch(std::slice::from_ref(buffer), &words, None)?;
        }
        let kernel = step.description.clone();
        let ty = ty.clone();
        let caller = script_line().unwrap_or_else(|| caller.to_string().into());
        let report = self.backend.read(&words[0], size)?;
        Ok(DeferredCheck::new(report, move |words| {
            ensure_finite(words, &kernel, &ty, &caller)
        }))
    }

    /// Logs the check's finding when it arrives, in order with the kernels' own log lines.
    fn warn_later(&self, check: DeferredCheck, logger: Arc<dyn Logger>) {
        self.profiler.defer(move |is_work_finished| {
            if is_work_finished {
                drop(block_on(check.report().clone()));
            }
            let Some(outcome) = check.outcome() else {
                return false;
            };
            // Any other error is the device's, and reaches whoever reads from it.
            if let Err(finding) = outcome
                && finding.kind() == ErrorKind::NotFinite
            {
                logger.warning(&finding.to_string());
            }
            true
        });
    }
}

fn ensure_finite(words: &[u32], kernel: &Kernel, ty: &TensorType, caller: &str) -> Result<()> {
    let statistics = TensorStatistics::from_words(words, ty.dtype)?;
    if statistics.is_finite() {
        return Ok(());
    }
    let infinities = statistics.infinities();
    let has_nan = statistics.nans.count > 0;
    let what = if has_nan { "NaN" } else { "Inf" };
    let Tally { count, first } = if has_nan { statistics.nans } else { infinities };
    let also = if has_nan && infinities.count > 0 {
        format!(", and Inf in {}", infinities.count)
    } else {
        String::new()
    };
    let nodes = match &kernel.nodes[..] {
        [] => String::new(),
        nodes => format!(" for {}", nodes.join(", ").escape_debug()),
    };
    let coordinates = match ty.shape.rank() {
        0 | 1 => String::new(),
        _ => format!(" {:?}", ty.shape.coordinates(first as usize)),
    };
    bail!(
        NotFinite,
        "Found {what} in the result of '{}': {count} of {} elements of {ty}, first at index {first}{coordinates}\
         {also}; called at {caller}{nodes}",
        kernel.name.escape_debug(),
        ty.shape.elements(),
    )
}
