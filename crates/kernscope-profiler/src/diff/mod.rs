//! What changed between two reports.

mod evidence;
mod landmarks;
mod matching;
mod noise;
mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};

use matching::{MatchedKernels, match_kernels};
use noise::NoiseModel;
use serde::Serialize;

use crate::report::{MAX_LAYER_DEPTH, first_few};
use crate::{Report, SavedKernel, Spread, TensorInfo};

/// The share of all kernels' time that the kernels of one kind must gain or lose together, for it to count.
const MIN_SHARE: f64 = 0.01;
/// How many kernels a change names.
const MAX_NAMED: usize = 4;

/// A comparison of two reports. It prints as tables, with a width and colours as a [`Report`] does.
///
/// ```
/// use kernscope_profiler::{Diff, Report, Verdict};
///
/// let report = |kernels: &str| Report::from_json(&format!(r#"{{"version": 1, "kernels": [{kernels}]}}"#));
/// let fused = report(r#"{"name": "MatMul+Relu", "nodes": ["dense", "relu"], "time_ms": 1.0}"#)?;
/// let apart = report(
///     r#"{"name": "MatMul", "nodes": ["dense"], "time_ms": 1.0},
///        {"name": "Relu", "nodes": ["relu"], "time_ms": 0.5}"#,
/// )?;
/// let diff = Diff::new(&fused, &apart);
/// assert_eq!((&diff.changes[0].after[..], diff.changes[0].verdict), (&[0, 1][..], Verdict::Slower));
/// assert_eq!(diff.worst_percent(), Some(50.0));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The time of a whole run, if both reports have one.
    pub run: Option<Change>,
    /// The time of all kernels that both reports have a time for, if there are any.
    pub kernels: Option<Change>,
    /// Each set of kernels that do the same work, from the largest loss of time to the largest gain.
    pub changes: Vec<Change>,
    /// The sum of those changes in each layer, under its path joined by `/`. Parents come before their children.
    pub layers: Vec<Change>,
    /// Why the comparison may mislead, such as that the devices differ.
    pub warnings: Vec<String>,
}

/// The time of some work in two reports.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The names of its kernels, and what they became if they differ.
    pub name: String,
    /// Its module and line, or else the first few of its source nodes, or else the code that asked for it.
    pub source: String,
    /// The layer of its slowest kernel, joined by `/`. The earlier report names it where it can.
    pub layer: String,
    /// Its indices among the earlier report's kernels. New work has none.
    pub before: Vec<usize>,
    /// Its indices among the later report's kernels.
    pub after: Vec<usize>,
    /// Its time in the earlier report.
    pub before_ms: f64,
    /// Its time in the later report.
    pub after_ms: f64,
    /// The difference as a share of `before_ms`, or for new work of all the earlier kernels' time.
    pub percent: f64,
    /// Whether the difference is more than noise.
    pub verdict: Verdict,
}

/// What a difference in time means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// A regression.
    Slower,
    /// It is within the noise, or too small to matter.
    Same,
    /// An improvement.
    Faster,
    /// The later report has no such work. That is no improvement of a kernel, and counts only in the totals.
    Removed,
}

impl Diff {
    /// Matches the kernels of two reports by their nodes, tensors, shapes and layers, and tells change from noise.
    pub fn new(before: &Report, after: &Report) -> Self {
        let mut changes = Vec::new();
        let mut untimed = 0;
        for matched in match_kernels(before, after) {
            match Change::of_kernels(before, after, matched) {
                Some(change) => changes.push(change),
                None => untimed += 1,
            }
        }
        let noise = NoiseModel::estimate(
            changes
                .iter()
                .filter(|change| change.keeps_its_kernels(before, after)),
        );
        let before_ms: f64 = changes.iter().map(|change| change.before_ms).sum();
        let after_ms: f64 = changes.iter().map(|change| change.after_ms).sum();

        let mut layers = sum_by_layer(&changes);
        for change in changes.iter_mut().chain(&mut layers) {
            if change.before_ms == 0.0 {
                change.percent = percent(change.after_ms, before_ms);
            }
            if change.after.is_empty() {
                change.verdict = Verdict::Removed;
                continue;
            }
            let uncertainty_ms = kernel_uncertainty_ms(before, &change.before)
                + kernel_uncertainty_ms(after, &change.after);
            change.verdict = noise.judge_kernel(change, uncertainty_ms);
        }
        dismiss_small_kinds(&mut changes, MIN_SHARE * before_ms);
        changes.sort_by(|a, b| b.difference_ms().total_cmp(&a.difference_ms()));

        let run = (before.wall_ms > 0.0 && after.wall_ms > 0.0).then(|| {
            let mut change = Change::new("whole run", before.wall_ms, after.wall_ms);
            let uncertainty_ms = run_uncertainty_ms(before) + run_uncertainty_ms(after);
            change.verdict = noise.judge_whole_run(&change, uncertainty_ms);
            change
        });
        let kernels = (!changes.is_empty()).then(|| {
            let mut change = Change::new("all kernels", before_ms, after_ms);
            let uncertainty_ms = total_uncertainty_ms(before) + total_uncertainty_ms(after);
            change.verdict = noise.judge_total(&change, uncertainty_ms);
            change
        });
        Self {
            run,
            kernels,
            changes,
            layers,
            warnings: warnings(before, after, untimed, noise.common_factor),
        }
    }

