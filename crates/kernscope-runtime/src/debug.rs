//! Debug mode: a log line for each kernel, and a search of its outputs for NaN and infinity.

use std::{fmt, sync::Arc};

use kernscope_graph::{Caller, Op, Tally, TensorStatistics};
use kernscope_profiler::{Kernel, Logger, TerminalLogger};
use kernscope_registry::{Buffer, Check, Input};
use kernscope_tensor::{ErrorKind, Result, TensorType, bail};

use crate::Engine;
use crate::step::Step;
use crate::verdicts::Verdict;

/// The settings of debug mode. By default it logs to standard error, and a NaN or infinity is a warning.
#[derive(Clone)]
#[must_use]
pub struct DebugMode {
    logger: Arc<dyn Logger>,
    on_non_finite: OnNonFinite,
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

impl Engine {
    /// Turns debug mode on or off for kernels that start from now on, on any thread.
    pub fn set_debug(&self, mode: Option<DebugMode>) {
        let mut debug = self.debug.write();
        self.profiler
            .set_logger(mode.as_ref().map(|mode| mode.logger.clone()));
        *debug = mode;
    }

    /// In debug mode, queues a survey of each float output. Only its eight words are read back.
    pub(crate) fn check_outputs(
        &self,
        step: &Step,
        buffers: &[Buffer],
        verdict: &mut Verdict,
        caller: Caller,
    ) -> Result<()> {
        let Some(mode) = self.debug.read().clone() else {
            return Ok(());
        };
        let floats = step
            .call
            .outputs()
            .iter()
            .zip(buffers)
            .filter(|(ty, _)| ty.dtype.is_float() && ty.bytes() > 0);
        for (ty, buffer) in floats {
            let search = self.prepare(
                &self.kernels(),
                Op::TensorStatistics,
                vec![Input::dense(ty)],
            )?;
            let size = search.call.outputs()[0].bytes();
            let findings = [self.backend.allocate(size)?];
            if let Some(program) = &search.program {
                program.dispatch(std::slice::from_ref(buffer), &findings, None)?;
            }
            let kernel = step.description.clone();
            let ty = ty.clone();
            let check = Check::new(self.backend.read(&findings[0], size)?, move |found| {
                judge(found, &kernel, &ty, caller)
            });
            match mode.on_non_finite {
                OnNonFinite::Fail => {
                    *verdict = self.verdicts.join([&*verdict], Some((check, None)))
                }
                OnNonFinite::Warn => {
                    let logger = mode.logger.clone();
                    self.profiler.defer(move |finished| {
                        if finished {
                            drop(pollster::block_on(check.report().clone()));
                        }
                        let Some(outcome) = check.outcome() else {
                            return false;
                        };
                        // Any other error is the device's, and reaches whoever reads from it.
                        if let Some(finding) = outcome
                            .err()
                            .filter(|error| error.kind() == ErrorKind::NotFinite)
                        {
                            logger.warning(&finding.to_string());
                        }
                        true
                    });
                }
            }
        }
        Ok(())
    }
}

fn judge(found: &[u32], kernel: &Kernel, ty: &TensorType, caller: Caller) -> Result<()> {
    let survey = TensorStatistics::from_words(found, ty.dtype)?;
    let (what, Tally { count, first }, also) = match (survey.nans.count, survey.infinities().count)
    {
        (0, 0) => return Ok(()),
        (0, _) => ("Inf", survey.infinities(), String::new()),
        (_, 0) => ("NaN", survey.nans, String::new()),
        (_, infinities) => ("NaN", survey.nans, format!(", and Inf in {infinities}")),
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
