//! Measures what a device can do at best, with the kernels that suit it most.

mod cache;
mod load;
mod probes;
mod rounds;

use std::path::Path;

use kernscope_profiler::{Peaks, Report};
use kernscope_tensor::Result;
use kernscope_wgpu::GpuOptions;

use self::probes::PeakProbes;
use crate::Device;

/// Peaks.
impl Device {
    /// The adapter's peaks of arithmetic, bandwidth and dispatch, as far as the built-in kernels reach them.
    ///
    /// Measuring takes a few seconds, on a device of its own, so no kernel that was disabled or registered on
    /// this one counts. With a `cache` folder it is done once for each adapter, driver and release of Kernscope.
    /// Peaks that are [unsteady](Peaks::unsteady) are not kept.
    pub fn peaks(&self, cache: Option<&Path>) -> Result<Peaks> {
        self.find_peaks(cache, &|_| true)
    }

    /// The peaks for a report of this device's kernels. As [`Device::peaks`], but if the kernels beat the
    /// peaks, those are dropped from the cache and measured again.
    pub fn peaks_for(&self, report: &Report, cache: Option<&Path>) -> Result<Peaks> {
        self.find_peaks(cache, &|peaks| !report.beats(peaks))
    }

    fn find_peaks(
        &self,
        cache: Option<&Path>,
        is_plausible: &dyn Fn(Peaks) -> bool,
    ) -> Result<Peaks> {
        let measure = || {
            let probes = PeakProbes::prepare(self.open_for_probes()?)?;
            rounds::best_of_rounds(|| probes.run_round(), is_plausible)
        };
        match cache {
            Some(folder) => cache::cached(folder, &self.peaks_key(), is_plausible, measure),
            None => measure(),
        }
    }

    /// A new device on the same adapter.
    fn open_for_probes(&self) -> Result<Self> {
        let Some(gpu) = &self.gpu else {
            return Ok(Self::cpu());
        };
        // What a timestamp costs depends on how it is taken, so the probes must take theirs as this device does.
        let mut options = GpuOptions::new().adapter(&gpu.adapter_name());
        for feature in gpu.missing_timestamps() {
            options = options.disable(feature);
        }
        Self::gpu_with(&options)
    }

    /// Names all that the peaks depend on.
    fn peaks_key(&self) -> String {
        let release = env!("CARGO_PKG_VERSION");
        let build = if cfg!(debug_assertions) {
            "debug"
        } else {
            "release"
        };
        let mut key = format!("{}; {}; {release} {build}", self.name(), self.driver());
        if let Some(gpu) = &self.gpu {
            for feature in gpu.missing_timestamps() {
                key += &format!("; no {feature}");
            }
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn report_of_one_second(flops: u64) -> Report {
        let kernel = json!({"flops": flops, "clock": "host", "time_ms": 1000});
        Report::from_json(&json!({"version": 1, "kernels": [kernel]}).to_string()).unwrap()
    }

    #[test]
    fn cached_peaks_are_used_until_a_kernel_beats_them() -> Result<()> {
        let device = Device::cpu();
        let folder = tempfile::tempdir()?;
        let cache = Some(folder.path());
        let file = folder.path().join("peaks.json");
        let low = Peaks::new(1000.0, 1e9, 0.001);
        let contents = json!({"version": 1, "devices": {device.peaks_key(): low}});
        std::fs::write(&file, contents.to_string())?;
        assert_eq!(device.peaks(cache)?, low);
        assert_eq!(device.peaks_for(&report_of_one_second(900), cache)?, low);

        let faster = report_of_one_second(2000);
        let peaks = device.peaks_for(&faster, cache)?;
        assert!(!faster.beats(peaks), "{peaks}");
        let is_kept = std::fs::read_to_string(&file)?.contains(&device.peaks_key());
        assert_eq!(is_kept, !peaks.unsteady);
        Ok(())
    }
}
