//! Times from a coarse clock, whose steps are longer than many kernels.
//!
//! A browser rounds every timestamp down to a multiple of a step, so a program reads as the number of steps that
//! began while it ran. One that takes a third of a step reads as a whole step in a third of its runs, and as zero
//! in the others. A run starts anywhere within a step, so the mean of the readings tends to the true time.

use std::time::Duration;

use crate::statistics::{STEADY_WITHIN, quantile};
use crate::time::milliseconds;

/// A few readings that agree prove little. So their scatter counts as if this many more were a whole step off.
const ASSUMED_MISSES: f64 = 4.0;

/// How some work is timed by a coarse clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CoarseClock {
    pub(crate) step: Duration,
    /// How many programs the work has. Each has its own timestamps, and so reads less than one step off.
    pub(crate) programs: usize,
}

/// A time that was recovered from a coarse clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AveragedTime {
    pub(crate) time_ms: f64,
    /// The true time is within this of it, in at least 19 cases of 20.
    pub(crate) doubt_ms: f64,
}

impl CoarseClock {
    /// How far one reading may be off. The errors of several programs partly cancel.
    pub(crate) fn doubt(self) -> Duration {
        self.step.mul_f64((self.programs as f64).sqrt())
    }

    /// Whether rounding alone can make two readings differ by this much.
    pub(crate) fn explains(self, difference_ms: f64) -> bool {
        // The half step keeps the limit away from every possible difference.
        difference_ms < (self.programs as f64 + 0.5) * milliseconds(self.step)
    }

    /// The mean of the readings, of which there is at least one.
    ///
    /// Rounding keeps a program within a step of its median reading. A run beyond that was stalled, and is left out.
    pub(crate) fn average(self, readings_ms: &[f64]) -> AveragedTime {
        let step_ms = milliseconds(self.step);
        let median_ms = quantile(readings_ms, 0.5);
        let mut kept_ms = readings_ms.to_vec();
        kept_ms.retain(|reading_ms| self.explains((reading_ms - median_ms).abs()));

        let count = kept_ms.len() as f64;
        let time_ms = kept_ms.iter().sum::<f64>() / count;
        let squared_deviation = |reading_ms: &f64| (reading_ms - time_ms).powi(2);
        let squares: f64 = kept_ms.iter().map(squared_deviation).sum();
        let standard_error_ms = (squares + ASSUMED_MISSES * step_ms.powi(2)).sqrt() / count;
        AveragedTime {
            time_ms,
            doubt_ms: (2.0 * standard_error_ms).min(milliseconds(self.doubt())),
        }
    }

    /// Whether the earlier and the later half of the readings differ by no more than the clock explains.
    pub(crate) fn is_steady(self, readings_ms: &[f64]) -> bool {
        if readings_ms.len() < 2 {
            return true;
        }
        let (earlier_ms, later_ms) = readings_ms.split_at(readings_ms.len() / 2);
        let earlier = self.average(earlier_ms);
        let later = self.average(later_ms);
        let allowed_ms = STEADY_WITHIN * earlier.time_ms + earlier.doubt_ms + later.doubt_ms;
        (earlier.time_ms - later.time_ms).abs() <= allowed_ms
    }
}

/// The doubt in a sum of times, whose errors are independent. It is `None` if none of them has a doubt.
pub(crate) fn combined_doubt_ms(doubts_ms: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    doubts_ms.flatten().reduce(f64::hypot)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOCK: CoarseClock = CoarseClock {
        step: Duration::from_millis(1),
        programs: 1,
    };

    #[test]
    fn the_mean_tells_a_part_of_a_step_and_a_stall_does_not_move_it() {
        let mut readings_ms = [0.0, 0.0, 1.0, 0.0].repeat(100);
        let average = CLOCK.average(&readings_ms);
        assert_eq!(average.time_ms, 0.25);
        assert!((0.04..0.05).contains(&average.doubt_ms), "{average:?}");
        readings_ms.extend([2.0, 300.0]);
        assert_eq!(CLOCK.average(&readings_ms), average);
    }

    #[test]
    fn readings_that_all_agree_still_leave_a_doubt() {
        let doubt_ms = |runs| CLOCK.average(&vec![0.0; runs]).doubt_ms;
        assert_eq!([1, 4, 100].map(doubt_ms), [1.0, 1.0, 0.04]);
    }

    #[test]
    fn a_median_that_flips_between_two_steps_is_no_drift() {
        let flipping = [[1.0, 1.0, 2.0, 1.0, 2.0], [2.0, 1.0, 2.0, 1.0, 2.0]];
        assert!(CLOCK.is_steady(flipping.as_flattened()));
        assert!(!CLOCK.is_steady([[1.0; 50], [2.0; 50]].as_flattened()));
    }
}
