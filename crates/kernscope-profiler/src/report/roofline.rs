//! Holds each kernel against the limits of its device.

use crate::{Bound, Kernel, Peaks, Report, SavedKernel};

impl Report {
    /// Marks each kernel with its bound and the time that could be won, and lists the opportunities anew.
    #[must_use]
    pub fn with_peaks(mut self, peaks: Peaks) -> Self {
        self.peaks = Some(peaks);
        self.analyse();
        self
    }

    /// Works out all that follows from the times and the peaks.
    pub(crate) fn analyse(&mut self) {
        let peaks = self.peaks.filter(Peaks::are_usable);
        for kernel in &mut self.kernels {
            let limit = peaks.and_then(|peaks| peaks.limit(&kernel.kernel));
            (kernel.bound, kernel.ideal_ms) = limit.unzip();
            let net = kernel.net_ms(peaks);
            kernel.winnable_ms = net
                .zip(kernel.ideal_ms)
                .map(|(net, ideal)| (net - ideal).max(0.0));
        }
        self.total_layers();
        self.opportunities = super::opportunities::find(self);
    }
}

impl SavedKernel {
    /// The time that it takes in a run without timestamps.
    pub(crate) fn net_ms(&self, peaks: Option<Peaks>) -> Option<f64> {
        let stamps = if self.clock == "gpu" {
            self.programs.len().max(1)
        } else {
            0
        };
        Some(
            (self.own_ms()? - stamps as f64 * peaks.map_or(0.0, |peaks| peaks.stamp_ms())).max(0.0),
        )
    }
}

impl Peaks {
    /// What a timestamp adds to the time of a dispatch.
    pub(crate) fn stamp_ms(&self) -> f64 {
        self.floor_ms
            .map_or(0.0, |floor| (floor - self.dispatch_ms).max(0.0))
    }

    /// The peak for a kernel's arithmetic. Only products use matrix units, and they alone do more than a few
    /// operations for each byte, so the type of the first input decides.
    pub(crate) fn compute_for(&self, kernel: &Kernel) -> f64 {
        let is_half = kernel
            .inputs
            .first()
            .is_some_and(|input| input.dtype == "f16");
        self.f16_flops_per_second
            .filter(|_| is_half)
            .unwrap_or(self.flops_per_second)
    }

    /// The least times that a kernel's arithmetic and its traffic can take.
    pub(crate) fn work_ms(&self, kernel: &Kernel) -> [f64; 2] {
        [
            1e3 * kernel.flops as f64 / self.compute_for(kernel),
            1e3 * kernel.bytes as f64 / self.bytes_per_second,
        ]
    }

    /// Work whose cost is unknown has no bound, since all its time would seem to be wasted.
    fn limit(&self, kernel: &Kernel) -> Option<(Bound, f64)> {
        let [compute, memory] = self.work_ms(kernel);
        // Where the host is the slower side, a dispatch costs more than timestamps can see of it.
        let launch = self
            .floor_ms
            .map_or(self.dispatch_ms, |floor| floor.min(self.dispatch_ms));
        let limits = [
            (Bound::Launch, launch),
            (Bound::Memory, memory),
            (Bound::Compute, compute),
        ];
        let is_work = kernel.op != Kernel::WAIT && (kernel.flops > 0 || kernel.bytes > 0);
        limits
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|_| is_work)
    }
}

impl Bound {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Memory => "memory",
            Self::Launch => "launch",
        }
    }
}
