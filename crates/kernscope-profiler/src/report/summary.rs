//! The lines that end a report's tables: the run as a whole, the warnings, where to win time, and what was tried.

use super::tables::shapes;
use crate::table::{TableColumn, TextTable};
use crate::text::{TextStyle, counted, ms, plus_or_minus, size};
use crate::{Accounting, Fate, LiveTensor, Report};

/// How many of the live tensors are named.
const LARGEST_TENSORS: usize = 3;
/// A report has at most eight warnings of its own. A caller may have added any number.
const MAX_WARNINGS: usize = 9;

impl Report {
    pub(super) fn summary_table(&self) -> TextTable<2> {
        let first_run = self.first_run.map(|first| parts(&first, self.load_ms));
        let lines = [
            ("device", Some(self.device.clone())),
            ("peaks", self.peaks.map(|peaks| peaks.to_string())),
            ("timestamps", self.timestamps()),
            ("model", self.fates()),
            ("memory", Some(self.memory_split())),
            ("at the peak", self.live_at_peak()),
            ("first run", first_run),
            ("profiled run", Some(parts(&self.accounting, None))),
            ("kernels", Some(self.kernel_total())),
            ("unprofiled", self.unprofiled_run()),
        ];
        let mut table = TextTable::new([TableColumn::label(""), TableColumn::text("")]);
        for (label, text) in lines {
            if let Some(text) = text {
                table.add([label.to_owned(), text]);
            }
        }
        for warning in self.warnings.iter().take(MAX_WARNINGS) {
            let cells = [warning.title.clone(), warning.detail.clone()];
            table.add_styled(cells, Some(TextStyle::Yellow));
        }
        table
    }

    pub(super) fn opportunity_table(&self, max_count: usize) -> TextTable<3> {
        let mut table = gain_table("opportunity");
        for opportunity in self.opportunities.iter().take(max_count) {
            self.add_gain(
                &mut table,
                Some(opportunity.winnable_ms),
                &opportunity.title,
            );
            table.add_below(opportunity.detail.clone());
        }
        table
    }

    pub(super) fn advice_table(&self, max_count: usize) -> TextTable<3> {
        let mut table = gain_table("advice");
        for advice in self.advice.iter().take(max_count) {
            self.add_gain(&mut table, advice.winnable_ms, &advice.title);
            table.add_below(format!("{} {}", advice.detail, advice.action));
        }
        if (1..self.advice.len()).contains(&max_count) {
            let more = self.advice.len() - max_count;
            table.add_below(format!("{more} more with --by layer"));
        }
        table
    }

    fn add_gain(&self, table: &mut TextTable<3>, winnable_ms: Option<f64>, title: &str) {
        let percent = |time: f64| format!("{:.0}%", (100.0 * time / self.wall_ms).min(100.0));
        let heading = [
            winnable_ms.map_or_else(|| "-".to_owned(), ms),
            winnable_ms.map(percent).unwrap_or_default(),
            title.to_owned(),
        ];
        table.add_styled(heading, Some(TextStyle::Bold));
    }

    /// The first trial is the model as it is, which the others' speeds are relative to.
    pub(super) fn trial_table(&self) -> TextTable<5> {
        let mut table = TextTable::new([
            TableColumn::text("what if"),
            TableColumn::number("time"),
            TableColumn::number("speed"),
            TableColumn::number("error"),
            TableColumn::text(""),
        ]);
        let baseline_ms = self.what_if.first().and_then(|trial| trial.time_ms);
        for trial in &self.what_if {
            let speed = match (baseline_ms, trial.time_ms) {
                (Some(baseline_ms), Some(time_ms)) => format!("{:.2}×", baseline_ms / time_ms),
                _ => String::new(),
            };
            let error = match trial.error {
                Some(0.0) => "0".to_owned(),
                Some(error) => format!("{error:.1e}"),
                None => String::new(),
            };
            let time = trial.time_ms.map(ms).unwrap_or_default();
            table.add([trial.option.clone(), time, speed, error, trial.note.clone()]);
        }
        table
    }

    fn timestamps(&self) -> Option<String> {
        let mut facts = Vec::new();
        if let Some(step_ms) = self.clock_step_ms {
            facts.push(format!("in steps of {:.1} µs", 1e3 * step_ms));
        }
        if let Some(floor_ms) = self.peaks.and_then(|peaks| peaks.floor_ms) {
            facts.push(format!("an empty kernel reads as {:.1} µs", 1e3 * floor_ms));
        }
        (!facts.is_empty()).then(|| facts.join("; "))
    }

