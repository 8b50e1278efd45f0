//! Says in plain words where time could be won.

use std::collections::{BTreeMap, HashSet};

use crate::statistics::quantile;
use crate::text::{counted, ms, rate};
use crate::{Bound, Declined, Kernel, Opportunity, Peaks, Report, SavedKernel};

const MOST_LISTED: usize = 5;
/// The share of a run below which an opportunity is not worth reading.
const LEAST_SHARE: f64 = 0.01;
/// A kernel that takes this many times as long as others with the same work has a cause of its own.
const OUTLIER: f64 = 2.0;

pub(super) fn find(report: &Report) -> Vec<Opportunity> {
    let finder = Finder {
        report,
        peaks: report.peaks.filter(Peaks::are_usable),
    };
    let mut found = finder.kernels();
    found.extend(finder.launches());
    found.extend(finder.outside_kernels());
    found.retain(|one| one.winnable_ms > 0.0 && one.winnable_ms >= LEAST_SHARE * report.wall_ms);
    found.sort_by(|a, b| b.winnable_ms.total_cmp(&a.winnable_ms));
    found.truncate(MOST_LISTED);

    // Kernels of one kind are declined for the same reasons, which need be read only once.
    let mut told = HashSet::new();
    for one in &mut found {
        let mut lists = one
            .kernels
            .iter()
            .map(|&index| &report.kernels[index].kernel.declined);
        let shared = lists
            .next()
            .filter(|&first| lists.all(|other| other == first));
        for Declined { kernel, reason } in shared.into_iter().flatten() {
            if told.insert((kernel, reason)) {
                one.detail += &format!(" The kernel '{kernel}' declined: {reason}.");
            }
        }
    }
    found
}

struct Finder<'a> {
    report: &'a Report,
    peaks: Option<Peaks>,
}

