//! The lines that end a report's tables: the run as a whole, and where to win time.

use std::fmt;

use super::tables::shapes;
use crate::text::{BOLD, Rows, Sheet, counted, ms, size};
use crate::{Accounting, Bound, Fate, LiveTensor, PeakMemory, Report, SavedKernel};

/// The live tensors that are named.
const LARGEST_TENSORS: usize = 3;
/// A kernel may beat the one that measured the peak by this factor.
const PLAUSIBLE: f64 = 1.5;

impl Report {
    pub(super) fn write_summary(&self, sheet: &mut Sheet<'_, '_>) -> fmt::Result {
        let first_run = self.first_run.map(|first| parts(&first, self.load_ms));
        let floor = self.peaks.and_then(|peaks| peaks.floor_ms);
        let floor = floor.map(|floor| format!("an empty kernel reads as {:.1} µs", 1e3 * floor));
        let drift =
            "the times drifted while they were measured; is something else using the machine?";
        let lines = [
            ("device", Some(self.device.clone())),
            ("peaks", self.peaks.map(|peaks| peaks.to_string())),
            ("peaks too low", self.above_the_roof()),
            ("timestamps", floor),
            ("model", self.fates()),
            ("memory", Some(self.memory_split())),
            ("at the peak", self.live_at_peak()),
            ("first run", first_run),
            ("profiled run", Some(parts(&self.accounting, None))),
            ("kernels", Some(self.kernel_total())),
            ("unprofiled", self.unprofiled_run()),
            ("not steady", self.drifted.then(|| drift.to_owned())),
        ];
        let mut rows = Rows::new([("<", 0), ("", 0)]);
        for (label, text) in lines {
            text.into_iter()
                .for_each(|text| rows.add([label.to_owned(), text]));
        }
        sheet.write(&rows)?;

        let mut rows = Rows::new([(">to win", 0), (">of a run", 60), ("opportunity", 0)]);
        for opportunity in &self.opportunities {
            let share = format!(
                "{:.0}%",
                (100.0 * opportunity.winnable_ms / self.wall_ms).min(100.0)
            );
            rows.add_styled(
                [
                    ms(opportunity.winnable_ms),
                    share,
                    opportunity.title.clone(),
                ],
                Some(BOLD),
            );
            rows.add_below(opportunity.detail.clone());
        }
        sheet.write(&rows)
    }

    /// A cache can take a kernel past the peak of memory, but nothing takes one far past that of arithmetic.
    fn above_the_roof(&self) -> Option<String> {
        let excess = |saved: &SavedKernel| {
            let time = saved
                .time_ms
                .filter(|&time| time > 0.0 && saved.bound == Some(Bound::Compute))?;
            Some(saved.ideal_ms? / time)
        };
        let all = self
            .kernels
            .iter()
            .enumerate()
            .filter_map(|(index, saved)| Some((index, excess(saved)?)));
        let (index, excess) = all
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|most| most.1 > PLAUSIBLE)?;
        Some(format!(
            "#{index} computes at {:.0}% of the peak, so more can be won than is shown; the machine may have \
             been busy when the peaks were measured",
            100.0 * excess
        ))
    }

    fn kernel_total(&self) -> String {
        let count = counted(self.kernels.len(), "kernel");
        let clock = self.clock();
        if let Some(untimed) = self.kernels.iter().find(|kernel| kernel.own_ms().is_none()) {
            return format!("{count}, with no time ({})", untimed.clock);
        }
        let total = ms(self
            .kernels
            .iter()
            .filter_map(|kernel| kernel.time_by(clock))
            .sum());
        let mut text = format!(
            "{total} {} in {count}",
            if clock == "gpu" {
                "of GPU time"
            } else {
                "on the host"
            }
        );
        if self.runs > 1 {
            text += &format!(", each the median of {} runs", self.runs);
        }
        let on_host = self
            .kernels
            .iter()
            .filter_map(|kernel| kernel.time_by("host"));
        if clock == "gpu" && on_host.clone().count() > 0 {
            let count = on_host.clone().count();
            let time = ms(on_host.sum());
            text += &format!("; not in the GPU time: {time} in waits and host steps ({count})");
        }
        text
    }

    fn unprofiled_run(&self) -> Option<String> {
        let runs = self.unprofiled.as_ref()?;
        let median = ms(self.wall_ms);
        let low = runs.p10_ms;
        let high = ms(runs.p90_ms);
        Some(format!(
            "{median}, the median of {} runs; four in five took {low:.3} to {high}",
            runs.runs
        ))
    }

    fn fates(&self) -> Option<String> {
        let count = |is: fn(&Fate) -> bool| {
            self.source_nodes
                .iter()
                .filter(|node| is(&node.fate))
                .count()
        };
        (!self.source_nodes.is_empty()).then(|| {
            format!(
                "{}: {} ran, {} folded while planning, {}, {} unused",
                counted(self.source_nodes.len(), "node"),
                count(|fate| matches!(fate, Fate::Ran(_))),
                count(|fate| *fate == Fate::Folded),
                counted(count(|fate| *fate == Fate::View), "view"),
                count(|fate| *fate == Fate::Dead),
            )
        })
    }

    fn memory_split(&self) -> String {
        let PeakMemory {
            weight_bytes,
            activation_bytes,
            scratch_bytes,
            ..
        } = self.memory;
        let [peak, weights, activations, scratch] = [
            self.peak_bytes,
            weight_bytes,
            activation_bytes,
            scratch_bytes,
        ]
        .map(size);
        format!("peak {peak}: weights {weights}, activations {activations}, scratch {scratch}")
    }

    fn live_at_peak(&self) -> Option<String> {
        let PeakMemory { kernel, live, .. } = &self.memory;
        let describe = |&LiveTensor {
                            kernel,
                            output,
                            bytes,
                        }: &LiveTensor| {
            let tensor = self
                .kernels
                .get(kernel)?
                .kernel
                .outputs
                .get(output..=output)?;
            Some(format!(
                "{} of #{kernel} ({})",
                shapes(tensor, true),
                size(bytes)
            ))
        };
        let mut named: Vec<_> = live
            .iter()
            .take(LARGEST_TENSORS)
            .filter_map(describe)
            .collect();
        named.extend(
            (live.len() > LARGEST_TENSORS)
                .then(|| format!("{} more", live.len() - LARGEST_TENSORS)),
        );
        let place = kernel.map_or("between kernels".to_owned(), |kernel| {
            format!("in #{kernel}")
        });
        (!live.is_empty()).then(|| format!("{place}, these are live: {}", named.join(", ")))
    }
}

/// The total, and each part that would not print as zero.
fn parts(accounting: &Accounting, load_ms: Option<f64>) -> String {
    let parts: Vec<_> = load_ms
        .map(|load| ("load", load))
        .into_iter()
        .chain(accounting.parts())
        .collect();
    let named = parts
        .iter()
        .filter(|part| part.1 >= 0.0005)
        .map(|(name, time)| format!("{name} {time:.3}"));
    format!(
        "{}: {}",
        ms(parts.iter().map(|part| part.1).sum()),
        named.collect::<Vec<_>>().join(", ")
    )
}
