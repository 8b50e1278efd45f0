//! Medians and spreads of repeated times.

use serde::{Deserialize, Serialize};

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
        Self {
            runs: samples.len(),
            median_ms: quantile(samples, 0.5),
            min_ms: quantile(samples, 0.0),
            p10_ms: quantile(samples, 0.1),
            p90_ms: quantile(samples, 0.9),
            steady: is_steady(samples),
        }
    }
}

/// How a time varied from run to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Spread {
    /// The fastest run.
    pub min_ms: f64,
    /// The run that a tenth were faster than.
    pub p10_ms: f64,
    /// The median run.
    pub median_ms: f64,
    /// The run that a tenth were slower than.
    pub p90_ms: f64,
}

impl Spread {
    /// One sample has no spread.
    pub(crate) fn of(samples: &[f64]) -> Option<Self> {
        (samples.len() > 1).then(|| Self {
            min_ms: quantile(samples, 0.0),
            p10_ms: quantile(samples, 0.1),
            median_ms: quantile(samples, 0.5),
            p90_ms: quantile(samples, 0.9),
        })
    }

    /// How far the median may be off. Only the faster runs tell that: a stall can make a slow one any length.
    pub(crate) fn uncertainty_ms(self) -> f64 {
        (self.median_ms - self.p10_ms).max(0.0)
    }

    /// The range within which four runs in five fell.
    pub(crate) fn width_ms(self) -> f64 {
        (self.p90_ms - self.p10_ms).max(0.0)
    }
}

/// Whether the earlier and the later half of the samples have about the same median.
pub(crate) fn is_steady(samples: &[f64]) -> bool {
    if samples.len() < 2 {
        return true;
    }
    let (earlier, later) = samples.split_at(samples.len() / 2);
    let drift = (quantile(earlier, 0.5) - quantile(later, 0.5)).abs();
    drift <= STEADY_WITHIN * quantile(samples, 0.5)
}

/// The sample that this share of the others lie below, or zero if there are none.
pub(crate) fn quantile(samples: &[f64], share: f64) -> f64 {
    let Some(last) = samples.len().checked_sub(1) else {
        return 0.0;
    };
    let rank = (last as f64 * share).round() as usize;
    let mut reordered = samples.to_vec();
    let (_, sample, _) = reordered.select_nth_unstable_by(rank, f64::total_cmp);
    *sample
}
