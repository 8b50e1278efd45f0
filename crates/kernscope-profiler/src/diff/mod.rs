//! What changed between two reports.

mod matching;
mod noise;
mod tables;

use std::collections::HashMap;

use matching::{Match, matches};
use noise::Noise;

use crate::report::first_few;
use crate::{Kernel, Report, SavedKernel, Spread};

/// The share of all kernels' time that the kernels of one kind must gain or lose together, for it to count.
const LEAST_SHARE: f64 = 0.01;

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
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// The time of a whole run, if both reports have one.
    pub run: Option<Change>,
    /// The time of all kernels that both reports have a time for, if there are any.
    pub kernels: Option<Change>,
    /// Each set of kernels that do the same work, from the largest loss of time to the largest gain.
    pub changes: Vec<Change>,
    /// Why the comparison may mislead, such as that the devices differ.
    pub warnings: Vec<String>,
}

/// The time of some work in two reports.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The names of its kernels, and what they became if they differ.
    pub name: String,
    /// The first few of its source nodes, or else the code that asked for it.
    pub source: String,
    /// Its places among the earlier report's kernels. New work has none.
    pub before: Vec<usize>,
    /// Its places among the later report's kernels.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// A regression.
    Slower,
    /// It is within the noise, or too small to matter.
    Same,
    /// An improvement.
    Faster,
}

