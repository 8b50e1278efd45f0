//! Timing a function without being fooled by a GPU that is still raising its clock.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::time::milliseconds;

/// The warm-up is judged in windows of this share of its length.
const WINDOWS: u32 = 4;
/// Medians that differ by less than this share count as the same.
const STEADY_WITHIN: f64 = 0.05;

/// How long to warm up, and how long to measure.
///
/// An idle GPU drops its clock and needs some hundreds of milliseconds of work to recover, so the warm-up
/// goes by time and not by count. It goes on, for up to three times its length, while runs still get faster.
#[derive(Clone, Copy, Debug)]
pub struct Benchmark {
    warm_up: Duration,
    measure: Duration,
}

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

impl Benchmark {
    /// Warms up for at least `warm_up`, then measures for at least `measure` and at least three runs.
    pub fn new(warm_up: Duration, measure: Duration) -> Self {
        Self { warm_up, measure }
    }

    /// Times `run`, which must not return before its work is done. Its first error ends the benchmark.
    pub fn run<E>(&self, mut run: impl FnMut() -> Result<(), E>) -> Result<Statistics, E> {
        self.sample(|| {
            let start = Instant::now();
            run().map(|()| start.elapsed())
        })
    }

    fn sample<E>(&self, mut timed_run: impl FnMut() -> Result<Duration, E>) -> Result<Statistics, E> {
        let mut window = |length: Duration, least_runs: usize| {
            let (mut samples, mut spent) = (Vec::new(), Duration::ZERO);
            while spent < length || samples.len() < least_runs {
                let took = timed_run()?;
                spent += took.max(Duration::from_nanos(1));
                samples.push(milliseconds(took));
            }
            Ok((samples, spent))
        };

        let (mut warmed, mut previous) = (Duration::ZERO, f64::INFINITY);
        while warmed < self.warm_up.saturating_mul(3) {
            let (samples, spent) = window(self.warm_up / WINDOWS, 1)?;
            let median = quantile(&samples, 0.5);
            warmed += spent;
            if warmed >= self.warm_up && median > previous * (1.0 - STEADY_WITHIN) {
                break;
            }
            previous = median;
        }

        let (samples, _) = window(self.measure, 3)?;
        let (earlier, later) = samples.split_at(samples.len() / 2);
        let median_ms = quantile(&samples, 0.5);
        Ok(Statistics {
            runs: samples.len(),
            median_ms,
            min_ms: quantile(&samples, 0.0),
            p10_ms: quantile(&samples, 0.1),
            p90_ms: quantile(&samples, 0.9),
            steady: (quantile(earlier, 0.5) - quantile(later, 0.5)).abs() <= STEADY_WITHIN * median_ms,
        })
    }
}

fn quantile(samples: &[f64], share: f64) -> f64 {
    let rank = ((samples.len() - 1) as f64 * share).round() as usize;
    *samples.to_vec().select_nth_unstable_by(rank, f64::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Benchmarks runs whose length in milliseconds is a function of the milliseconds gone by.
    fn simulate(length: impl Fn(f64) -> f64) -> Statistics {
        let mut clock = 0.0;
        let timed_run = || {
            let took = length(clock);
            clock += took;
            Ok::<_, ()>(Duration::from_secs_f64(took / 1e3))
        };
        Benchmark::new(Duration::from_secs(1), Duration::from_secs(1)).sample(timed_run).unwrap()
    }

    #[test]
    fn a_clock_ramp_that_outlasts_the_warm_up_is_waited_out() {
        let statistics = simulate(|clock| (10.0 - clock / 200.0).max(2.0));
        assert_eq!((statistics.p90_ms, statistics.steady), (2.0, true));
    }

    #[test]
    fn drift_while_measuring_is_reported() {
        assert!(!simulate(|clock| 2.0 + clock / 500.0).steady);
    }
}
