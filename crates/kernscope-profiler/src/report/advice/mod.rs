//! What the owner of a model could change, with the flag or the edit for it.
//!
//! Most gains are estimated from the roofline: a kernel is taken to keep its share of the peak while its work changes.

mod precision;
mod shapes;
mod stalls;

use std::collections::HashMap;

use crate::repeats::{common_pattern, without_numbers};
use crate::text::clipped;
use crate::{Accounting, Advice, Kernel, Peaks, Report, SavedKernel, TensorInfo};

/// The share of a run below which a gain in time is not worth a change.
const MIN_SHARE: f64 = 0.03;
/// A longer name of a layer or a node is cut.
const MAX_PLACE_LENGTH: usize = 100;

/// The advice for a model, with the largest gain first. Other code gets none.
pub(super) fn find(report: &Report) -> Vec<Advice> {
    if report.source_nodes.is_empty() {
        return Vec::new();
    }
    let adviser = Adviser {
        report,
        peaks: report.usable_peaks(),
        overheads: report.unprofiled_overheads().unwrap_or_default(),
    };
    let last_token = adviser.last_token();
    // Logits for every token are the usual cause of large outputs.
    let large_outputs = match last_token {
        Some(_) => None,
        None => adviser.large_outputs(),
    };
    let found = [
        last_token,
        adviser.waits(),
        adviser.host_steps(),
        adviser.disabled_kernels(),
        adviser.half_precision(),
        adviser.quantised_weights(),
        adviser.larger_batch(),
        adviser.aligned_sizes(),
        large_outputs,
    ];
    let mut advice: Vec<_> = found.into_iter().flatten().collect();
    let gain_ms = |advice: &Advice| advice.winnable_ms.unwrap_or(0.0);
    advice.sort_by(|a, b| gain_ms(b).total_cmp(&gain_ms(a)));
    advice
}

struct Adviser<'a> {
    report: &'a Report,
    peaks: Option<Peaks>,
    /// The time of a run outside its kernels.
    overheads: Accounting,
}

/// The arithmetic and the memory traffic of a kernel, were the model changed.
struct ChangedWork {
    flops: f64,
    bytes: f64,
    /// Whether its arithmetic would move to `f16`.
    becomes_f16: bool,
    /// How many runs of the present model the changed one stands for.
    runs: f64,
}

impl ChangedWork {
    fn of(kernel: &Kernel) -> Self {
        Self {
            flops: kernel.flops as f64,
            bytes: kernel.bytes as f64,
            becomes_f16: false,
            runs: 1.0,
        }
    }
}

impl Adviser<'_> {
    fn kernel(&self, index: usize) -> &Kernel {
        &self.report.kernels[index].kernel
    }

    /// The indices of the kernels that pass a test.
    fn select(&self, test: impl Fn(&SavedKernel) -> bool) -> Vec<usize> {
        let indices = 0..self.report.kernels.len();
        indices
            .filter(|&at| test(&self.report.kernels[at]))
            .collect()
    }

    fn net_ms(&self, index: usize) -> f64 {
        self.report.kernels[index].net_ms(self.peaks).unwrap_or(0.0)
    }

    fn total_ms(&self, kernels: &[usize]) -> f64 {
        kernels.iter().map(|&index| self.net_ms(index)).sum()
    }

    /// The kernels' part of a run, as in `45%`.
    fn percent(&self, kernels: &[usize]) -> String {
        let share = self.total_ms(kernels) / self.report.wall_ms;
        format!("{:.0}%", 100.0 * share.min(1.0))
    }

    fn is_on_gpu(&self) -> bool {
        self.report.clock() == "gpu"
    }

    /// The time, if it is enough to matter.
    fn if_worthwhile(&self, time_ms: f64) -> Option<f64> {
        let is_worthwhile = time_ms > 0.0 && time_ms >= MIN_SHARE * self.report.wall_ms;
        is_worthwhile.then(|| time_ms.min(self.report.wall_ms))
    }

    /// What these kernels would save if their work changed. It is nothing without peaks.
    fn saving_ms(&self, kernels: &[usize], change: impl Fn(&Kernel) -> ChangedWork) -> f64 {
        let Some(peaks) = self.peaks else {
            return 0.0;
        };
        let mut saving_ms = 0.0;
        for &index in kernels {
            let kernel = self.kernel(index);
            let Some((_, ideal_ms)) = peaks.limit(kernel) else {
                continue;
            };
            let work = change(kernel);
            let flops_per_second = match peaks.f16_flops_per_second {
                Some(f16_peak) if work.becomes_f16 => f16_peak,
                _ => peaks.flops_per_second_for(kernel),
            };
            let compute_ms = 1e3 * work.flops / flops_per_second;
            let memory_ms = 1e3 * work.bytes / peaks.bytes_per_second;
            let changed_ms = compute_ms.max(memory_ms).max(peaks.launch_ms()) / work.runs;
            saving_ms += self.net_ms(index) * (1.0 - changed_ms / ideal_ms);
        }
        saving_ms
    }

    /// Where the first of some kernels is in the model, with wildcards for its repeats among the others.
    fn place(&self, kernels: &[usize]) -> String {
        let source = |&index: &usize| self.report.kernels[index].brief_source();
        let mut sources: Vec<String> = kernels.iter().map(source).collect();
        let first = sources.first().map(|source| without_numbers(source));
        sources.retain(|source| Some(without_numbers(source)) == first);
        let pattern = common_pattern(sources.iter().map(String::as_str));
        clipped(&pattern, MAX_PLACE_LENGTH)
    }

    /// The operator of each of the model's nodes, by its name.
    fn operators(&self) -> HashMap<&str, &str> {
        let nodes = self.report.source_nodes.iter();
        nodes.map(|node| (&*node.name, &*node.op)).collect()
    }
}

impl Kernel {
    fn weight_inputs(&self) -> impl Iterator<Item = &TensorInfo> {
        self.weights.iter().filter_map(|&at| self.inputs.get(at))
    }

    fn weight_bytes(&self) -> f64 {
        let bytes: f64 = self.weight_inputs().map(TensorInfo::bytes).sum();
        // A gather reads only a part of its table.
        bytes.min(self.bytes as f64)
    }

    /// The matrix or the filter of a matmul or a convolution, if that is a weight.
    fn main_weight(&self) -> Option<&TensorInfo> {
        let candidates = self.weight_inputs().filter(|input| input.shape.len() >= 2);
        candidates.max_by(|a, b| a.elements().total_cmp(&b.elements()))
    }
}
