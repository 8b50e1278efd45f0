//! Finds the fastest of several programs on a device whose clock speed follows its load.

use std::time::Duration;

use kernscope_profiler::Benchmark;
use kernscope_tensor::Result;

/// An idle GPU lowers its clock speed, and needs about this much work to recover.
const WARM_UP: Duration = Duration::from_millis(400);
/// After a shorter pause than this, the clock speed is still up.
const SHORT_PAUSE: Duration = Duration::from_millis(50);
/// Runs are timed in bursts of about this length, so that the wait for their end hardly counts.
const BURST: Duration = Duration::from_millis(2);
const MAX_RUNS_IN_BURST: u32 = 64;
/// How many bursts of each program are timed.
const ROUNDS: usize = 7;
/// Times that differ by less than this factor count as the same.
const NOISE: f64 = 1.03;
/// The device counts as steady if its earlier and later rounds differ by no more than this factor.
const MAX_DRIFT: f64 = 1.1;

pub(super) struct Fastest {
    pub(super) index: usize,
    /// The time of program 0, over that of this one.
    pub(super) speedup: f64,
    pub(super) is_steady: bool,
}

/// Chooses among `count` programs, and takes program 0 unless another is clearly faster.
///
/// `time(index, runs)` runs a program so many times in a row. `idle_for` is the time since the device was last
/// kept busy, if it ever was.
pub(super) fn find_fastest(
    idle_for: Option<Duration>,
    count: usize,
    mut time: impl FnMut(usize, u32) -> Result<Duration>,
) -> Result<Fastest> {
    let one_run = time(0, 4)? / 4;
    let runs = (BURST.div_duration_f64(one_run) as u32).clamp(1, MAX_RUNS_IN_BURST);
    if idle_for.is_none_or(|pause| pause > SHORT_PAUSE) {
        Benchmark::new(WARM_UP, Duration::ZERO).run(|| time(0, runs).map(drop))?;
    }

    // Taking turns, with each round from another start, spreads a change of the clock speed over all programs.
    let mut seconds = vec![Vec::new(); count];
    for round in 0..ROUNDS {
        for turn in 0..count {
            let index = (round + turn) % count;
            seconds[index].push(time(index, runs)?.as_secs_f64());
        }
    }

    let speedup =
        |index: usize| median((0..ROUNDS).map(|round| seconds[0][round] / seconds[index][round]));
    let best = (0..count)
        .max_by(|&a, &b| speedup(a).total_cmp(&speedup(b)))
        .unwrap_or(0);
    let index = if speedup(best) > NOISE { best } else { 0 };

    let (earlier, later) = seconds[index].split_at(ROUNDS / 2);
    let drift = median(earlier.iter().copied()) / median(later.iter().copied());
    Ok(Fastest {
        index,
        speedup: speedup(index),
        is_steady: drift.max(drift.recip()) <= MAX_DRIFT,
    })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<_> = values.collect();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
