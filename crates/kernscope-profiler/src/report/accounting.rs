//! Splits a run's wall time among the things that took it.

use std::collections::BTreeMap;

use crate::time::milliseconds;
use crate::{Accounting, Activity, Interval, Kernel, Profile, Report, Time};

/// What a moment of a run can be spent on. Where several are under way, it goes to the first in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RunPart {
    Gpu,
    HostStep,
    Compile,
    Upload,
    Download,
    Plan,
}

impl Accounting {
    /// The parts with their names, in the order in which a run goes through them.
    pub fn parts(&self) -> [(&'static str, f64); 7] {
        [
            ("plan", self.plan_ms),
            ("compile", self.compile_ms),
            ("upload", self.upload_ms),
            ("GPU work", self.gpu_ms),
            ("host steps", self.host_ms),
            ("idle", self.idle_ms),
            ("download", self.download_ms),
        ]
    }

    pub(crate) fn of(profile: &Profile) -> Self {
        // A sweep over the starts and ends of all intervals, which counts how many of each part are open.
        let mut edges = Vec::new();
        for (part, interval) in intervals(profile) {
            edges.push((interval.start_ms, part, 1));
            edges.push((interval.end_ms(), part, -1));
        }
        edges.sort_by(|a, b| a.0.total_cmp(&b.0));

        let wall_ms = milliseconds(profile.wall);
        let mut accounting = Self::default();
        let mut open_counts: BTreeMap<RunPart, i32> = BTreeMap::new();
        let mut previous_ms = 0.0;
        for (edge_ms, part, change) in edges {
            let now_ms = edge_ms.min(wall_ms);
            let first_open = open_counts.iter().find(|(_, count)| **count > 0);
            *accounting.total_for(first_open.map(|(part, _)| *part)) += now_ms - previous_ms;
            previous_ms = now_ms;
            *open_counts.entry(part).or_default() += change;
        }
        accounting.idle_ms += wall_ms - previous_ms;
        accounting
    }

    fn total_for(&mut self, part: Option<RunPart>) -> &mut f64 {
        match part {
            Some(RunPart::Gpu) => &mut self.gpu_ms,
            Some(RunPart::HostStep) => &mut self.host_ms,
            Some(RunPart::Compile) => &mut self.compile_ms,
            Some(RunPart::Upload) => &mut self.upload_ms,
            Some(RunPart::Download) => &mut self.download_ms,
            Some(RunPart::Plan) => &mut self.plan_ms,
            None => &mut self.idle_ms,
        }
    }
}

impl Report {
    /// The parts of a run that are outside its kernels. Profiling lengthens them, so they are scaled down to what
    /// a run without it leaves for them. `None` if a kernel has no time, since that cannot be told from a gap.
    pub(super) fn unprofiled_overheads(&self) -> Option<Accounting> {
        let peaks = self.usable_peaks();
        let times = self.kernels.iter().map(|saved| saved.net_ms(peaks));
        let kernels_ms = times.sum::<Option<f64>>()?;
        let parts = &self.accounting;
        let profiled_ms =
            parts.plan_ms + parts.compile_ms + parts.upload_ms + parts.download_ms + parts.idle_ms;
        if profiled_ms <= 0.0 {
            return Some(Accounting::default());
        }
        let scale = ((self.wall_ms - kernels_ms) / profiled_ms).clamp(0.0, 1.0);
        Some(Accounting {
            plan_ms: scale * parts.plan_ms,
            compile_ms: scale * parts.compile_ms,
            upload_ms: scale * parts.upload_ms,
            download_ms: scale * parts.download_ms,
            idle_ms: scale * parts.idle_ms,
            ..Accounting::default()
        })
    }
}

fn intervals(profile: &Profile) -> Vec<(RunPart, Interval)> {
    let mut intervals = Vec::new();
    for record in &profile.kernels {
        if matches!(record.time, Time::Host(_)) && record.kernel.op != Kernel::WAIT {
            intervals.push((RunPart::HostStep, record.host));
        } else if let Some(on_gpu) = record.gpu {
            intervals.push((RunPart::Gpu, on_gpu));
        }
    }
    for span in &profile.spans {
        let part = match span.activity {
            Some(Activity::Plan) => RunPart::Plan,
            Some(Activity::Compile) => RunPart::Compile,
            Some(Activity::Upload) => RunPart::Upload,
            Some(Activity::Download) => RunPart::Download,
            None => continue,
        };
        intervals.push((part, span.host));
    }
    intervals
}
