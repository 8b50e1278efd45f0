//! The reasons to trust a report less. The terminal, the JSON and the page all take them from here.

use std::collections::BTreeSet;

use crate::text::counted;
use crate::{Bound, Declined, Report, Warning};

const NO_TIMES: &str = "times missing";
const REJECTED: &str = "shader rejected";
const DRIFT: &str = "not steady";
const PEAKS_TOO_LOW: &str = "peaks too low";
const UNSTEADY_PEAKS: &str = "peaks in doubt";
const COARSE_TIMES: &str = "times in doubt";

/// The share of their times by which the slowest kernels may be in doubt with no warning.
const TOLERABLE_DOUBT: f64 = 0.25;

impl Warning {
    /// A warning of the caller's own, to add to [`Report::warnings`].
    pub fn new(title: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            detail: detail.into(),
        }
    }
}

impl Report {
    /// Replaces the warnings that follow from the report's figures. Those that a caller added stay.
    pub(super) fn update_warnings(&mut self) {
        let derived = [
            NO_TIMES,
            REJECTED,
            COARSE_TIMES,
            DRIFT,
            PEAKS_TOO_LOW,
            UNSTEADY_PEAKS,
        ];
        self.warnings
            .retain(|warning| !derived.contains(&warning.title.as_str()));

        let missing_times = self.missing_times();
        self.warnings.extend(missing_times);
        let rejected_shaders = self.rejected_shaders();
        self.warnings.extend(rejected_shaders);

        if self.is_in_doubt_by(TOLERABLE_DOUBT) {
            let detail = format!(
                "the timestamps are too coarse to time such short kernels in {}; four times as many runs halve \
                 the doubt",
                counted(self.runs, "run"),
            );
            self.warnings.push(Warning::new(COARSE_TIMES, detail));
        }

        let unprofiled_drifted = self.unprofiled.as_ref().is_some_and(|runs| !runs.steady);
        if self.drifted || unprofiled_drifted {
            self.warnings.push(Warning::new(
                DRIFT,
                "the times drifted while they were measured; is something else using the machine?",
            ));
        }

        for refutation in self.refutations() {
            let verb = match refutation.bound {
                Bound::Compute => "computes",
                Bound::Memory => "moves data",
                Bound::Launch => "launches",
            };
            let detail = format!(
                "#{} {verb} at {:.0}% of the peak, so what {}-bound kernels could win is unknown",
                refutation.kernel,
                100.0 * refutation.ratio,
                refutation.bound.name(),
            );
            self.warnings.push(Warning::new(PEAKS_TOO_LOW, detail));
        }

        if self.peaks.is_some_and(|peaks| peaks.unsteady) {
            self.warnings.push(Warning::new(
                UNSTEADY_PEAKS,
                "the machine was busy or its speed varied while the peaks were measured, so there may be \
                 more to win than is shown",
            ));
        }
    }

    fn rejected_shaders(&self) -> Option<Warning> {
        let mut names = BTreeSet::new();
        let mut affected = 0;
        for saved in &self.kernels {
            // A host step has the reasons of all kernels in one text, each after its kernel's name.
            let host_reasons = saved.kernel.on_host.iter().flat_map(|why| why.split("; "));
            let of_host_step = host_reasons.filter_map(|named| named.split_once(": "));
            let declined = saved.kernel.declined.iter();
            let of_gpu_step = declined.map(|one| (one.kernel.as_str(), one.reason.as_str()));
            let mut is_affected = false;
            for (name, reason) in of_gpu_step.chain(of_host_step) {
                if reason.contains(Declined::REJECTED) {
                    names.insert(name);
                    is_affected = true;
                }
            }
            affected += usize::from(is_affected);
        }
        if names.is_empty() {
            return None;
        }
        let detail = format!(
            "the driver did not compile {}, so {} ran a slower way; `kernscope devices --test` writes a bug report",
            Vec::from_iter(names).join(", "),
            counted(affected, "kernel"),
        );
        Some(Warning::new(REJECTED, detail))
    }

    fn missing_times(&self) -> Option<Warning> {
        let untimed = self.kernels.iter().filter(|saved| saved.own_ms().is_none());
        let reasons: Vec<&str> = untimed.map(|saved| saved.clock.as_str()).collect();
        if reasons.is_empty() {
            return None;
        }
        let kernels = counted(reasons.len(), "kernel");
        let distinct_reasons = Vec::from_iter(BTreeSet::from_iter(reasons)).join(", ");
        let detail = format!("there is no GPU time for {kernels}: {distinct_reasons}");
        Some(Warning::new(NO_TIMES, detail))
    }
}
