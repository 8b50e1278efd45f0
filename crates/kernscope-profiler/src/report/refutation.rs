//! Finds the peaks that a report's own kernels show to be too low.

use crate::{Bound, Peaks, Report, SavedKernel};

/// A kernel may beat a peak by this factor, since neither was measured exactly.
const MEASURING_ERROR: f64 = 1.15;
/// A kernel whose data fits in a cache may beat the memory's peak by this factor.
const CACHE_SPEEDUP: f64 = 8.0;
/// No cache holds this many bytes.
const UNCACHED_BYTES: u64 = 256 << 20;
/// The cost of a dispatch varies this much with what was queued before it.
const LAUNCH_VARIATION: f64 = 3.0;

/// A kernel's speed against the peak that bounds it.
#[derive(Clone, Copy)]
pub(super) struct SpeedAgainstPeak {
    /// The kernel's index in the report.
    pub(super) kernel: usize,
    pub(super) bound: Bound,
    /// Above 1, it is faster than the peak.
    pub(super) ratio: f64,
    /// The greatest ratio that a true peak would allow.
    plausible_ratio: f64,
    time_ms: f64,
}

impl Report {
    /// Whether the kernels are faster than these peaks allow, so that those should be measured again.
    pub fn beats(&self, peaks: Peaks) -> bool {
        // A run that is mostly above the memory's peak may owe that to a cache. Only a new measurement tells.
        let speeds = self.speeds_against(peaks);
        let is_above_memory_peak = |speed: &SpeedAgainstPeak| {
            speed.bound == Bound::Memory && speed.ratio > MEASURING_ERROR
        };
        !refutations_among(&speeds).is_empty() || holds_most_time(&speeds, is_above_memory_peak)
    }

    /// For each of the report's peaks that is too low, the kernel that beats it by most.
    pub(super) fn refutations(&self) -> Vec<SpeedAgainstPeak> {
        match self.peaks {
            Some(peaks) => refutations_among(&self.speeds_against(peaks)),
            None => Vec::new(),
        }
    }

    fn speeds_against(&self, peaks: Peaks) -> Vec<SpeedAgainstPeak> {
        if !peaks.are_usable() {
            return Vec::new();
        }
        let clock = self.clock();
        let mut speeds = Vec::new();
        for (index, saved) in self.kernels.iter().enumerate() {
            // A host step is no evidence about the GPU.
            if let Some(time_ms) = saved.time_by(clock)
                && time_ms > 0.0
            {
                // Nor is a kernel that only a coarse clock makes look fast.
                let longest_ms = time_ms + saved.doubt_ms.unwrap_or(0.0);
                speeds.extend(speed_against_peak(index, saved, longest_ms, peaks));
            }
        }
        speeds
    }
}

fn refutations_among(all_speeds: &[SpeedAgainstPeak]) -> Vec<SpeedAgainstPeak> {
    let is_too_fast = |speed: &SpeedAgainstPeak| speed.ratio > speed.plausible_ratio;
    let mut refutations = Vec::new();
    for bound in [Bound::Compute, Bound::Memory, Bound::Launch] {
        let mut speeds = all_speeds.to_vec();
        speeds.retain(|speed| speed.bound == bound);
        // One kernel is proof against the peak of arithmetic, but not against the others: an update in place
        // moves fewer bytes than its shapes say, and a small kernel can overlap the one before it.
        if bound == Bound::Compute || holds_most_time(&speeds, is_too_fast) {
            let too_fast = speeds.into_iter().filter(is_too_fast);
            refutations.extend(too_fast.max_by(|a, b| a.ratio.total_cmp(&b.ratio)));
        }
    }
    refutations
}

fn speed_against_peak(
    index: usize,
    saved: &SavedKernel,
    time_ms: f64,
    peaks: Peaks,
) -> Option<SpeedAgainstPeak> {
    let (bound, limit_ms) = peaks.limit(&saved.kernel)?;
    let (least_ms, plausible_ratio) = match bound {
        Bound::Compute => (limit_ms, MEASURING_ERROR),
        Bound::Memory if saved.kernel.bytes >= UNCACHED_BYTES => (limit_ms, MEASURING_ERROR),
        Bound::Memory => (limit_ms, CACHE_SPEEDUP),
        // Only a time from timestamps includes the launch.
        Bound::Launch => (peaks.floor_ms?, LAUNCH_VARIATION),
    };
    Some(SpeedAgainstPeak {
        kernel: index,
        bound,
        ratio: least_ms / time_ms,
        plausible_ratio,
        time_ms,
    })
}

/// Whether the kernels that pass a test take more time than the others.
fn holds_most_time(speeds: &[SpeedAgainstPeak], test: impl Fn(&SpeedAgainstPeak) -> bool) -> bool {
    let total_ms: f64 = speeds.iter().map(|speed| speed.time_ms).sum();
    let passing = speeds.iter().filter(|speed| test(speed));
    let passing_ms: f64 = passing.map(|speed| speed.time_ms).sum();
    passing_ms > total_ms / 2.0
}
