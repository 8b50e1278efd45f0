//! The ranked kernels of one device.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_profiler::Declined;
use kernscope_tensor::Result;

use crate::{Call, Choice, Kernel};

/// The kernels of one device, best first.
#[derive(Clone, Default)]
pub struct Registry {
    kernels: Vec<Arc<dyn Kernel>>,
    /// How many of the first kernels are overrides.
    overrides: usize,
}

impl Registry {
    /// Adds a kernel that ranks below all so far.
    pub fn add(&mut self, kernel: Arc<dyn Kernel>) {
        self.kernels.push(kernel);
    }

    /// Adds a kernel that ranks above all so far. Planning leaves the ops that it handles unfused, so that
    /// it really runs.
    pub fn add_override(&mut self, kernel: Arc<dyn Kernel>) {
        self.kernels.insert(0, kernel);
        self.overrides += 1;
    }

    /// Whether any kernel handles the op.
    pub fn handles(&self, op: &Op) -> bool {
        self.kernels.iter().any(|kernel| kernel.handles(op))
    }

    /// Whether an override handles the op.
    pub fn is_overridden(&self, op: &Op) -> bool {
        self.kernels[..self.overrides]
            .iter()
            .any(|kernel| kernel.handles(op))
    }

    /// Has the kernel that is likely to be selected for the call [start compiling](Kernel::start_compiling).
    pub fn start_compiling(&self, call: &Call) {
        for kernel in self.kernels.iter().filter(|kernel| kernel.concerns(call)) {
            if kernel.start_compiling(call) {
                return;
            }
        }
    }

    /// The program of the best kernel that accepts the call, or every kernel's reason for declining.
    ///
    /// A kernel that fails is not passed over: its error is the result.
    pub fn select(&self, call: &Call) -> Result<Choice> {
        Ok(self.select_with_reasons(call)?.0)
    }

    /// Like [`Registry::select`], and also gives the kernels that declined before one accepted.
    pub fn select_with_reasons(&self, call: &Call) -> Result<(Choice, Vec<Declined>)> {
        let mut declined = Vec::new();
        let mut passed_over: Vec<&Arc<dyn Kernel>> = Vec::new();
        for kernel in self.kernels.iter().filter(|kernel| kernel.concerns(call)) {
            match kernel.prepare(call)? {
                Choice::Declined(reason) => {
                    declined.push(Declined::new(kernel.name(), reason));
                    passed_over.push(kernel);
                }
                accepted => {
                    for (rank, kernel) in passed_over.iter().enumerate() {
                        let is_runner_up = rank + 1 == passed_over.len();
                        declined[rank].nearly_applied = kernel.nearly_took(call, is_runner_up);
                    }
                    return Ok((accepted, declined));
                }
            }
        }
        let reasons: Vec<_> = declined
            .iter()
            .map(|one| format!("{}: {}", one.kernel, one.reason))
            .collect();
        let why = if reasons.is_empty() {
            "none is registered".to_owned()
        } else {
            reasons.join("; ")
        };
        Ok((Choice::Declined(why), declined))
    }
}
