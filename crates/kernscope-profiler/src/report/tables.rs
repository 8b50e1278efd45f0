//! The full tables of a report, and the cells that they share with its overview.

use std::collections::BTreeMap;
use std::fmt;

use super::saved_kernel::origin;
use crate::coarse::combined_doubt_ms;
use crate::table::{TableColumn, TableWriter, TextTable};
use crate::text::{ms, plus_or_minus};
use crate::{Bound, Fate, Kernel, Report, SavedKernel, TensorInfo};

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

impl Report {
    /// Prints one table in full, and then the summary, and all the opportunities and advice.
    pub fn by(&self, grouping: Grouping) -> impl fmt::Display {
        fmt::from_fn(move |f| match &self.generation {
            Some(generation) => generation.write(self, Some(grouping), f),
            None => self.write_by(grouping, &mut TableWriter::new(f)),
        })
    }

    pub(super) fn write_by(
        &self,
        grouping: Grouping,
        writer: &mut TableWriter<'_, '_>,
    ) -> fmt::Result {
        let tables = ReportTables::new(self);
        match grouping {
            Grouping::Kernel => writer.write(tables.kernels()),
            Grouping::Operator => writer.write(tables.operators(usize::MAX)),
            Grouping::Layer => writer.write(tables.layers()),
            Grouping::Node => writer.write(tables.nodes()),
        }?;
        writer.write(self.summary_table())?;
        writer.write(self.opportunity_table(usize::MAX))?;
        writer.write(self.advice_table(usize::MAX))?;
        writer.write(self.trial_table())
    }
}

pub(super) struct ReportTables<'a> {
    pub(super) report: &'a Report,
    /// The clock of the device's own kernels, and their time by it.
    pub(super) clock: &'static str,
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
    pub(super) fn new(report: &'a Report) -> Self {
        let clock = report.clock();
        let times = report.kernels.iter().map(|kernel| kernel.time_by(clock));
        Self {
            report,
            clock,
            total_ms: times.flatten().sum(),
            has_refuted_peaks: !report.refutations().is_empty(),
        }
    }

    /// A kernel's shapes go below its source, so that they have room at any width.
    fn kernels(&self) -> TextTable<9> {
        let mut table = TextTable::new([
            TableColumn::number("#").shown_from(60),
            TableColumn::text("kernel"),
            TableColumn::number("time"),
            TableColumn::number("doubt").shown_from(70),
            TableColumn::number("spread").shown_from(120),
            TableColumn::number("share").shown_from(50),
            TableColumn::label("bound").shown_from(80),
            TableColumn::number("winnable").shown_from(100),
            TableColumn::text("source and shapes"),
        ]);
        for (index, saved) in self.report.kernels.iter().enumerate() {
            table.add([
                index.to_string(),
                saved.kernel.name.clone(),
                time(saved.time_ms, &saved.clock),
                doubt(&[saved]),
                spread(saved),
                self.share(saved.time_by(self.clock)),
                saved.bound.map_or("", Bound::name).to_owned(),
                self.winnable(saved.winnable_ms),
                saved.source(),
            ]);
            if saved.origin().is_some() {
                table.add_below(saved.nodes_or_caller());
            }
            table.add_below(signature(&saved.kernel));
        }
        table
    }

    pub(super) fn operators(&self, max_rows: usize) -> TextTable<5> {
        let groups = self.operator_groups();
        let heading = if groups.len() > max_rows {
            "slowest operators"
        } else {
            "operator"
        };
        let mut table = TextTable::new([
            TableColumn::text(heading),
            TableColumn::number("kernels").shown_from(50),
            TableColumn::number("time"),
            TableColumn::number("share"),
            TableColumn::number("winnable").shown_from(70),
        ]);
        for group in groups.into_iter().take(max_rows) {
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

    fn layers(&self) -> TextTable<6> {
        let layers = &self.report.layers;
        let has_winnable = self.layers_with_winnable_time();
        let mut self_ms = vec![0.0; layers.len()];
        for saved in &self.report.kernels {
            if let Some(total) = saved.layer.and_then(|layer| self_ms.get_mut(layer)) {
                *total += saved.time_by(self.clock).unwrap_or(0.0);
            }
        }

        let mut table = TextTable::new([
            TableColumn::text("layer"),
            TableColumn::number("kernels").shown_from(60),
            TableColumn::number("time"),
            TableColumn::number("self").shown_from(90),
            TableColumn::number("share"),
            TableColumn::number("winnable").shown_from(75),
        ]);
        for (index, layer) in layers.iter().enumerate() {
            let depth = self.report.ancestry(Some(index)).count() - 1;
            table.add([
                "· ".repeat(depth) + &layer.name,
                layer.kernels.to_string(),
                self.time_if_any(layer.time_ms),
                self.time_if_any(self_ms[index]),
                self.share(Some(layer.time_ms)),
                self.winnable(has_winnable[index].then_some(layer.winnable_ms)),
            ]);
        }
        table
    }

    /// For each layer, whether any of its kernels has a winnable time.
    pub(super) fn layers_with_winnable_time(&self) -> Vec<bool> {
        let mut has_winnable = vec![false; self.report.layers.len()];
        for saved in &self.report.kernels {
            for layer in self.report.ancestry(saved.layer) {
                has_winnable[layer] |= saved.winnable_ms.is_some();
            }
        }
        has_winnable
    }

    /// A layer's time, unless no kernel has one.
    pub(super) fn time_if_any(&self, time_ms: f64) -> String {
        if self.total_ms > 0.0 {
            time(Some(time_ms), self.clock)
        } else {
            String::new()
        }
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

    pub(super) fn share(&self, time_ms: Option<f64>) -> String {
        match time_ms {
            Some(time) if self.total_ms > 0.0 => format!("{:.1}%", 100.0 * time / self.total_ms),
            _ => String::new(),
        }
    }

    /// Under a peak that is too low, a sum leaves kernels out and an earlier release's file has false zeros.
    /// So the column is then empty.
    pub(super) fn winnable(&self, winnable_ms: Option<f64>) -> String {
        match winnable_ms {
            Some(time) if !self.has_refuted_peaks => ms(time),
            _ => String::new(),
        }
    }
}

/// `None` if no time is known.
pub(super) fn sum_of_known(times: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    times.flatten().reduce(|sum, time| sum + time)
}

/// Without a time, `clock` is the reason for that.
pub(super) fn time(time_ms: Option<f64>, clock: &str) -> String {
    match time_ms {
        Some(time) if clock == "host" => ms(time) + " (host)",
        Some(time) => ms(time),
        None => clock.to_owned(),
    }
}

/// How far coarse timestamps may have put the total time of some kernels off.
pub(super) fn doubt(kernels: &[&SavedKernel]) -> String {
    let doubt_ms = combined_doubt_ms(kernels.iter().map(|saved| saved.doubt_ms));
    doubt_ms.map(plus_or_minus).unwrap_or_default()
}

/// Half the range of four runs in five, as a share of the median.
pub(super) fn spread(saved: &SavedKernel) -> String {
    match saved.spread {
        Some(spread) if spread.median_ms > 0.0 => {
            format!("±{:.0}%", 50.0 * spread.width_ms() / spread.median_ms)
        }
        _ => String::new(),
    }
}

/// The shapes of the inputs, and then the outputs with their types.
pub(super) fn signature(kernel: &Kernel) -> String {
    let inputs = shapes(&kernel.inputs, false);
    let outputs = shapes(&kernel.outputs, true);
    format!("{inputs} → {outputs}")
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
