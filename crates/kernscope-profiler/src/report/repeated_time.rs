//! Sums up the times that one kernel or program took in several runs.

use std::time::Duration;

use crate::coarse::CoarseClock;
use crate::time::milliseconds;
use crate::{NoTime, Spread, Time};

/// The spread of a time of fewer steps than this would be mostly the clock's.
const MIN_STEPS_FOR_SPREAD: f64 = 20.0;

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
        let is_long = average.time_ms >= MIN_STEPS_FOR_SPREAD * milliseconds(clock.step);
        Self {
            time,
            spread: Spread::of(readings_ms).filter(|_| is_long),
            doubt_ms: Some(average.doubt_ms),
        }
    }
}
