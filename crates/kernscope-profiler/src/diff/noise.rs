//! How much two measurements of the same work may differ.
//!
//! The spread within a profile is not enough. Each process gets its own placement of buffers, clock and
//! neighbours, which shift its medians and do not show in its spread. The kernels that match tell that shift.

use std::collections::HashMap;

use super::{Change, Verdict};
use crate::statistics::quantile;

/// The share by which a kernel's median may differ between two processes, however well all others agree.
const LEAST_SCATTER: f64 = 0.05;
/// More scatter than this among the kernels is taken for a change in many of them.
const MOST_SCATTER: f64 = 0.3;
/// The same for the time of a whole run, which also depends on the host.
const RUN_SCATTER: f64 = 0.1;
/// Fewer than these cannot tell what is common to all from what is particular to one.
const LEAST_WITNESSES: usize = 4;

pub(super) struct Noise {
    /// The factor by which at least three in four kinds of kernel changed, or 1.
    pub(super) common: f64,
    scatter: f64,
}

impl Noise {
    /// Kernels of one name share their code, so all of them together are one witness to a change of the machine.
    pub(super) fn among(changes: &[Change]) -> Self {
        let mut kinds: HashMap<&str, Vec<f64>> = HashMap::new();
        for change in changes
            .iter()
            .filter(|change| change.before_ms > 0.0 && change.after_ms > 0.0)
        {
            kinds
                .entry(&change.name)
                .or_default()
                .push((change.after_ms / change.before_ms).ln());
        }
        let shifts: Vec<_> = kinds.values().map(|logs| quantile(logs, 0.5)).collect();
        let [low, middle, high] = match shifts.len() {
            ..LEAST_WITNESSES => [0.0; 3],
            _ => [0.25, 0.5, 0.75].map(|share| quantile(&shifts, share)),
        };

        let mut deviations = Vec::new();
        for (logs, &shift) in kinds.values().zip(&shifts) {
            let centre = if logs.len() < LEAST_WITNESSES {
                middle
            } else {
                shift
            };
            deviations.extend(logs.iter().map(|log| (log - centre).abs()));
        }
        let usual = if deviations.len() < LEAST_WITNESSES {
            0.0
        } else {
            quantile(&deviations, 0.5)
        };
        // Of normal noise, six median deviations are four standard ones.
        let scatter = (6.0 * usual).clamp(LEAST_SCATTER, MOST_SCATTER);
        Self {
            common: 0.0_f64.max(low).min(high).exp(),
            scatter,
        }
    }

    /// A kernel must stand out from what all have in common.
    pub(super) fn judge_kernel(&self, change: &Change, doubt_ms: f64) -> Verdict {
        judge(change, doubt_ms, self.common, self.scatter)
    }

    /// Nothing tells a slower machine from a build that slowed everything, so a total gets no such allowance.
    pub(super) fn judge_total(
        &self,
        change: &Change,
        doubt_ms: f64,
        is_whole_run: bool,
    ) -> Verdict {
        judge(
            change,
            doubt_ms,
            1.0,
            if is_whole_run {
                self.scatter.max(RUN_SCATTER)
            } else {
                self.scatter
            },
        )
    }
}

fn judge(change: &Change, doubt_ms: f64, common: f64, scatter: f64) -> Verdict {
    let Change {
        before_ms,
        after_ms,
        ..
    } = *change;
    if after_ms > before_ms * common.max(1.0) * (1.0 + scatter) + doubt_ms {
        Verdict::Slower
    } else if before_ms * common.min(1.0) > after_ms * (1.0 + scatter) + doubt_ms {
        Verdict::Faster
    } else {
        Verdict::Same
    }
}
