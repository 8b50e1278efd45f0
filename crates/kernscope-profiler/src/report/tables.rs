//! A report as tables of text.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use crate::text::{Rows, Sheet, ms};
use crate::{Bound, Fate, Profile, Report, SavedKernel, TensorInfo};

/// The layers that the overview shows.
const LARGEST_LAYERS: usize = 10;

/// What the rows of a report's table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// Each kernel in the order in which they ran, with all its source nodes.
    Kernel,
    /// The kernels' main operators, slowest first.
    Operator,
    /// The whole tree of scopes and layers.
    Layer,
    /// Each node of the model, with its fate.
    Node,
}

/// Prints a line for each kernel, the operators, the largest layers, a summary and the opportunities.
///
/// The text fits the terminal, or the width that is asked for as in `{:100}`. `{:#}` colours it.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sheet = Sheet::new(f);
        let tables = Tables::new(self);
        sheet.write(&tables.kernels(false))?;
        sheet.write(&tables.operators())?;
        sheet.write(&tables.layers(LARGEST_LAYERS))?;
        self.write_summary(&mut sheet)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Report::from(self).fmt(f)
    }
}

impl Report {
    /// Prints as the report does, but with only one table, from which nothing is cut.
    pub fn by(&self, grouping: Grouping) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut sheet = Sheet::new(f);
            let tables = Tables::new(self);
            match grouping {
                Grouping::Kernel => sheet.write(&tables.kernels(true)),
                Grouping::Operator => sheet.write(&tables.operators()),
                Grouping::Layer => sheet.write(&tables.layers(usize::MAX)),
                Grouping::Node => sheet.write(&tables.nodes()),
            }?;
            self.write_summary(&mut sheet)
        })
    }
}

struct Tables<'a> {
    report: &'a Report,
    clock: &'static str,
    total_ms: f64,
}

impl<'a> Tables<'a> {
    fn new(report: &'a Report) -> Self {
        let clock = report.clock();
        Self {
            report,
            clock,
            total_ms: report
                .kernels
                .iter()
                .filter_map(|kernel| kernel.time_by(clock))
                .sum(),
        }
    }

    /// In full, a kernel's shapes go below its source, so that they have room at any width.
    fn kernels(&self, in_full: bool) -> Rows<9> {
        let mut rows = Rows::new([
            (">#", 60),
            ("kernel", 0),
            (">time", 0),
            (">spread", 120),
            (">share", 50),
            ("<bound", 80),
            (">winnable", 100),
            ("shapes", 140),
            (
                if in_full {
                    "source and shapes"
                } else {
                    "source"
                },
                0,
            ),
        ])
        .one_line_each(!in_full);
        for (index, saved) in self.report.kernels.iter().enumerate() {
            let kernel = &saved.kernel;
            let spread = saved.spread.filter(|spread| spread.median_ms > 0.0);
            let spread = spread
                .map(|spread| format!("±{:.0}%", 50.0 * spread.width_ms() / spread.median_ms));
            let shapes = format!(
                "{} → {}",
                shapes(&kernel.inputs, false),
                shapes(&kernel.outputs, true)
            );
            rows.add([
                index.to_string(),
                kernel.name.clone(),
                time(saved.time_ms, &saved.clock),
                spread.unwrap_or_default(),
                self.share(saved.time_by(self.clock)),
                saved.bound.map_or("", Bound::name).to_owned(),
                saved.winnable_ms.map(ms).unwrap_or_default(),
                if in_full {
                    String::new()
                } else {
                    shapes.clone()
                },
                saved.source(),
            ]);
            if in_full {
                rows.add_below(shapes);
            }
        }
        rows
    }

    /// An operator whose kernels ran by both clocks has a row for each, since the two are never added.
    fn operators(&self) -> Rows<5> {
        let mut groups: BTreeMap<_, Vec<&SavedKernel>> = BTreeMap::new();
        for saved in &self.report.kernels {
            let clock = if saved.clock == "host" {
                "host"
            } else {
                self.clock
            };
            groups
                .entry((&saved.kernel.op, clock))
                .or_default()
                .push(saved);
        }
        let total = |kernels: &[&SavedKernel]| sum(kernels.iter().map(|kernel| kernel.time_ms));
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|(key, group)| (total(&group), key, group))
            .collect();
        groups.sort_by(|a, b| b.0.unwrap_or(0.0).total_cmp(&a.0.unwrap_or(0.0)));

