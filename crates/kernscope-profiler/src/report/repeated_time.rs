//! Sums up the times that one kernel or program took in several runs.

use std::time::Duration;

use crate::coarse::{CoarseClock, combined_doubt_ms};
use crate::time::milliseconds;
use crate::{NoTime, Spread, Time};

pub(super) struct RepeatedTime {
    /// The median, or under a coarse clock the mean.
    pub(super) time: Time,
    pub(super) spread: Option<Spread>,
    pub(super) doubt_ms: Option<f64>,
}

impl RepeatedTime {
    /// A time that went wrong is no sample, but one that was too short to measure is.
    pub(super) fn of(times: impl Iterator<Item = Time>, clock: Option<CoarseClock>) -> Self {
        let (mut samples, faulty): (Vec<_>, Vec<_>) =
            times.partition(|time| time.duration().is_some() || time.gpu_reading().is_some());
        samples.sort_by_key(|time| time.duration());
        let Some(&median) = samples.get(samples.len() / 2) else {
            let reason = faulty.first().copied();
            return Self::exact(reason.unwrap_or(Time::Unavailable(NoTime::NothingRan)));
        };
        let samples_ms: Vec<_> = samples
            .iter()
            .map(|time| time.ms().unwrap_or(0.0))
            .collect();
        match clock {
            Some(clock) if median.gpu_reading().is_some() => Self::averaged(&samples_ms, clock),
            _ if median.duration().is_none() => Self::exact(median),
            _ => Self {
                spread: Spread::of(&samples_ms),
                ..Self::exact(median)
            },
        }
    }

    fn exact(time: Time) -> Self {
        Self {
            time,
            spread: None,
            doubt_ms: None,
        }
    }

    fn averaged(readings_ms: &[f64], clock: CoarseClock) -> Self {
        let average = clock.average(readings_ms);
        let time = if average.time_ms > 0.0 {
            Time::Gpu(Duration::from_secs_f64(average.time_ms / 1e3))
        } else {
            Time::Unavailable(NoTime::BelowResolution)
        };
        Self {
            time,
            spread: Spread::of(readings_ms).filter(|spread| !clock.explains(spread.width_ms())),
            doubt_ms: Some(average.doubt_ms),
        }
    }
}

/// Brings the means of many runs back to the speed that the device had in the first of them.
///
/// Averaging takes seconds, in which a lightly loaded GPU may lower its clock. The first runs took turns with those
/// without profiling, and tell the total. All the runs then tell only each kernel's share of it.
#[derive(Clone, Copy)]
pub(super) struct DriftCorrection {
    factor: f64,
    /// The doubt of the first runs' total, as a share of that.
    relative_doubt: f64,
}

impl DriftCorrection {
    pub(super) const NONE: Self = Self {
        factor: 1.0,
        relative_doubt: 0.0,
    };

    /// From the kernels' times in the first runs and in all. There is none if their totals agree within the doubt.
    pub(super) fn between(first: &[RepeatedTime], all: &[RepeatedTime]) -> Self {
        let first_ms = gpu_total_ms(first);
        let all_ms = gpu_total_ms(all);
        let doubt_ms = Self::NONE.total_doubt_ms(first).unwrap_or(f64::INFINITY);
        // First runs that read as next to nothing tell no speed.
        if (all_ms - first_ms).abs() <= doubt_ms || first_ms <= doubt_ms {
            return Self::NONE;
        }
        Self {
            factor: first_ms / all_ms,
            relative_doubt: doubt_ms / first_ms,
        }
    }

    pub(super) fn apply(self, repeated: RepeatedTime) -> RepeatedTime {
        let (Time::Gpu(mean), Some(doubt_ms)) = (repeated.time, repeated.doubt_ms) else {
            return repeated;
        };
        let corrected = mean.mul_f64(self.factor);
        let doubt_of_total_ms = self.relative_doubt * milliseconds(corrected);
        RepeatedTime {
            time: Time::Gpu(corrected),
            spread: repeated.spread,
            doubt_ms: Some((self.factor * doubt_ms).hypot(doubt_of_total_ms)),
        }
    }

    /// The doubt of the total of corrected times. The correction's own error is the same in all, so it does not cancel.
    pub(super) fn total_doubt_ms(self, times: &[RepeatedTime]) -> Option<f64> {
        let independent_ms = combined_doubt_ms(times.iter().map(|time| time.doubt_ms))?;
        Some(independent_ms.max(self.relative_doubt * gpu_total_ms(times)))
    }
}

fn gpu_total_ms(times: &[RepeatedTime]) -> f64 {
    milliseconds(
        times
            .iter()
            .filter_map(|repeated| repeated.time.gpu())
            .sum(),
    )
}
