//! Shares a run's wall time out among the things that took it.

use crate::time::milliseconds;
use crate::{Accounting, Activity, Kernel, Profile, Time};

/// Where several overlap, the moment goes to the first.
#[derive(Clone, Copy)]
enum Claim {
    Gpu,
    HostStep,
    Compile,
    Upload,
    Download,
    Plan,
}

const CLAIMS: usize = Claim::Plan as usize + 1;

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
        let kernels = profile
            .kernels
            .iter()
            .filter_map(|record| match record.time {
                Time::Host(_) if record.kernel.op != Kernel::WAIT => {
                    Some((Claim::HostStep, record.host))
                }
                _ => Some((Claim::Gpu, record.gpu?)),
            });
        let activities = profile.spans.iter().filter_map(|span| {
            let claim = match span.activity? {
                Activity::Plan => Claim::Plan,
                Activity::Compile => Claim::Compile,
                Activity::Upload => Claim::Upload,
                Activity::Download => Claim::Download,
            };
            Some((claim, span.host))
        });
        let wall = milliseconds(profile.wall);
        let mut edges: Vec<_> = (kernels.chain(activities))
            .flat_map(|(claim, interval)| {
                [
                    (interval.start_ms, claim, 1),
                    (interval.end_ms(), claim, -1),
                ]
            })
            .chain([(wall, Claim::Plan, 0)])
            .collect();
        edges.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut open = [0; CLAIMS];
        let mut spent = [0.0; CLAIMS + 1];
        let mut now = 0.0;
        for (at, claim, change) in edges {
            spent[open.iter().position(|&count| count > 0).unwrap_or(CLAIMS)] += at.min(wall) - now;
            now = at.min(wall);
            open[claim as usize] += change;
        }
        let [
            gpu_ms,
            host_ms,
            compile_ms,
            upload_ms,
            download_ms,
            plan_ms,
            idle_ms,
        ] = spent;
        Self {
            plan_ms,
            compile_ms,
            upload_ms,
            gpu_ms,
            host_ms,
            idle_ms,
            download_ms,
        }
    }
}
