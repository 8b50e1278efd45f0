//! Measures the step in which a device's timestamps advance. No API tells it.

use std::time::Duration;

/// A clock with shorter steps than this counts as exact, since even a kernel that does nothing takes microseconds.
const SHORTEST_COARSE_STEP: Duration = Duration::from_micros(5);
/// So many different ticks are all but certain to share no factor by chance.
const ENOUGH_TICKS: usize = 12;

/// Finds the step as the greatest number that divides all ticks. That is never less than the true step.
#[derive(Debug, Default)]
pub(super) struct StepMeter {
    /// Zero until there is a tick.
    common_divisor: u64,
    different_ticks: usize,
    last_tick: u64,
}

impl StepMeter {
    /// Takes ticks in the order in which they were written. An invalid one is zero.
    pub(super) fn observe(&mut self, ticks: &[u64]) {
        for &tick in ticks {
            if tick != 0 && tick != self.last_tick {
                self.common_divisor = greatest_common_divisor(self.common_divisor, tick);
                self.different_ticks += 1;
                self.last_tick = tick;
            }
        }
    }

    /// The step, if it is coarse. `period_ns` is the length of a tick.
    pub(super) fn coarse_step(&self, period_ns: f64) -> Option<Duration> {
        let step_ticks = match self.different_ticks {
            0 => return None,
            // The divisor of a lone tick is the tick itself. But Chromium rounds by clearing the low bits, and
            // even one tick shows those.
            1..ENOUGH_TICKS => 1 << self.common_divisor.trailing_zeros(),
            _ => self.common_divisor,
        };
        let step = Duration::from_nanos((step_ticks as f64 * period_ns).round() as u64);
        (step >= SHORTEST_COARSE_STEP).then_some(step)
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The step in nanoseconds that is seen in so many ticks of a clock that advances by `step_ticks`.
    fn measure(step_ticks: u64, count: u64, period_ns: f64) -> Option<u128> {
        let tick = |index: u64| (1_000_003 + index * index) * step_ticks;
        let mut meter = StepMeter::default();
        for index in 0..count {
            meter.observe(&[tick(index), tick(index), 0]);
        }
        meter.coarse_step(period_ns).map(|step| step.as_nanos())
    }

    #[test]
    fn a_coarse_step_is_found_in_any_unit() {
        assert_eq!(measure(65_536, 20, 1.0), Some(65_536));
        assert_eq!(measure(100_000, 20, 1.0), Some(100_000));
        assert_eq!(measure(1_000, 20, 40.0), Some(40_000));
    }

    #[test]
    fn cleared_bits_show_in_the_first_tick() {
        assert_eq!(measure(65_536, 1, 1.0), Some(65_536));
    }

    #[test]
    fn a_fine_clock_has_no_step_however_few_its_ticks() {
        for count in [0, 1, 2, 20] {
            assert_eq!(measure(32, count, 1.0), None);
            assert_eq!(measure(1, count, 83.3), None);
        }
    }
}
