//! Says in plain words where better kernels, or a better runtime, could win time.

use std::collections::{BTreeMap, HashSet};

use crate::coarse::combined_doubt_ms;
use crate::statistics::quantile;
use crate::text::{counted, ms, rate};
use crate::{Bound, Declined, Kernel, Opportunity, Peaks, Report, SavedKernel};

const MAX_LISTED: usize = 5;
/// The share of a run below which an opportunity is not worth reading.
const MIN_SHARE: f64 = 0.01;
/// A kernel that takes this many times as long as others with the same work has a cause of its own.
const OUTLIER_FACTOR: f64 = 2.0;

/// The largest opportunities, largest first.
pub(super) fn find(report: &Report) -> Vec<Opportunity> {
    let finder = OpportunityFinder {
        report,
        peaks: report.usable_peaks(),
    };
    let mut found = finder.slow_kernels();
    found.extend(finder.launches());
    found.extend(finder.outside_kernels());
    found.retain(|one| one.winnable_ms > 0.0 && one.winnable_ms >= MIN_SHARE * report.wall_ms);
    found.sort_by(|a, b| b.winnable_ms.total_cmp(&a.winnable_ms));
    found.truncate(MAX_LISTED);

    // Kernels of one kind are declined for the same reasons, which need be read only once.
    let mut already_told = HashSet::new();
    for opportunity in &mut found {
        for declined in declined_for_all(report, &opportunity.kernels) {
            let Declined { kernel, reason, .. } = declined;
            if declined.nearly_applied && already_told.insert((kernel, reason)) {
                opportunity.detail += &format!(" The kernel '{kernel}' declined: {reason}.");
            }
        }
    }
    found
}

/// The faster kernels that declined, if those are the same for all of `kernels`.
fn declined_for_all<'a>(report: &'a Report, kernels: &[usize]) -> &'a [Declined] {
    let mut lists = kernels
        .iter()
        .map(|&index| &report.kernels[index].kernel.declined);
    match lists.next() {
        Some(first) if lists.all(|other| other == first) => first,
        _ => &[],
    }
}

struct OpportunityFinder<'a> {
    report: &'a Report,
    peaks: Option<Peaks>,
}