        let mut rows = Rows::new([
            ("operator", 0),
            (">kernels", 50),
            (">time", 0),
            (">share", 0),
            (">winnable", 70),
        ]);
        for (total, (op, clock), kernels) in groups {
            rows.add([
                op.clone(),
                kernels.len().to_string(),
                time(
                    total,
                    if total.is_some() {
                        clock
                    } else {
                        &kernels[0].clock
                    },
                ),
                self.share(total.filter(|_| clock == self.clock)),
                sum(kernels.iter().map(|kernel| kernel.winnable_ms))
                    .map(ms)
                    .unwrap_or_default(),
            ]);
        }
        rows
    }

    /// No layer is slower than the one that holds it, so the slowest few are a tree.
    fn layers(&self, most: usize) -> Rows<6> {
        let Report { layers, peaks, .. } = self.report;
        let mut slowest: Vec<_> = (0..layers.len()).collect();
        slowest.sort_by(|&a, &b| layers[b].time_ms.total_cmp(&layers[a].time_ms));
        let shown: HashSet<_> = slowest.into_iter().take(most).collect();
        let mut own = vec![0.0; layers.len()];
        for kernel in &self.report.kernels {
            if let Some(own) = kernel.layer.and_then(|layer| own.get_mut(layer)) {
                *own += kernel.time_by(self.clock).unwrap_or(0.0);
            }
        }

        let heading = if layers.len() > most {
            "largest layers"
        } else {
            "layer"
        };
        let columns = [
            (heading, 0),
            (">kernels", 60),
            (">time", 0),
            (">self", 90),
            (">share", 0),
            (">winnable", 75),
        ];
        let mut rows = Rows::new(columns);
        for (index, layer) in layers
            .iter()
            .enumerate()
            .filter(|(index, _)| shown.contains(index))
        {
            let timed = |time_ms| {
                if self.total_ms > 0.0 {
                    time(Some(time_ms), self.clock)
                } else {
                    String::new()
                }
            };
            rows.add([
                "· ".repeat(self.report.ancestry(Some(index)).count() - 1) + &layer.name,
                layer.kernels.to_string(),
                timed(layer.time_ms),
                timed(own[index]),
                self.share(Some(layer.time_ms)),
                peaks.map(|_| ms(layer.winnable_ms)).unwrap_or_default(),
            ]);
        }
        rows
    }

    fn nodes(&self) -> Rows<3> {
        let mut rows = Rows::new([("node", 0), ("operator", 60), ("fate", 0)]);
        for node in &self.report.source_nodes {
            let fate = match &node.fate {
                Fate::Ran(steps) => {
                    let name = |&step: &usize| {
                        Some(format!(
                            "#{step} {}",
                            self.report.kernels.get(step)?.kernel.name
                        ))
                    };
                    format!(
                        "ran in {}",
                        steps.iter().filter_map(name).collect::<Vec<_>>().join(", ")
                    )
                }
                Fate::Folded => "folded while planning".to_owned(),
                Fate::View => "view".to_owned(),
                Fate::Dead => "unused".to_owned(),
            };
            rows.add([node.name.clone(), node.op.clone(), fate]);
        }
        rows
    }

    fn share(&self, time_ms: Option<f64>) -> String {
        let share = time_ms
            .filter(|_| self.total_ms > 0.0)
            .map(|time| 100.0 * time / self.total_ms);
        share
            .map(|share| format!("{share:.1}%"))
            .unwrap_or_default()
    }
}

/// The sum of those that are known, if any is.
fn sum(times: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    times.flatten().reduce(|sum, time| sum + time)
}

fn time(time_ms: Option<f64>, clock: &str) -> String {
    match (time_ms, clock) {
        (Some(time), "host") => ms(time) + " (host)",
        (Some(time), _) => ms(time),
        (None, reason) => reason.to_owned(),
    }
}

/// Shapes as `2×3`, with no spaces inside, so that lines wrap between them.
pub(super) fn shapes(tensors: &[TensorInfo], typed: bool) -> String {
    let shape = |tensor: &TensorInfo| {
        let sizes = tensor
            .shape
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join("×");
        format!(
            "{}[{sizes}]",
            if typed { tensor.dtype.as_str() } else { "" }
        )
    };
    tensors.iter().map(shape).collect::<Vec<_>>().join(" ")
}
