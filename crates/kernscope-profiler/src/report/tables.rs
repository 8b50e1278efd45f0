//! A report as tables of text.

use std::collections::BTreeMap;
use std::fmt;

use super::saved_kernel::origin;
use crate::table::{TableColumn, TableWriter, TextTable};
use crate::text::ms;
use crate::{Bound, Fate, Profile, Report, SavedKernel, TensorInfo};

/// How many layers the overview shows.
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
        let mut writer = TableWriter::new(f);
        let tables = ReportTables::new(self);
        writer.write(tables.kernels(false))?;
        writer.write(tables.operators())?;
        writer.write(tables.layers(LARGEST_LAYERS))?;
        self.write_summary(&mut writer)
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
            let mut writer = TableWriter::new(f);
            let tables = ReportTables::new(self);
            match grouping {
                Grouping::Kernel => writer.write(tables.kernels(true)),
                Grouping::Operator => writer.write(tables.operators()),
                Grouping::Layer => writer.write(tables.layers(usize::MAX)),
                Grouping::Node => writer.write(tables.nodes()),
            }?;
            self.write_summary(&mut writer)
        })
    }
}

struct ReportTables<'a> {
    report: &'a Report,
    /// The clock of the device's own kernels, and their time by it.
    clock: &'static str,
    total_ms: f64,
    has_refuted_peaks: bool,
}

/// The kernels of one operator that one clock timed.
struct OperatorGroup<'a> {
    op: &'a str,
    clock: &'static str,
    kernels: Vec<&'a SavedKernel>,
    total_ms: Option<f64>,
}

impl<'a> ReportTables<'a> {
    fn new(report: &'a Report) -> Self {
        let clock = report.clock();
        let times = report.kernels.iter().map(|kernel| kernel.time_by(clock));
        Self {
            report,
            clock,
            total_ms: times.flatten().sum(),
            has_refuted_peaks: !report.refutations().is_empty(),
        }
    }

    /// In full, a kernel's shapes go below its source, so that they have room at any width.
    fn kernels(&self, in_full: bool) -> TextTable<9> {
        let last_heading = if in_full {
            "source and shapes"
        } else {
            "source"
        };
        let mut table = TextTable::new([
            TableColumn::number("#").shown_from(60),
            TableColumn::text("kernel"),
            TableColumn::number("time"),
            TableColumn::number("spread").shown_from(120),
            TableColumn::number("share").shown_from(50),
            TableColumn::label("bound").shown_from(80),
            TableColumn::number("winnable").shown_from(100),
            TableColumn::text("shapes").shown_from(140),
            TableColumn::text(last_heading),
        ])
        .one_line_each(!in_full);
        for (index, saved) in self.report.kernels.iter().enumerate() {
            let kernel = &saved.kernel;
            let spread = match saved.spread {
                Some(spread) if spread.median_ms > 0.0 => {
                    format!("±{:.0}%", 50.0 * spread.width_ms() / spread.median_ms)
                }
                _ => String::new(),
            };
            let inputs = shapes(&kernel.inputs, false);
            let outputs = shapes(&kernel.outputs, true);
            let signature = format!("{inputs} → {outputs}");
            let shapes_cell = if in_full { "" } else { &signature };
            table.add([
                index.to_string(),
                kernel.name.clone(),
                time(saved.time_ms, &saved.clock),
                spread,
                self.share(saved.time_by(self.clock)),
                saved.bound.map_or("", Bound::name).to_owned(),
                self.winnable(saved.winnable_ms),
                shapes_cell.to_owned(),
                saved.source(),
            ]);
            if in_full {
                if saved.origin().is_some() {
                    table.add_below(saved.nodes_or_caller());
                }
                table.add_below(signature);
            }
        }
        table
    }

    fn operators(&self) -> TextTable<5> {
        let mut table = TextTable::new([
            TableColumn::text("operator"),
            TableColumn::number("kernels").shown_from(50),
            TableColumn::number("time"),
            TableColumn::number("share"),
            TableColumn::number("winnable").shown_from(70),
        ]);
        for group in self.operator_groups() {
            let clock_or_reason = match group.total_ms {
                Some(_) => group.clock,
                None => &group.kernels[0].clock,
            };
            let winnable_ms = sum_of_known(group.kernels.iter().map(|saved| saved.winnable_ms));
            table.add([
                group.op.to_owned(),
                group.kernels.len().to_string(),
                time(group.total_ms, clock_or_reason),
                self.share(group.total_ms.filter(|_| group.clock == self.clock)),
                self.winnable(winnable_ms),
            ]);
        }
        table
    }