impl Diff {
    /// Matches the kernels of two reports by their source nodes, and tells change from noise.
    pub fn new(before: &Report, after: &Report) -> Self {
        let reports = [before, after];
        let matches = matches(reports);
        let count = matches.len();
        let mut changes: Vec<_> = matches
            .into_iter()
            .filter_map(|sides| compare(reports, sides))
            .collect();
        let noise = Noise::among(&changes);
        let total = |time: fn(&Change) -> f64| changes.iter().map(time).sum::<f64>();
        let before_ms = total(|change| change.before_ms);
        let after_ms = total(|change| change.after_ms);

        let mut by_kind: HashMap<_, f64> = HashMap::new();
        for change in &mut changes {
            let doubt = doubt_ms(before, &change.before) + doubt_ms(after, &change.after);
            change.verdict = noise.judge_kernel(change, doubt);
            if change.before_ms == 0.0 {
                change.percent = percent(change.after_ms, before_ms);
            }
            *by_kind
                .entry((change.name.clone(), change.verdict))
                .or_default() += change.difference_ms().abs();
        }
        for change in &mut changes {
            if by_kind[&(change.name.clone(), change.verdict)] < LEAST_SHARE * before_ms {
                change.verdict = Verdict::Same;
            }
        }
        changes.sort_by(|a, b| b.difference_ms().total_cmp(&a.difference_ms()));

        let whole =
            |name: &str, times: [f64; 2], doubt: fn(&Report) -> Option<f64>, is_whole_run| {
                let change = Change::new(name.to_owned(), String::new(), Match::default(), times);
                let doubt = reports.into_iter().filter_map(doubt).sum();
                Change {
                    verdict: noise.judge_total(&change, doubt, is_whole_run),
                    ..change
                }
            };
        let of_run = |report: &Report| {
            report
                .unprofiled
                .as_ref()
                .map(|runs| runs.median_ms - runs.p10_ms)
        };
        let of_kernels = |report: &Report| report.spread.map(Spread::doubt_ms);
        Self {
            run: (before.wall_ms > 0.0 && after.wall_ms > 0.0)
                .then(|| whole("whole run", [before.wall_ms, after.wall_ms], of_run, true)),
            kernels: (!changes.is_empty())
                .then(|| whole("all kernels", [before_ms, after_ms], of_kernels, false)),
            warnings: warnings(reports, count - changes.len(), noise.common),
            changes,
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
    fn new(
        name: String,
        source: String,
        [before, after]: Match,
        [before_ms, after_ms]: [f64; 2],
    ) -> Self {
        let percent = percent(after_ms - before_ms, before_ms);
        Self {
            name,
            source,
            before,
            after,
            before_ms,
            after_ms,
            percent,
            verdict: Verdict::Same,
        }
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

/// `None` if a kernel has no time.
fn compare(reports: [&Report; 2], sides: Match) -> Option<Change> {
    let [before, after]: [Vec<&SavedKernel>; 2] = [0, 1].map(|side| {
        sides[side]
            .iter()
            .map(|&index| &reports[side].kernels[index])
            .collect()
    });
    let time = |kernels: &[&SavedKernel]| {
        kernels
            .iter()
            .try_fold(0.0, |sum, one| Some(sum + one.own_ms()?))
    };
    let name = match [names(&before), names(&after)] {
        [old, new] if old == new => new,
        [old, new] if old.is_empty() => new + " (new)",
        [old, new] if new.is_empty() => old + " (gone)",
        [old, new] => format!("{old} → {new}"),
    };
    let latest = if after.is_empty() { &before } else { &after };
    let mut seen = std::collections::HashSet::new();
    let nodes = latest
        .iter()
        .flat_map(|saved| &saved.kernel.nodes)
        .map(String::as_str);
    let nodes: Vec<_> = nodes.filter(|node| seen.insert(*node)).collect();
    let source = if nodes.is_empty() {
        latest.first()?.source()
    } else {
        first_few(&nodes)
    };
    Some(Change::new(
        name,
        source,
        sides,
        [time(&before)?, time(&after)?],
    ))
}

fn names(kernels: &[&SavedKernel]) -> String {
    const MOST: usize = 4;
    let name = |saved: &&SavedKernel| match &saved.kernel {
        Kernel {
            name,
            on_host: Some(_),
            ..
        } => format!("{name} on the host"),
        Kernel { name, .. } => name.clone(),
    };
    let more = (kernels.len() > MOST).then(|| format!("{} more", kernels.len() - MOST));
    kernels
        .iter()
        .take(MOST)
        .map(name)
        .chain(more)
        .collect::<Vec<_>>()
        .join(", ")
}

/// How far the kernels' medians may be off. For none is that less than a part of what an empty kernel reads as,
/// since a coarse clock can give the same reading every time and the next one in another process.
fn doubt_ms(report: &Report, kernels: &[usize]) -> f64 {
    let least = report.peaks.and_then(|peaks| peaks.floor_ms).unwrap_or(0.0) / 4.0;
    kernels
        .iter()
        .map(|&index| {
            report.kernels[index]
                .spread
                .map_or(0.0, Spread::doubt_ms)
                .max(least)
        })
        .sum()
}

fn warnings([before, after]: [&Report; 2], untimed: usize, common: f64) -> Vec<String> {
    let differ = |what: &str, text: fn(&Report) -> String| {
        let [old, new] = [before, after].map(text);
        let are_known = !old.is_empty() && !new.is_empty();
        (are_known && old != new).then(|| format!("the {what} differ: {old}, then {new}"))
    };
    let devices = differ("adapters", |report| {
        report.device.escape_debug().to_string()
    });
    let drivers = differ("drivers", |report| report.driver.escape_debug().to_string());
    let inputs = differ("inputs", |report| crate::TensorInfo::list(&report.inputs));
    let lone = [before, after].iter().any(|report| report.spread.is_none());
    let found = [
        devices.or(drivers),
        inputs,
        lone.then(|| "a profile of one run has no spread, so noise may pass for change".to_owned()),
        (before.drifted || after.drifted).then(|| "the times drifted while a profile was measured".to_owned()),
        (untimed > 0).then(|| format!("{untimed} of the kernels cannot be compared, because a profile has no time for them")),
        (common.ln().abs() > 0.1).then(|| {
            format!(
                "most kernels changed by {:+.0}% or more, as they do when the machine's clock or load differs; \
                 only those that changed beyond that are listed",
                100.0 * (common - 1.0)
            )
        }),
    ];
    found.into_iter().flatten().collect()
}
