//! Timing a function without being fooled by a GPU that is still raising its clock.

use std::time::Duration;

use crate::clock::Instant;
use crate::statistics::{STEADY_WITHIN, quantile};
use crate::time::milliseconds;
use crate::{Accounting, Profile, Profiler, Report, Statistics};

/// The warm-up is cut into this many windows, whose medians show whether runs still get faster.
const WINDOWS: u32 = 4;
/// The turns that runs with and without profiling take.
const ROUNDS: u32 = 5;
/// More profiles than this in a round would cost memory and move no median.
const MAX_PROFILES_PER_ROUND: u32 = 20;
/// Under coarse timestamps, runs go on until the slowest kernels are in doubt by no more than this share,
const WANTED_DOUBT: f64 = 0.1;
/// or for this many times the length of the measurement,
const MAX_AVERAGING_LENGTHS: u32 = 4;
/// or until their profiles hold this many kernels, which bounds their memory.
const MAX_AVERAGED_KERNELS: usize = 200_000;

/// How long to warm up, and how long to measure.
///
/// An idle GPU drops its clock and needs some hundreds of milliseconds of work to recover, so the warm-up
/// goes by time and not by count. It goes on, for up to three times its length, while runs still get faster.
#[derive(Clone, Copy, Debug)]
pub struct Benchmark {
    warm_up: Duration,
    measure: Duration,
}

impl Benchmark {
    /// Warms up for at least `warm_up`, then measures for at least `measure` and at least three runs.
    pub fn new(warm_up: Duration, measure: Duration) -> Self {
        Self { warm_up, measure }
    }

    /// Times `run`, which must not return before its work is done. Its first error ends the benchmark.
    pub fn run<E>(&self, mut run: impl FnMut() -> Result<(), E>) -> Result<Statistics, E> {
        self.sample(|| timed(&mut run))
    }

    /// Profiles a first run, warms up, and then measures at least three runs without profiling and five with it.
    /// The two kinds take turns, so that both see the same clock and the same load.
    ///
    /// If the GPU's timestamps are coarse, as in a browser, profiled runs then go on until the slowest kernels'
    /// means are within 10%, for up to four times the length of the measurement.
    ///
    /// `run` sends its kernels through `profiler`, and must not return before they are done.
    pub fn report<E>(
        &self,
        profiler: &Profiler,
        mut run: impl FnMut() -> Result<(), E>,
    ) -> Result<Report, E> {
        let profile = |run: &mut dyn FnMut() -> Result<(), E>| {
            let recording = profiler.record();
            run().map(|()| recording.finish(|| true))
        };
        let first_run = Accounting::of(&profile(&mut run)?);
        // A run that keeps the device busy for longer than a warm-up needs no other.
        if first_run.gpu_ms + first_run.host_ms < milliseconds(self.warm_up) {
            self.warm(&mut || timed(&mut run))?;
        }

        let mut unprofiled = TimedRuns::default();
        let mut profiles = Vec::new();
        let mut profiling = Duration::ZERO;
        for round in 1..=ROUNDS {
            // Each kind of run gets half of the time. Both targets are totals up to the end of this round.
            let length = self.measure / (2 * ROUNDS) * round;
            let min_runs = round.div_ceil(2);
            unprofiled.fill(length, min_runs, &mut || timed(&mut run))?;
            for _ in 0..MAX_PROFILES_PER_ROUND {
                let start = Instant::now();
                profiles.push(profile(&mut run)?);
                profiling += start.elapsed();
                if profiling >= length {
                    break;
                }
            }
        }

        let mut report = self.average_out(&profiles, || {
            let start = Instant::now();
            Ok((profile(&mut run)?, start.elapsed()))
        })?;
        let unprofiled = Statistics::of(&unprofiled.times_ms);
        report.wall_ms = unprofiled.median_ms;
        report.drifted |= !unprofiled.steady;
        report.first_run = Some(first_run);
        report.unprofiled = Some(unprofiled);
        report.analyse();
        Ok(report)
    }

    /// Sums up the profiles, with as many more as coarse timestamps need. `next` gives one, and how long it took.
    fn average_out<E>(
        &self,
        profiles: &[Profile],
        mut next: impl FnMut() -> Result<(Profile, Duration), E>,
    ) -> Result<Report, E> {
        let mut report = Report::from_runs(profiles);
        let max_later_runs = MAX_AVERAGED_KERNELS / report.kernels.len().max(1);
        let mut time_left = self.measure.saturating_mul(MAX_AVERAGING_LENGTHS);
        let mut later_runs = Vec::new();
        while report.is_in_doubt_by(WANTED_DOUBT)
            && later_runs.len() < max_later_runs
            && !time_left.is_zero()
        {
            // Summing up reads every profile, so it is done only when their number has grown by half.
            let growth = (profiles.len() + later_runs.len()).div_ceil(2);
            let wanted = (later_runs.len() + growth).min(max_later_runs);
            while later_runs.len() < wanted && !time_left.is_zero() {
                let (profile, took) = next()?;
                later_runs.push(profile);
                time_left = time_left.saturating_sub(took);
            }
            report = Report::refined(profiles, &later_runs);
        }
        Ok(report)
    }

