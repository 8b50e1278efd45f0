//! Compares each kernel with the limits of its device.

use crate::{Bound, Kernel, Peaks, Report, SavedKernel, SourceNode};

impl Report {
    /// Marks each kernel with its bound and the time that could be won, and lists the opportunities and the advice anew.
    ///
    /// A peak that the report's own kernels show to be too low gives a warning, and no time to win.
    #[must_use]
    pub fn with_peaks(mut self, peaks: Peaks) -> Self {
        self.peaks = Some(peaks);
        self.analyse();
        self.analyse_generation();
        self
    }

    /// Makes this the report of a model, which has advice for its owner. Set its inputs and outputs first.
    #[must_use]
    pub fn with_source_nodes(mut self, nodes: Vec<SourceNode>) -> Self {
        self.source_nodes = nodes;
        self.analyse();
        self
    }

    pub(super) fn usable_peaks(&self) -> Option<Peaks> {
        self.peaks.filter(Peaks::are_usable)
    }

    /// Works out all that follows from the times and the peaks.
    pub(crate) fn analyse(&mut self) {
        let peaks = self.usable_peaks();
        let refutations = self.refutations();
        for saved in &mut self.kernels {
            saved.bound = None;
            saved.ideal_ms = None;
            saved.winnable_ms = None;
            let Some((bound, ideal_ms)) = peaks.and_then(|peaks| peaks.limit(&saved.kernel)) else {
                continue;
            };
            saved.bound = Some(bound);

            if refutations.iter().any(|refuted| refuted.bound == bound) {
                continue;
            }
            saved.ideal_ms = Some(ideal_ms);

            // A kernel that is above its roof has nothing to win only if the roof is right. No cache explains
            // beating the peak of arithmetic, and if one peak is too low, those measured with it may be too.
            let is_roof_in_doubt = bound == Bound::Compute || !refutations.is_empty();
            let is_within_doubt = |net_ms: f64| {
                let doubt_ms = saved.doubt_ms;
                doubt_ms.is_some_and(|doubt_ms| (net_ms - ideal_ms).abs() < doubt_ms)
            };
            saved.winnable_ms = match saved.net_ms(peaks) {
                Some(net_ms) if is_within_doubt(net_ms) => None,
                Some(net_ms) if net_ms < ideal_ms && is_roof_in_doubt => None,
                Some(net_ms) => Some((net_ms - ideal_ms).max(0.0)),
                None => None,
            };
        }
        self.total_layers();
        self.opportunities = super::opportunities::find(self);
        self.advice = super::advice::find(self);
        self.update_warnings();
    }
}

impl SavedKernel {
    /// The time that it takes in a run without timestamps.
    pub(crate) fn net_ms(&self, peaks: Option<Peaks>) -> Option<f64> {
        let stamps_ms = match peaks {
            Some(peaks) if self.clock == "gpu" => {
                self.programs.len().max(1) as f64 * peaks.stamp_ms()
            }
            _ => 0.0,
        };
        Some((self.own_ms()? - stamps_ms).max(0.0))
    }
}

impl Peaks {
    /// What a timestamp adds to the time of a dispatch.
    fn stamp_ms(&self) -> f64 {
        self.floor_ms
            .map_or(0.0, |floor| (floor - self.dispatch_ms).max(0.0))
    }

    /// The peak for a kernel's arithmetic. Only matmuls and their kin use matrix units, and they alone do more
    /// than a few operations for each byte, so the type of the first input decides.
    pub(super) fn flops_per_second_for(&self, kernel: &Kernel) -> f64 {
        let first_input = kernel.inputs.first();
        let is_f16 = first_input.is_some_and(|input| input.dtype == "f16");
        match self.f16_flops_per_second {
            Some(f16_peak) if is_f16 => f16_peak,
            _ => self.flops_per_second,
        }
    }

    /// The least time that a kernel's arithmetic can take.
    pub(super) fn compute_ms(&self, kernel: &Kernel) -> f64 {
        1e3 * kernel.flops as f64 / self.flops_per_second_for(kernel)
    }

    /// The least time that a kernel's memory traffic can take.
    pub(super) fn memory_ms(&self, kernel: &Kernel) -> f64 {
        1e3 * kernel.bytes as f64 / self.bytes_per_second
    }

    /// The least time of any kernel. Where the host is the slower side, a dispatch costs more than timestamps see.
    pub(super) fn launch_ms(&self) -> f64 {
        self.floor_ms
            .map_or(self.dispatch_ms, |floor| floor.min(self.dispatch_ms))
    }

    /// The limit that a kernel meets first, and its time at that limit.
    ///
    /// Work whose cost is unknown has none, since all its time would seem to be wasted.
    pub(super) fn limit(&self, kernel: &Kernel) -> Option<(Bound, f64)> {
        if kernel.op == Kernel::WAIT || (kernel.flops == 0 && kernel.bytes == 0) {
            return None;
        }
        let limits = [
            (Bound::Launch, self.launch_ms()),
            (Bound::Memory, self.memory_ms(kernel)),
            (Bound::Compute, self.compute_ms(kernel)),
        ];
        limits.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl Bound {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Memory => "memory",
            Self::Launch => "launch",
        }
    }
}