impl Finder<'_> {
    fn net_ms(&self, index: usize) -> f64 {
        self.report.kernels[index].net_ms(self.peaks).unwrap_or(0.0)
    }

    /// One for each set of kernels that do the same work, since one change would speed them all up.
    fn kernels(&self) -> Vec<Opportunity> {
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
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
            alike.entry(work).or_default().push(index);
        }
        let mut found = Vec::new();
        for indices in alike.into_values() {
            let times: Vec<_> = indices.iter().map(|&index| self.net_ms(index)).collect();
            // Just under the middle, so that of two kernels the faster is the usual one.
            let usual = quantile(&times, 0.49);
            let (slow, others): (Vec<_>, Vec<_>) = indices
                .into_iter()
                .partition(|&index| usual > 0.0 && self.net_ms(index) > OUTLIER * usual);
            found.extend(self.describe(
                slow,
                &format!(" Others with the same work take {}.", ms(usual)),
            ));
            found.extend(self.describe(others, ""));
        }
        found
    }

    fn describe(&self, kernels: Vec<usize>, remark: &str) -> Option<Opportunity> {
        let first = &self.report.kernels[*kernels.first()?];
        let Kernel {
            name,
            on_host,
            unfused,
            ..
        } = &first.kernel;
        let total: f64 = kernels.iter().map(|&index| self.net_ms(index)).sum();
        let each = total / kernels.len() as f64;
        // A fusion would leave nothing of the kernel. Without peaks, neither is a host step known to need any time.
        let ideal_ms = match unfused.is_some() || on_host.is_some() && self.peaks.is_none() {
            true => 0.0,
            false => first.ideal_ms?,
        };
        let winnable_ms = (each - ideal_ms) * kernels.len() as f64;

        let mut title = format!("{name} at {}", first.brief_source());
        let mut detail = String::new();
        if kernels.len() > 1 {
            title += &format!(", and {} like it", kernels.len() - 1);
        }
        detail += &format!(
            "{} takes {}",
            if kernels.len() > 1 { "Each" } else { "It" },
            ms(each)
        );
        detail += &match (on_host, self.peaks.zip(first.bound)) {
            (Some(why), _) => {
                format!(" on the host, and stalls the GPU. No kernel took it: {why}.")
            }
            (None, Some((peaks, bound))) => against_the_roof(first, each, peaks, bound),
            (None, None) => ".".to_owned(),
        };
        detail += remark;
        detail.extend(
            unfused
                .as_ref()
                .map(|why| format!(" It was not fused: {why}.")),
        );
        Some(Opportunity {
            winnable_ms,
            title,
            detail,
            kernels,
        })
    }

    /// What small kernels would still cost if each were perfect.
    fn launches(&self) -> Option<Opportunity> {
        let peaks = self.peaks?;
        let all = &self.report.kernels;
        let is_small = |&index: &usize| {
            let Kernel {
                unfused, on_host, ..
            } = &all[index].kernel;
            all[index].bound == Some(Bound::Launch) && unfused.is_none() && on_host.is_none()
        };
        let kernels: Vec<_> = (0..all.len()).filter(is_small).collect();
        let launching = |&index: &usize| {
            let [compute, memory] = peaks.work_ms(&all[index].kernel);
            (all[index].ideal_ms.unwrap_or(0.0).min(self.net_ms(index)) - compute.max(memory))
                .max(0.0)
        };
        (kernels.len() > 1).then(|| Opportunity {
            winnable_ms: kernels.iter().map(launching).sum(),
            title: counted(kernels.len(), "kernel") + " whose launch costs more than their work",
            detail: format!(
                "A dispatch costs {:.1} µs however little it does. A larger batch would do more in each.",
                1e3 * peaks.dispatch_ms
            ),
            kernels,
        })
    }

    fn outside_kernels(&self) -> Vec<Opportunity> {
        let Report {
            accounting,
            kernels,
            wall_ms,
            ..
        } = self.report;
        let waits: Vec<_> = (0..kernels.len())
            .filter(|&at| kernels[at].kernel.op == Kernel::WAIT)
            .collect();
        if kernels.iter().any(|kernel| kernel.own_ms().is_none()) {
            // The time of a kernel that was not measured cannot be told from a gap.
            return Vec::new();
        }
        let preparing = accounting.plan_ms + accounting.compile_ms;
        let moving = accounting.upload_ms + accounting.download_ms;
        let idle = accounting.idle_ms;
        // Profiling lengthens these parts, so they are scaled down to what a run without it leaves for them.
        let left = wall_ms
            - (0..kernels.len())
                .map(|index| self.net_ms(index))
                .sum::<f64>();
        let scale = (left / (preparing + moving + idle)).clamp(0.0, 1.0);

        let opportunity = |time: f64, title: &str, detail: String, kernels| Opportunity {
            winnable_ms: scale * time,
            title: title.to_owned(),
            detail,
            kernels,
        };
        let upload = ms(scale * accounting.upload_ms);
        let download = ms(scale * accounting.download_ms);
        let mut transfers = format!(
            "Uploads take {upload}, and downloads {download} beyond the GPU's work. Tensors that stay on the \
             device need neither."
        );
        transfers.extend(waits.first().map(|&first| {
let count = counted(waits.len(), "time");
let source = kernels[first].source();
            format!(
                " The host waits {count} for a value that decides a shape or a branch, first at {source}."
            )
        }));
        let gaps = "The device has nothing to do while the host queues and submits work. Fewer and larger \
                    kernels, or a second run in flight, would fill the gaps.";
        let once = "Only the first run with inputs of these shapes pays for this.";
        vec![
            opportunity(moving, "Transfers and waits", transfers, waits),
            opportunity(idle, "Idle gaps", gaps.to_owned(), Vec::new()),
            opportunity(
                preparing,
                "Planning and compiling",
                once.to_owned(),
                Vec::new(),
            ),
        ]
    }
}

fn against_the_roof(saved: &SavedKernel, time_ms: f64, peaks: Peaks, bound: Bound) -> String {
    let (amount, peak, unit) = match bound {
        Bound::Compute => (
            saved.kernel.flops,
            peaks.compute_for(&saved.kernel),
            "FLOP/s",
        ),
        Bound::Memory => (saved.kernel.bytes, peaks.bytes_per_second, "B/s"),
        Bound::Launch => {
            return ", though its work need take no longer than its launch.".to_owned();
        }
    };
    let share = 100.0 * (1e3 * amount as f64 / time_ms) / peak;
    let digits = usize::from(share < 10.0);
    format!(
        ", and is {}-bound at {share:.digits$}% of the peak of {}.",
        bound.name(),
        rate(peak, unit)
    )
}