    /// The sets of kernels that became slower, worst first.
    pub fn regressions(&self) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(|change| change.verdict == Verdict::Slower)
    }

    /// The largest slowdown that is more than noise: of the run, of all kernels, or of one set of them.
    pub fn worst_percent(&self) -> Option<f64> {
        let all = self.run.iter().chain(&self.kernels).chain(&self.changes);
        all.filter(|change| change.verdict == Verdict::Slower)
            .map(|change| change.percent)
            .reduce(f64::max)
    }
}

impl Change {
    fn new(name: &str, before_ms: f64, after_ms: f64) -> Self {
        Self {
            name: name.to_owned(),
            source: String::new(),
            layer: String::new(),
            before: Vec::new(),
            after: Vec::new(),
            before_ms,
            after_ms,
            percent: percent(after_ms - before_ms, before_ms),
            verdict: Verdict::Same,
        }
    }

    /// `None` if a kernel has no time.
    fn of_kernels(before: &Report, after: &Report, matched: MatchedKernels) -> Option<Self> {
        let earlier: Vec<_> = matched
            .before
            .iter()
            .map(|&at| &before.kernels[at])
            .collect();
        let later: Vec<_> = matched.after.iter().map(|&at| &after.kernels[at]).collect();
        let before_ms: Option<f64> = earlier.iter().map(|saved| saved.own_ms()).sum();
        let after_ms: Option<f64> = later.iter().map(|saved| saved.own_ms()).sum();

        let old_names = names(&earlier);
        let new_names = names(&later);
        let name = if old_names == new_names {
            new_names
        } else if earlier.is_empty() {
            new_names + " (new)"
        } else if later.is_empty() {
            old_names + " (gone)"
        } else {
            format!("{old_names} → {new_names}")
        };
        Some(Self {
            // An optimiser's names say less than those that the model was exported with.
            source: source(if earlier.is_empty() { &later } else { &earlier }),
            layer: layer(before, &earlier)
                .or_else(|| layer(after, &later))
                .unwrap_or_default(),
            before: matched.before,
            after: matched.after,
            // An empty sum is -0.0, and adding zero drops that sign.
            ..Self::new(&name, before_ms? + 0.0, after_ms? + 0.0)
        })
    }

    /// Whether it is the same kernels in both reports. Only those can tell of a change in the machine.
    fn keeps_its_kernels(&self, before: &Report, after: &Report) -> bool {
        let earlier = self
            .before
            .iter()
            .map(|&at| &before.kernels[at].kernel.name);
        let later = self.after.iter().map(|&at| &after.kernels[at].kernel.name);
        earlier.eq(later)
    }

    fn difference_ms(&self) -> f64 {
        self.after_ms - self.before_ms
    }
}

fn percent(part: f64, whole: f64) -> f64 {
    if part == 0.0 {
        0.0
    } else {
        100.0 * part / whole
    }
}

fn names(kernels: &[&SavedKernel]) -> String {
    let mut names = Vec::new();
    for SavedKernel { kernel, .. } in kernels.iter().take(MAX_NAMED) {
        match kernel.on_host {
            Some(_) => names.push(format!("{} on the host", kernel.name)),
            None => names.push(kernel.name.clone()),
        }
    }
    if kernels.len() > MAX_NAMED {
        names.push(format!("{} more", kernels.len() - MAX_NAMED));
    }
    names.join(", ")
}

fn slowest<'a>(kernels: impl Iterator<Item = &'a SavedKernel>) -> Option<&'a SavedKernel> {
    let time_ms = |saved: &SavedKernel| saved.own_ms().unwrap_or(0.0);
    kernels.max_by(|a, b| time_ms(a).total_cmp(&time_ms(b)))
}

/// The layer of the slowest kernel that is in one.
fn layer(report: &Report, kernels: &[&SavedKernel]) -> Option<String> {
    let in_layers = kernels
        .iter()
        .copied()
        .filter(|saved| saved.layer.is_some());
    Some(report.layer_name(slowest(in_layers)?.layer))
}

