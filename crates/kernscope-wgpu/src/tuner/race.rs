//! Finds the fastest of several programs on a device whose clock follows its load.

use std::time::Duration;

use kernscope_profiler::Benchmark;
use kernscope_profiler::clock::Instant;
use kernscope_tensor::Result;

/// An idle GPU drops its clock, and needs about this much work to recover.
const WARM_UP: Duration = Duration::from_millis(400);
/// After a shorter pause than this, the clock is still up.
const PAUSE: Duration = Duration::from_millis(50);
/// Runs are timed in bursts of about this length, so that the wait for their end hardly counts.
const BURST: Duration = Duration::from_millis(2);
const MOST_RUNS: u32 = 64;
const ROUNDS: usize = 7;
/// Times that differ by less than this factor count as the same.
const NOISE: f64 = 1.03;
/// The most by which the earlier and the later rounds of a steady race differ.
const DRIFT: f64 = 1.1;

pub(super) struct Outcome {
    pub(super) winner: usize,
    /// Over runner 0.
    pub(super) speedup: f64,
    pub(super) steady: bool,
}

/// Runner 0 wins unless another is clearly faster. `time` runs a runner so many times in a row.
pub(super) fn run(
    last_race: Option<Instant>,
    runners: usize,
    mut time: impl FnMut(usize, u32) -> Result<Duration>,
) -> Result<Outcome> {
    let each = time(0, 4)? / 4;
    let runs = (BURST.div_duration_f64(each) as u32).clamp(1, MOST_RUNS);
    if last_race.is_none_or(|ended| ended.elapsed() > PAUSE) {
        Benchmark::new(WARM_UP, Duration::ZERO).run(|| time(0, runs).map(drop))?;
    }
    // Taking turns, each round from another start, spreads a change of the clock over all runners.
    let mut times = vec![Vec::new(); runners];
    for round in 0..ROUNDS {
        for runner in (round..round + runners).map(|turn| turn % runners) {
            times[runner].push(time(runner, runs)?.as_secs_f64());
        }
    }
    let speedup =
        |runner: usize| median((0..ROUNDS).map(|round| times[0][round] / times[runner][round]));
    let fastest = (0..runners)
        .max_by(|&a, &b| speedup(a).total_cmp(&speedup(b)))
        .unwrap_or(0);
    let winner = if speedup(fastest) > NOISE { fastest } else { 0 };
    let (earlier, later) = times[winner].split_at(ROUNDS / 2);
    let drift = median(earlier.iter().copied()) / median(later.iter().copied());
    Ok(Outcome {
        winner,
        speedup: speedup(winner),
        steady: drift.max(drift.recip()) <= DRIFT,
    })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