impl OpportunityFinder<'_> {
    fn net_ms(&self, index: usize) -> f64 {
        self.report.kernels[index].net_ms(self.peaks).unwrap_or(0.0)
    }

    /// How far coarse timestamps may have put the total time of some kernels off.
    fn doubt_ms(&self, indices: &[usize]) -> f64 {
        let doubt_ms = |&index: &usize| self.report.kernels[index].doubt_ms;
        combined_doubt_ms(indices.iter().map(doubt_ms)).unwrap_or(0.0)
    }

    /// One for each set of kernels that do the same work, since one change would speed them all up.
    fn slow_kernels(&self) -> Vec<Opportunity> {
        let mut by_work: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, SavedKernel { kernel, .. }) in self.report.kernels.iter().enumerate() {
            let inputs: Vec<_> = kernel
                .inputs
                .iter()
                .map(|input| (&input.dtype, &input.shape))
                .collect();
            let work = (
                &kernel.name,
                inputs,
                kernel.flops,
                kernel.bytes,
                &kernel.unfused,
            );
            by_work.entry(work).or_default().push(index);
        }
        let mut found = Vec::new();
        for indices in by_work.into_values() {
            let times: Vec<_> = indices.iter().map(|&index| self.net_ms(index)).collect();
            // Just under the middle, so that of two kernels the faster is the usual one.
            let usual_ms = quantile(&times, 0.49);
            let is_outlier = |&index: &usize| {
                let least_ms = self.net_ms(index) - self.doubt_ms(&[index]);
                usual_ms > 0.0 && least_ms > OUTLIER_FACTOR * usual_ms
            };
            let (outliers, others): (Vec<_>, Vec<_>) = indices.into_iter().partition(is_outlier);
            let remark = format!(" Others with the same work take {}.", ms(usual_ms));
            found.extend(self.describe(outliers, &remark));
            found.extend(self.describe(others, ""));
        }
        found
    }

    /// The opportunity in kernels that do the same work, if there are any and their least time is known.
    fn describe(&self, kernels: Vec<usize>, remark: &str) -> Option<Opportunity> {
        let first = &self.report.kernels[*kernels.first()?];
        let kernel = &first.kernel;
        let count = kernels.len();
        let total_ms: f64 = kernels.iter().map(|&index| self.net_ms(index)).sum();
        let each_ms = total_ms / count as f64;

        // A fusion would leave nothing of the kernel. Without a roof, neither is a host step known to need any time.
        let is_host_step_without_roof = kernel.on_host.is_some() && self.peaks.is_none();
        let ideal_ms = if kernel.unfused.is_some() || is_host_step_without_roof {
            0.0
        } else {
            first.ideal_ms?
        };

        let winnable_ms = (each_ms - ideal_ms) * count as f64;
        if winnable_ms < self.doubt_ms(&kernels) {
            return None;
        }

        let mut title = format!("{} at {}", kernel.name, first.brief_source());
        if count > 1 {
            title += &format!(", and {} like it", count - 1);
        }
        let subject = if count > 1 { "Each" } else { "It" };
        let cause = match &kernel.on_host {
            Some(why) => format!(" on the host, and stalls the GPU. No kernel took it: {why}"),
            None => self.share_of_peak(first, each_ms).unwrap_or_default(),
        };
        let mut detail = format!("{subject} takes {}{cause}.{remark}", ms(each_ms));
        if let Some(why) = &kernel.unfused {
            detail += &format!(" It was not fused: {why}.");
        }
        Some(Opportunity {
            winnable_ms,
            title,
            detail,
            kernels,
        })
    }

    /// The clause that says how near a kernel comes to its roof, if that is known.
    fn share_of_peak(&self, saved: &SavedKernel, time_ms: f64) -> Option<String> {
        let peaks = self.peaks?;
        let bound = saved.bound?;
        let percent = 100.0 * saved.ideal_ms? / time_ms;
        let peak = match bound {
            Bound::Compute => rate(peaks.flops_per_second_for(&saved.kernel), "FLOP/s"),
            Bound::Memory => rate(peaks.bytes_per_second, "B/s"),
            Bound::Launch => {
                return Some(", though its work need take no longer than its launch".to_owned());
            }
        };
        let decimals = if percent < 10.0 { 1 } else { 0 };
        Some(format!(
            ", and is {}-bound at {percent:.decimals$}% of the peak of {peak}",
            bound.name()
        ))
    }

    /// What small kernels would still cost if each were perfect.
    fn launches(&self) -> Option<Opportunity> {
        let peaks = self.peaks?;
        let mut kernels = Vec::new();
        let mut winnable_ms = 0.0;
        for (index, saved) in self.report.kernels.iter().enumerate() {
            let kernel = &saved.kernel;
            let is_listed_elsewhere = kernel.unfused.is_some() || kernel.on_host.is_some();
            if saved.bound != Some(Bound::Launch) || is_listed_elsewhere {
                continue;
            }
            let launch_ms = saved.ideal_ms.unwrap_or(0.0).min(self.net_ms(index));
            let work_ms = peaks.compute_ms(kernel).max(peaks.memory_ms(kernel));
            winnable_ms += (launch_ms - work_ms).max(0.0);
            kernels.push(index);
        }
        if kernels.len() < 2 {
            return None;
        }
        Some(Opportunity {
            winnable_ms,
            title: counted(kernels.len(), "kernel") + " whose launch costs more than their work",
            detail: format!(
                "A dispatch costs {:.1} µs however little it does. A larger batch would do more in each.",
                1e3 * peaks.dispatch_ms
            ),
            kernels,
        })
    }

    /// Transfers, idle gaps and planning.
    fn outside_kernels(&self) -> Vec<Opportunity> {
        let kernels = &self.report.kernels;
        let Some(overheads) = self.report.unprofiled_overheads() else {
            return Vec::new();
        };

        let mut transfers = format!(
            "Uploads take {}, and downloads {} beyond the GPU's work. Tensors that stay on the device need neither.",
            ms(overheads.upload_ms),
            ms(overheads.download_ms),
        );
        let waits: Vec<usize> = (0..kernels.len())
            .filter(|&index| kernels[index].kernel.op == Kernel::WAIT)
            .collect();
        if let Some(&first) = waits.first() {
            transfers += &format!(
                " The host waits {} for a value that decides a shape or a branch, first at {}.",
                counted(waits.len(), "time"),
                kernels[first].source(),
            );
        }
        vec![
            Opportunity {
                winnable_ms: overheads.upload_ms + overheads.download_ms,
                title: "Transfers and waits".to_owned(),
                detail: transfers,
                kernels: waits,
            },
            Opportunity {
                winnable_ms: overheads.idle_ms,
                title: "Idle gaps".to_owned(),
                detail: "The device has nothing to do while the host queues and submits work. Fewer and \
                         larger kernels, or a second run in flight, would fill the gaps."
                    .to_owned(),
                kernels: Vec::new(),
            },
            Opportunity {
                winnable_ms: overheads.plan_ms + overheads.compile_ms,
                title: "Planning and compiling".to_owned(),
                detail: "Only the first run with inputs of these shapes pays for this.".to_owned(),
                kernels: Vec::new(),
            },
        ]
    }
}