/// Adds each change to its layer and to those that hold it. The layers come in the order in which they first ran.
fn sum_by_layer(changes: &[Change]) -> Vec<Change> {
    let mut in_order: Vec<_> = changes
        .iter()
        .filter(|change| !change.layer.is_empty())
        .collect();
    in_order.sort_by_key(|change| change.before.first().or(change.after.first()));

    // Each layer is numbered when it is first met, so sorting by the numbers along a path puts parents first.
    let mut numbers: HashMap<&str, usize> = HashMap::new();
    let mut layers: BTreeMap<Vec<usize>, Change> = BTreeMap::new();
    for change in in_order {
        let slashes = change.layer.match_indices('/').map(|(at, _)| at);
        let mut numbers_along_path = Vec::new();
        for end in slashes.chain([change.layer.len()]).take(MAX_LAYER_DEPTH) {
            let path = &change.layer[..end];
            let next_number = numbers.len();
            numbers_along_path.push(*numbers.entry(path).or_insert(next_number));
            let entry = layers.entry(numbers_along_path.clone());
            let sum = entry.or_insert_with(|| Change::new(path, 0.0, 0.0));
            sum.before.extend(&change.before);
            sum.after.extend(&change.after);
            sum.before_ms += change.before_ms;
            sum.after_ms += change.after_ms;
        }
    }
    for sum in layers.values_mut() {
        sum.layer.clone_from(&sum.name);
        sum.percent = percent(sum.difference_ms(), sum.before_ms);
    }
    layers.into_values().collect()
}

/// Where the slowest of some kernels was exported from, or else their first few nodes, or else the first's caller.
fn source(kernels: &[&SavedKernel]) -> String {
    if let Some(origin) = slowest(kernels.iter().copied()).and_then(SavedKernel::origin) {
        return origin;
    }
    let mut seen = HashSet::new();
    let nodes: Vec<&str> = kernels
        .iter()
        .flat_map(|saved| &saved.kernel.nodes)
        .map(String::as_str)
        .filter(|node| seen.insert(*node))
        .collect();
    match kernels.first() {
        Some(first) if nodes.is_empty() => first.source(),
        _ => first_few(&nodes),
    }
}

/// Calls the changes of one name and verdict noise, if together they come to less than `min_ms`.
fn dismiss_small_kinds(changes: &mut [Change], min_ms: f64) {
    let kind = |change: &Change| (change.name.clone(), change.verdict);
    let mut totals_ms: HashMap<_, f64> = HashMap::new();
    for change in changes.iter() {
        *totals_ms.entry(kind(change)).or_default() += change.difference_ms().abs();
    }
    for change in changes {
        if change.verdict != Verdict::Removed && totals_ms[&kind(change)] < min_ms {
            change.verdict = Verdict::Same;
        }
    }
}

/// How far the kernels' medians may be off. For none is that less than a part of what an empty kernel reads as,
/// since a coarse clock can give the same reading every time and the next one in another process.
fn kernel_uncertainty_ms(report: &Report, kernels: &[usize]) -> f64 {
    let floor_ms = report.peaks.and_then(|peaks| peaks.floor_ms).unwrap_or(0.0);
    let of_kernel = |&index: &usize| {
        let saved = &report.kernels[index];
        let measured_ms = saved.spread.map_or(0.0, Spread::uncertainty_ms);
        measured_ms.max(floor_ms / 4.0) + saved.doubt_ms.unwrap_or(0.0)
    };
    kernels.iter().map(of_kernel).sum()
}

fn total_uncertainty_ms(report: &Report) -> f64 {
    report.spread.map_or(0.0, Spread::uncertainty_ms) + report.gpu_doubt_ms.unwrap_or(0.0)
}

fn run_uncertainty_ms(report: &Report) -> f64 {
    let unprofiled = report.unprofiled.as_ref();
    unprofiled.map_or(0.0, |runs| runs.median_ms - runs.p10_ms)
}

fn warnings(before: &Report, after: &Report, untimed: usize, common_factor: f64) -> Vec<String> {
    let difference = |what: &str, describe: fn(&Report) -> String| {
        let old = describe(before);
        let new = describe(after);
        let are_known = !old.is_empty() && !new.is_empty();
        (are_known && old != new).then(|| format!("the {what} differ: {old}, then {new}"))
    };
    let adapters = difference("adapters", |report| {
        report.device.escape_debug().to_string()
    });
    let drivers = difference("drivers", |report| report.driver.escape_debug().to_string());
    let inputs = difference("inputs", |report| TensorInfo::list(&report.inputs));

    let mut warnings = Vec::new();
    warnings.extend(adapters.or(drivers));
    warnings.extend(inputs);
    if before.spread.is_none() || after.spread.is_none() {
        warnings
            .push("a profile of one run has no spread, so noise may pass for change".to_owned());
    }
    if before.drifted || after.drifted {
        warnings.push("the times drifted while a profile was measured".to_owned());
    }
    if untimed > 0 {
        warnings.push(format!(
            "{untimed} of the kernels cannot be compared, because a profile has no time for them"
        ));
    }
    if common_factor.ln().abs() > 0.1 {
        warnings.push(format!(
            "most kernels changed by {:+.0}% or more, as they do when the machine's clock or load differs; \
             only those that changed beyond that are listed",
            100.0 * (common_factor - 1.0)
        ));
    }
    warnings
}
