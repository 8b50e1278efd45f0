//! Repeats the probes until their best figures are confirmed.
//!
//! Other work on the machine can only slow a probe, so each peak is the best figure of any round. It is steady
//! if two rounds on a quiet machine came near it.

use kernscope_profiler::Peaks;

const MAX_ROUNDS: usize = 5;
/// After this many rounds on a busy machine, the load is not waited out.
const MAX_BUSY_ROUNDS: usize = 2;
/// A round confirms a rate if it reaches this share of the best.
const RATE_AGREEMENT: f64 = 0.9;
/// The same for the cost of a dispatch, which varies more because it is mostly the host's.
const DISPATCH_AGREEMENT: f64 = 0.7;

/// What one run of all the probes found.
#[derive(Clone, Copy)]
pub(super) struct ProbeRound {
    pub(super) peaks: Peaks,
    pub(super) machine_was_busy: bool,
}

/// Runs rounds until the best figures are steady and plausible, or until that seems hopeless.
pub(super) fn best_of_rounds<E>(
    mut run_round: impl FnMut() -> Result<ProbeRound, E>,
    is_plausible: impl Fn(Peaks) -> bool,
) -> Result<Peaks, E> {
    let mut rounds = vec![run_round()?];
    let mut best = rounds[0].peaks;
    loop {
        let round = run_round()?;
        rounds.push(round);
        best = best_of(best, round.peaks);

        let quiet: Vec<Peaks> = rounds
            .iter()
            .filter(|round| !round.machine_was_busy)
            .map(|round| round.peaks)
            .collect();
        best.unsteady = !is_confirmed(best, &quiet);
        let busy_rounds = rounds.len() - quiet.len();
        // Where a kernel has been faster, even a busy machine has better moments to wait for.
        let is_done = is_plausible(best) && (!best.unsteady || busy_rounds >= MAX_BUSY_ROUNDS);
        if is_done || rounds.len() == MAX_ROUNDS {
            return Ok(best);
        }
    }
}

fn best_of(a: Peaks, b: Peaks) -> Peaks {
    let mut best = Peaks::new(
        a.flops_per_second.max(b.flops_per_second),
        a.bytes_per_second.max(b.bytes_per_second),
        a.dispatch_ms.min(b.dispatch_ms),
    );
    let f16_rates = [a.f16_flops_per_second, b.f16_flops_per_second];
    best.f16_flops_per_second = f16_rates.into_iter().flatten().reduce(f64::max);
    let floors = [a.floor_ms, b.floor_ms];
    best.floor_ms = floors.into_iter().flatten().reduce(f64::min);
    best
}

/// Whether two of the rounds came near each of the best figures.
fn is_confirmed(best: Peaks, rounds: &[Peaks]) -> bool {
    let confirms = |rate: fn(&Peaks) -> f64, agreement: f64| {
        let is_near = |round: &&Peaks| rate(round) >= agreement * rate(&best);
        rounds.iter().filter(is_near).count() >= 2
    };
    let f16_rate = |peaks: &Peaks| peaks.f16_flops_per_second.unwrap_or(0.0);
    confirms(|peaks| peaks.flops_per_second, RATE_AGREEMENT)
        && confirms(f16_rate, RATE_AGREEMENT)
        && confirms(|peaks| peaks.bytes_per_second, RATE_AGREEMENT)
        && confirms(|peaks| 1.0 / peaks.dispatch_ms, DISPATCH_AGREEMENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUIET: bool = false;
    const BUSY: bool = true;

    /// Runs rounds with these rates of arithmetic, all of which must be asked for.
    fn measure(rounds: &[(f64, bool)], fastest_kernel: f64) -> (f64, bool) {
        let mut remaining = rounds.iter();
        let run_round = || {
            let &(flops, machine_was_busy) = remaining.next().ok_or("too many rounds")?;
            Ok::<_, &str>(ProbeRound {
                peaks: Peaks::new(flops, 1.0, 1.0),
                machine_was_busy,
            })
        };
        let is_plausible = |peaks: Peaks| peaks.flops_per_second >= fastest_kernel;
        let peaks = best_of_rounds(run_round, is_plausible).unwrap();
        assert_eq!(remaining.len(), 0, "too few rounds");
        (peaks.flops_per_second, peaks.unsteady)
    }

    #[test]
    fn two_quiet_rounds_that_agree_are_enough() {
        assert_eq!(
            measure(&[(97.0, QUIET), (100.0, QUIET)], 0.0),
            (100.0, false)
        );
    }

    #[test]
    fn a_slow_or_busy_round_is_made_up_for() {
        for spoilt in [(40.0, QUIET), (99.0, BUSY)] {
            let rounds = [spoilt, (100.0, QUIET), (98.0, QUIET)];
            assert_eq!(measure(&rounds, 0.0), (100.0, false));
        }
    }

    #[test]
    fn a_best_that_is_never_repeated_is_unsteady() {
        let rounds = [50.0, 100.0, 50.0, 50.0, 50.0].map(|flops| (flops, QUIET));
        assert_eq!(measure(&rounds, 0.0), (100.0, true));
    }

    #[test]
    fn rounds_that_agree_under_a_steady_load_are_unsteady() {
        assert_eq!(measure(&[(50.0, BUSY); 2], 0.0), (50.0, true));
    }

    #[test]
    fn rounds_go_on_while_a_kernel_beats_them() {
        let rounds = [50.0, 50.0, 100.0, 99.0].map(|flops| (flops, QUIET));
        assert_eq!(measure(&rounds, 90.0), (100.0, false));
    }

    #[test]
    fn each_figure_is_the_best_of_its_own_and_must_be_confirmed() {
        let fast_arithmetic = Peaks::new(2.0, 1.0, 2.0);
        let fast_otherwise = Peaks::new(1.0, 2.0, 1.0);
        let best = best_of(fast_arithmetic, fast_otherwise);
        assert_eq!(best, Peaks::new(2.0, 2.0, 1.0));
        assert!(is_confirmed(best, &[best, fast_arithmetic, fast_otherwise]));
        assert!(!is_confirmed(best, &[best, fast_arithmetic]));
    }
}
