//! What repeated times are reduced to.

use serde::{Deserialize, Serialize};

use crate::Spread;

/// Medians that differ by less than this share count as the same.
pub(crate) const STEADY_WITHIN: f64 = 0.05;

/// The spread of a benchmark's runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Statistics {
    /// How many runs were measured.
    pub runs: usize,
    /// The median run.
    pub median_ms: f64,
    /// The fastest run.
    pub min_ms: f64,
    /// The run that a tenth were faster than.
    pub p10_ms: f64,
    /// The run that a tenth were slower than.
    pub p90_ms: f64,
    /// Whether the earlier and the later half of the runs had the same median, within 5%.
    pub steady: bool,
}

impl Statistics {
    pub(crate) fn of(samples: &[f64]) -> Self {
        let [min_ms, p10_ms, median_ms, p90_ms] =
            [0.0, 0.1, 0.5, 0.9].map(|share| quantile(samples, share));
        Self {
            runs: samples.len(),
            median_ms,
            min_ms,
            p10_ms,
            p90_ms,
            steady: is_steady(samples),
        }
    }
}

impl Spread {
    /// One sample has no spread.
    pub(crate) fn of(samples: &[f64]) -> Option<Self> {
        let Statistics {
            runs,
            median_ms,
            min_ms,
            p10_ms,
            p90_ms,
            ..
        } = Statistics::of(samples);
        (runs > 1).then_some(Self {
            min_ms,
            p10_ms,
            median_ms,
            p90_ms,
        })
    }

    /// How far the median may be off. Only the faster runs tell that: a stall can make a slow one any length.
    pub(crate) fn doubt_ms(self) -> f64 {
        (self.median_ms - self.p10_ms).max(0.0)
    }

    /// The range within which four runs in five fell.
    pub(crate) fn width_ms(self) -> f64 {
        (self.p90_ms - self.p10_ms).max(0.0)
    }
}

pub(crate) fn is_steady(samples: &[f64]) -> bool {
    let (earlier, later) = samples.split_at(samples.len() / 2);
    earlier.is_empty()
        || (quantile(earlier, 0.5) - quantile(later, 0.5)).abs()
            <= STEADY_WITHIN * quantile(samples, 0.5)
}

/// It is zero without samples.
pub(crate) fn quantile(samples: &[f64], share: f64) -> f64 {
    let Some(last) = samples.len().checked_sub(1) else {
        return 0.0;
    };
    *samples
        .to_vec()
        .select_nth_unstable_by((last as f64 * share).round() as usize, f64::total_cmp)
        .1
}