    /// Slowest first. An operator whose kernels ran by both clocks has two groups, since the two are never added.
    fn operator_groups(&self) -> Vec<OperatorGroup<'a>> {
        let mut by_key: BTreeMap<_, Vec<&SavedKernel>> = BTreeMap::new();
        for saved in &self.report.kernels {
            let clock = if saved.clock == "host" {
                "host"
            } else {
                self.clock
            };
            let key = (saved.kernel.op.as_str(), clock);
            by_key.entry(key).or_default().push(saved);
        }
        let mut groups = Vec::new();
        for ((op, clock), kernels) in by_key {
            groups.push(OperatorGroup {
                op,
                clock,
                total_ms: sum_of_known(kernels.iter().map(|saved| saved.time_ms)),
                kernels,
            });
        }
        let total_ms = |group: &OperatorGroup<'_>| group.total_ms.unwrap_or(0.0);
        groups.sort_by(|a, b| total_ms(b).total_cmp(&total_ms(a)));
        groups
    }

    /// No layer is slower than the one that holds it, so the slowest few are a tree.
    fn layers(&self, max_rows: usize) -> TextTable<6> {
        let layers = &self.report.layers;
        let mut shown: Vec<usize> = (0..layers.len()).collect();
        shown.sort_by(|&a, &b| layers[b].time_ms.total_cmp(&layers[a].time_ms));
        shown.truncate(max_rows);
        shown.sort_unstable();

        let mut self_ms = vec![0.0; layers.len()];
        let mut has_winnable = vec![false; layers.len()];
        for saved in &self.report.kernels {
            for layer in self.report.ancestry(saved.layer) {
                has_winnable[layer] |= saved.winnable_ms.is_some();
            }
            if let Some(total) = saved.layer.and_then(|layer| self_ms.get_mut(layer)) {
                *total += saved.time_by(self.clock).unwrap_or(0.0);
            }
        }
        let time_if_any = |time_ms| {
            if self.total_ms > 0.0 {
                time(Some(time_ms), self.clock)
            } else {
                String::new()
            }
        };

        let heading = if layers.len() > max_rows {
            "largest layers"
        } else {
            "layer"
        };
        let mut table = TextTable::new([
            TableColumn::text(heading),
            TableColumn::number("kernels").shown_from(60),
            TableColumn::number("time"),
            TableColumn::number("self").shown_from(90),
            TableColumn::number("share"),
            TableColumn::number("winnable").shown_from(75),
        ]);
        for index in shown {
            let layer = &layers[index];
            let depth = self.report.ancestry(Some(index)).count() - 1;
            table.add([
                "· ".repeat(depth) + &layer.name,
                layer.kernels.to_string(),
                time_if_any(layer.time_ms),
                time_if_any(self_ms[index]),
                self.share(Some(layer.time_ms)),
                self.winnable(has_winnable[index].then_some(layer.winnable_ms)),
            ]);
        }
        table
    }

    fn nodes(&self) -> TextTable<4> {
        let mut table = TextTable::new([
            TableColumn::text("node"),
            TableColumn::text("operator").shown_from(60),
            TableColumn::text("fate"),
            TableColumn::text("source"),
        ]);
        let kernel_label = |&index: &usize| {
            let saved = self.report.kernels.get(index)?;
            Some(format!("#{index} {}", saved.kernel.name))
        };
        for node in &self.report.source_nodes {
            let fate = match &node.fate {
                Fate::Ran(kernels) => {
                    let labels: Vec<_> = kernels.iter().filter_map(kernel_label).collect();
                    format!("ran in {}", labels.join(", "))
                }
                Fate::Folded => "folded while planning".to_owned(),
                Fate::View => "view".to_owned(),
                Fate::Dead => "unused".to_owned(),
            };
            let source = origin(&node.module, &node.location).unwrap_or_default();
            table.add([node.name.clone(), node.op.clone(), fate, source]);
        }
        table
    }

    fn share(&self, time_ms: Option<f64>) -> String {
        match time_ms {
            Some(time) if self.total_ms > 0.0 => format!("{:.1}%", 100.0 * time / self.total_ms),
            _ => String::new(),
        }
    }

    /// Under a peak that is too low, a sum leaves kernels out and an earlier release's file has false zeros.
    /// So the column is then empty.
    fn winnable(&self, winnable_ms: Option<f64>) -> String {
        match winnable_ms {
            Some(time) if !self.has_refuted_peaks => ms(time),
            _ => String::new(),
        }
    }
}

/// `None` if no time is known.
fn sum_of_known(times: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    times.flatten().reduce(|sum, time| sum + time)
}

/// Without a time, `clock` is the reason for that.
fn time(time_ms: Option<f64>, clock: &str) -> String {
    match time_ms {
        Some(time) if clock == "host" => ms(time) + " (host)",
        Some(time) => ms(time),
        None => clock.to_owned(),
    }
}

/// Shapes as `[2×3]`, with no spaces inside, so that lines wrap between them.
pub(super) fn shapes(tensors: &[TensorInfo], with_types: bool) -> String {
    let shape = |tensor: &TensorInfo| {
        let dtype = if with_types { &tensor.dtype } else { "" };
        let sizes: Vec<_> = tensor.shape.iter().map(usize::to_string).collect();
        format!("{dtype}[{}]", sizes.join("×"))
    };
    tensors.iter().map(shape).collect::<Vec<_>>().join(" ")
}
