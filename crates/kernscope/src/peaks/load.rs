//! Tells whether other work is competing for the host's processors.
//!
//! A steady load slows every measurement alike, so their agreement cannot show it. But a thread that does nothing
//! except read the clock sees a gap whenever it loses its processor, on any system and under any quota.

use std::time::Duration;

use kernscope_platform::threads;
use kernscope_profiler::clock::Instant;
use parking_lot::Mutex;

/// Several of a scheduler's time slices.
const WINDOW: Duration = Duration::from_millis(40);
/// A longer gap between two readings of the clock is more than an interrupt.
const LONGEST_INTERRUPT: Duration = Duration::from_micros(200);
/// The machine is busy if the threads run for less than this share of the window.
const QUIET_SHARE: f64 = 0.85;

/// Whether this many threads would have to share their processors with other work.
pub(super) fn is_busy(thread_count: usize) -> bool {
    let end = Instant::now() + WINDOW;
    let total_running = Mutex::new(Duration::ZERO);
    threads::repeat(thread_count, || {
        let readings = std::iter::repeat_with(Instant::now).take_while(|&now| now < end);
        let running = running_time(readings);
        *total_running.lock() += running;
    });
    let available = WINDOW.as_secs_f64() * thread_count as f64;
    total_running.into_inner().as_secs_f64() < QUIET_SHARE * available
}

/// The time from the first reading to the last, without the gaps in which the thread did not run.
fn running_time(readings: impl Iterator<Item = Instant>) -> Duration {
    let mut running = Duration::ZERO;
    let mut previous = None;
    for now in readings {
        let gap = now - previous.unwrap_or(now);
        if gap <= LONGEST_INTERRUPT {
            running += gap;
        }
        previous = Some(now);
    }
    running
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_slice_that_went_to_other_work_is_not_counted() {
        let start = Instant::now();
        let readings = [0, 1, 50, 3050, 3051].map(|micros| start + Duration::from_micros(micros));
        assert_eq!(
            running_time(readings.into_iter()),
            Duration::from_micros(51)
        );
    }
}