    fn sample<E>(
        &self,
        mut timed_run: impl FnMut() -> Result<Duration, E>,
    ) -> Result<Statistics, E> {
        self.warm(&mut timed_run)?;
        let mut samples = TimedRuns::default();
        samples.fill(self.measure, 3, &mut timed_run)?;
        Ok(Statistics::of(&samples.times_ms))
    }

    fn warm<E>(&self, timed_run: &mut impl FnMut() -> Result<Duration, E>) -> Result<(), E> {
        let mut warmed = Duration::ZERO;
        let mut previous = f64::INFINITY;
        while warmed < self.warm_up.saturating_mul(3) {
            let mut window = TimedRuns::default();
            window.fill(self.warm_up / WINDOWS, 1, timed_run)?;
            let median = quantile(&window.times_ms, 0.5);
            warmed += window.spent;
            let is_getting_faster = median <= previous * (1.0 - STEADY_WITHIN);
            if warmed >= self.warm_up && !is_getting_faster {
                break;
            }
            previous = median;
        }
        Ok(())
    }
}

#[derive(Default)]
struct TimedRuns {
    times_ms: Vec<f64>,
    spent: Duration,
}

impl TimedRuns {
    /// Adds runs until all of them together have this length and this number.
    fn fill<E>(
        &mut self,
        length: Duration,
        min_runs: u32,
        timed_run: &mut impl FnMut() -> Result<Duration, E>,
    ) -> Result<(), E> {
        while self.spent < length || self.times_ms.len() < min_runs as usize {
            let took = timed_run()?;
            self.spent += took.max(Duration::from_nanos(1));
            self.times_ms.push(milliseconds(took));
        }
        Ok(())
    }
}

fn timed<E>(run: &mut impl FnMut() -> Result<(), E>) -> Result<Duration, E> {
    let start = Instant::now();
    run().map(|()| start.elapsed())
}

#[cfg(test)]
mod tests {
    use std::panic::Location;
    use std::sync::Arc;

    use super::*;
    use crate::{Kernel, Lap, Time, Timing, Usage};

    /// Benchmarks runs whose length in milliseconds is a function of the milliseconds gone by.
    fn simulate(length: impl Fn(f64) -> f64) -> Statistics {
        let mut clock = 0.0;
        let timed_run = || {
            let took = length(clock);
            clock += took;
            Ok::<_, ()>(Duration::from_secs_f64(took / 1e3))
        };
        Benchmark::new(Duration::from_secs(1), Duration::from_secs(1))
            .sample(timed_run)
            .unwrap()
    }

    const STEP: Duration = Duration::from_micros(64);
    const FIRST_RUNS: u32 = 40;

    /// The report of runs that each take `run_ms`, and whose kernels' times are a function of the run's number.
    fn averaged(run_ms: u64, kernels: u32, timing: impl Fn(u32) -> Timing) -> Report {
        let profiler = Profiler::new("GPU", Usage::default);
        let kernel = Arc::new(Kernel::new("Exp"));
        let mut number = 0;
        let mut next = || {
            let recording = profiler.record();
            for _ in 0..kernels {
                profiler.kernel(&kernel, Location::caller(), |laps| {
                    laps.unwrap().push(Lap::new("exp", timing(number)));
                });
            }
            number += 1;
            Ok::<_, ()>((recording.finish(|| true), Duration::from_millis(run_ms)))
        };
        let first_runs: Vec<_> = (0..FIRST_RUNS).map(|_| next().unwrap().0).collect();
        let benchmark = Benchmark::new(Duration::ZERO, Duration::from_secs(1));
        benchmark.average_out(&first_runs, next).unwrap()
    }

    #[test]
    fn coarse_timestamps_are_averaged_until_they_are_sure_or_the_time_is_up() {
        let half_a_step = |number| Timing::coarse(STEP * (number % 2), STEP);
        // Half a step is within 10% after 416 runs.
        assert_eq!(averaged(1, 1, half_a_step).runs, 458);
        assert_eq!(averaged(100, 1, half_a_step).runs, 80);
        assert_eq!(averaged(1, 1, |_| Timing::coarse(STEP * 20, STEP)).runs, 40);
        assert_eq!(averaged(1, 1, |_| Time::Gpu(STEP / 2).into()).runs, 40);
    }

    #[test]
    fn a_gpu_that_slows_down_while_runs_are_averaged_changes_no_time() {
        let slowing_down = |number: u32| {
            let runs_for_a_step = if number < 2 * FIRST_RUNS { 4 } else { 2 };
            Timing::coarse(
                STEP * u32::from(number.is_multiple_of(runs_for_a_step)),
                STEP,
            )
        };
        let report = averaged(20, 30, slowing_down);
        assert_eq!((report.runs, report.drifted), (240, false));
        let saved = &report.kernels[0];
        for time_ms in [saved.time_ms, saved.programs[0].time_ms] {
            assert!((time_ms.unwrap() - 0.016).abs() < 1e-5, "{saved:?}");
        }
        // The total is known only as well as the first runs tell it.
        assert!(report.gpu_doubt_ms.unwrap() > 0.1 * report.gpu_ms.unwrap());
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
