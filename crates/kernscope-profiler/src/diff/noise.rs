//! How much two measurements of the same work may differ.
//!
//! The spread within a profile is not enough. Each process gets its own placement of buffers, clock and
//! neighbours, which shift its medians and do not show in its spread. The kernels that match tell that shift.

use std::collections::HashMap;

use super::{Change, Verdict};
use crate::statistics::quantile;

/// The share by which a kernel's median may differ between two processes, however well all others agree.
const MIN_SCATTER: f64 = 0.05;
/// More scatter than this among the kernels is taken for a change in many of them.
const MAX_SCATTER: f64 = 0.3;
/// The least scatter for the time of a whole run, which also depends on the host.
const MIN_RUN_SCATTER: f64 = 0.1;
/// Fewer samples than these cannot tell what is common to all from what is particular to one.
const MIN_SAMPLES: usize = 4;

pub(super) struct NoiseModel {
    /// The factor by which at least three in four kinds of kernel changed, or 1.
    pub(super) common_factor: f64,
    /// The share by which a time may differ by chance.
    scatter: f64,
}

impl NoiseModel {
    /// Kernels of one name share their code, so together they are one sample of a change in the machine.
    pub(super) fn estimate<'a>(changes: impl Iterator<Item = &'a Change>) -> Self {
        let mut log_ratios_by_kind: HashMap<&str, Vec<f64>> = HashMap::new();
        for change in changes {
            if change.before_ms > 0.0 && change.after_ms > 0.0 {
                let log_ratios = log_ratios_by_kind.entry(&change.name).or_default();
                log_ratios.push((change.after_ms / change.before_ms).ln());
            }
        }
        let shifts: Vec<f64> = log_ratios_by_kind
            .values()
            .map(|log_ratios| quantile(log_ratios, 0.5))
            .collect();
        let median_shift = quantile_if_enough(&shifts, 0.5).unwrap_or(0.0);

        let mut deviations = Vec::new();
        for log_ratios in log_ratios_by_kind.values() {
            let centre = quantile_if_enough(log_ratios, 0.5).unwrap_or(median_shift);
            deviations.extend(log_ratios.iter().map(|ratio| (ratio - centre).abs()));
        }
        let median_deviation = quantile_if_enough(&deviations, 0.5).unwrap_or(0.0);

        // The common shift is the one between the quartiles that is nearest to no change.
        let lower_quartile = quantile_if_enough(&shifts, 0.25).unwrap_or(0.0);
        let upper_quartile = quantile_if_enough(&shifts, 0.75).unwrap_or(0.0);
        let common_shift = lower_quartile.max(0.0).min(upper_quartile);
        Self {
            common_factor: common_shift.exp(),
            // Of normal noise, six median deviations are four standard ones.
            scatter: (6.0 * median_deviation).clamp(MIN_SCATTER, MAX_SCATTER),
        }
    }

    /// A kernel must stand out from what all have in common.
    pub(super) fn judge_kernel(&self, change: &Change, uncertainty_ms: f64) -> Verdict {
        judge(change, uncertainty_ms, self.common_factor, self.scatter)
    }

    /// Nothing tells a slower machine from a build that slowed everything, so a total gets no such allowance.
    pub(super) fn judge_total(&self, change: &Change, uncertainty_ms: f64) -> Verdict {
        judge(change, uncertainty_ms, 1.0, self.scatter)
    }

    pub(super) fn judge_whole_run(&self, change: &Change, uncertainty_ms: f64) -> Verdict {
        let scatter = self.scatter.max(MIN_RUN_SCATTER);
        judge(change, uncertainty_ms, 1.0, scatter)
    }
}

fn quantile_if_enough(samples: &[f64], share: f64) -> Option<f64> {
    (samples.len() >= MIN_SAMPLES).then(|| quantile(samples, share))
}

fn judge(change: &Change, uncertainty_ms: f64, common_factor: f64, scatter: f64) -> Verdict {
    let with_noise = |time_ms: f64| time_ms * (1.0 + scatter) + uncertainty_ms;
    if change.after_ms > with_noise(change.before_ms * common_factor.max(1.0)) {
        Verdict::Slower
    } else if change.before_ms * common_factor.min(1.0) > with_noise(change.after_ms) {
        Verdict::Faster
    } else {
        Verdict::Same
    }
}