    pub(super) fn kernel_total(&self) -> String {
        let kernels = counted(self.kernels.len(), "kernel");
        if let Some(untimed) = self.kernels.iter().find(|kernel| kernel.own_ms().is_none()) {
            return format!("{kernels}, with no time ({})", untimed.clock);
        }
        let times_by = |clock| {
            let times = self.kernels.iter().filter_map(|saved| saved.time_by(clock));
            times.collect::<Vec<f64>>()
        };
        let clock = self.clock();
        let is_on_gpu = clock == "gpu";
        let mut total = ms(times_by(clock).iter().sum());
        if let Some(doubt_ms) = self.gpu_doubt_ms {
            total += &format!(" {}", plus_or_minus(doubt_ms));
        }
        let mut text = if is_on_gpu {
            format!("{total} of GPU time in {kernels}")
        } else {
            format!("{total} on the host in {kernels}")
        };
        if self.runs > 1 {
            let statistic = match self.clock_step_ms {
                Some(_) => "mean",
                None => "median",
            };
            text += &format!(", each the {statistic} of {} runs", self.runs);
        }
        let host_times = times_by("host");
        if is_on_gpu && !host_times.is_empty() {
            let count = host_times.len();
            let time = ms(host_times.iter().sum());
            text += &format!("; not in the GPU time: {time} in waits and host steps ({count})");
        }
        text
    }

    fn unprofiled_run(&self) -> Option<String> {
        let unprofiled = self.unprofiled.as_ref()?;
        Some(format!(
            "{}, the median of {} runs; four in five took {:.3} to {}",
            ms(self.wall_ms),
            unprofiled.runs,
            unprofiled.p10_ms,
            ms(unprofiled.p90_ms),
        ))
    }

    fn fates(&self) -> Option<String> {
        let nodes = &self.source_nodes;
        if nodes.is_empty() {
            return None;
        }
        let count = |is: fn(&Fate) -> bool| nodes.iter().filter(|node| is(&node.fate)).count();
        Some(format!(
            "{}: {} ran, {} folded while planning, {}, {} unused",
            counted(nodes.len(), "node"),
            count(|fate| matches!(fate, Fate::Ran(_))),
            count(|fate| *fate == Fate::Folded),
            counted(count(|fate| *fate == Fate::View), "view"),
            count(|fate| *fate == Fate::Dead),
        ))
    }

    fn memory_split(&self) -> String {
        format!(
            "peak {}: weights {}, activations {}, scratch {}",
            size(self.peak_bytes),
            size(self.memory.weight_bytes),
            size(self.memory.activation_bytes),
            size(self.memory.scratch_bytes),
        )
    }

    fn live_at_peak(&self) -> Option<String> {
        let live = &self.memory.live;
        if live.is_empty() {
            return None;
        }
        let mut named: Vec<_> = live
            .iter()
            .take(LARGEST_TENSORS)
            .filter_map(|tensor| self.describe_live(tensor))
            .collect();
        if live.len() > LARGEST_TENSORS {
            named.push(format!("{} more", live.len() - LARGEST_TENSORS));
        }
        let place = match self.memory.kernel {
            Some(kernel) => format!("in #{kernel}"),
            None => "between kernels".to_owned(),
        };
        Some(format!("{place}, these are live: {}", named.join(", ")))
    }

    /// `None` if an edited file has no such tensor.
    fn describe_live(&self, live: &LiveTensor) -> Option<String> {
        let writer = &self.kernels.get(live.kernel)?.kernel;
        let tensor = writer.outputs.get(live.output)?;
        let shape = shapes(std::slice::from_ref(tensor), true);
        Some(format!(
            "{shape} of #{} ({})",
            live.kernel,
            size(live.bytes)
        ))
    }
}

fn gain_table(heading: &'static str) -> TextTable<3> {
    TextTable::new([
        TableColumn::number("to win"),
        TableColumn::number("of a run").shown_from(100),
        TableColumn::text(heading),
    ])
}

/// The total, and each part that would not print as zero.
fn parts(accounting: &Accounting, load_ms: Option<f64>) -> String {
    let mut parts = vec![("load", load_ms.unwrap_or(0.0))];
    parts.extend(accounting.parts());
    let total = ms(parts.iter().map(|(_, time)| time).sum());
    let named: Vec<_> = parts
        .iter()
        .filter(|(_, time)| *time >= 0.0005)
        .map(|(name, time)| format!("{name} {time:.3}"))
        .collect();
    format!("{total}: {}", named.join(", "))
}
