//! The report that is printed by default. It fits a screen whatever the model, since repeats are folded and each
//! table gets only the rows that there is room for.

use std::collections::HashMap;
use std::fmt;

use super::tables::{ReportTables, doubt, signature, spread, sum_of_known, time};
use crate::repeats::{common_pattern, without_numbers};
use crate::table::{TableColumn, TableWriter, TextTable};
use crate::text::{clipped, counted, ms};
use crate::{Bound, Profile, Report, SavedKernel};

const MAX_LINES: usize = 60;
/// The lines that the summary and the advice leave to the tables above them.
const MIN_TABLE_LINES: usize = 20;
const MAX_OPERATORS: usize = 6;
const MAX_LAYERS: usize = 10;
/// A table's heading, and the blank line below it.
const FRAME_LINES: usize = 2;
/// Longer names and shapes are cut, in a pipe too.
const MAX_CELL_LENGTH: usize = 100;
/// A cell of the summary or of the advice wraps to at most this many lines.
const MAX_ROW_HEIGHT: usize = 4;

/// Prints at most 60 lines: the slowest kernels, operators and layers with their repeats folded, a summary, and
/// the advice, or if there is none the opportunities. Any trials of [`Report::what_if`] come below those.
///
/// The text fits the terminal, or the width that is asked for as in `{:100}`. `{:#}` colours it.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(generation) = &self.generation {
            return generation.write(self, None, f);
        }
        let mut writer = TableWriter::new(f);
        let mut lines_left = MAX_LINES;

        let mut summary = self.summary_table().max_row_height(MAX_ROW_HEIGHT);
        if writer.height(&summary) > MIN_TABLE_LINES {
            summary = summary.max_row_height(1);
        }
        lines_left = lines_left.saturating_sub(writer.height(&summary));

        let advice = self.advice_within(&writer, lines_left.saturating_sub(MIN_TABLE_LINES));
        lines_left -= writer.height(&advice);

        // The kernels get what the other two tables leave, and so at least half.
        let tables = ReportTables::new(self);
        let rows_each = (lines_left / 4).saturating_sub(FRAME_LINES).max(4);
        let operators = tables.operators(rows_each.min(MAX_OPERATORS));
        let operators = operators.max_row_height(1);
        let layers = tables.folded_layers((rows_each + 2).min(MAX_LAYERS));
        lines_left = lines_left.saturating_sub(writer.height(&operators) + writer.height(&layers));

        writer.write(tables.folded_kernels(lines_left.saturating_sub(FRAME_LINES)))?;
        writer.write(operators)?;
        writer.write(layers)?;
        writer.write(summary)?;
        writer.write(advice)?;
        writer.write(self.trial_table())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Report::from(self).fmt(f)
    }
}

impl Report {
    /// As much of the advice as fits. Without a model there is none, and the opportunities take its place.
    fn advice_within(&self, writer: &TableWriter<'_, '_>, max_lines: usize) -> TextTable<3> {
        let first_few = |count: usize| {
            let table = if self.advice.is_empty() {
                self.opportunity_table(count)
            } else {
                self.advice_table(count)
            };
            table.max_row_height(MAX_ROW_HEIGHT)
        };
        let mut count = 0;
        let available = self.advice.len().max(self.opportunities.len());
        while count < available && writer.height(&first_few(count + 1)) <= max_lines {
            count += 1;
        }
        first_few(count)
    }
}

/// Kernels that do the same work in repeats of a layer.
struct RepeatedKernel<'a> {
    first_index: usize,
    kernels: Vec<&'a SavedKernel>,
    sources: Vec<String>,
}

impl RepeatedKernel<'_> {
    fn total_ms(&self) -> Option<f64> {
        sum_of_known(self.kernels.iter().map(|saved| saved.time_ms))
    }

    /// Without waits, which would count the kernels before them a second time.
    fn own_ms(&self) -> f64 {
        self.kernels.iter().filter_map(|saved| saved.own_ms()).sum()
    }
}

/// Layers that are repeats of one another, or that lie at the same place in such repeats.
#[derive(Default)]
struct RepeatedLayer<'a> {
    parent: Option<usize>,
    names: Vec<&'a str>,
    kernels: usize,
    time_ms: f64,
    winnable_ms: Option<f64>,
}

impl<'a> ReportTables<'a> {
    /// All kernels in the order in which they ran if they fit, and else the slowest.
    pub(super) fn folded_kernels(&self, max_rows: usize) -> TextTable<11> {
        let mut groups = self.repeated_kernels();
        let mut left_out = Vec::new();
        if groups.len() > max_rows {
            groups.sort_by(|a, b| b.own_ms().total_cmp(&a.own_ms()));
            left_out = groups.split_off(max_rows.saturating_sub(1));
        }

        let heading = if left_out.is_empty() {
            "kernel"
        } else {
            "slowest kernels"
        };
        let mut table = TextTable::new([
            TableColumn::number("#").shown_from(60),
            TableColumn::text(heading),
            TableColumn::number("count"),
            TableColumn::number("time"),
            TableColumn::number("doubt").shown_from(70),
            TableColumn::number("spread").shown_from(160),
            TableColumn::number("share").shown_from(50),
            TableColumn::label("bound").shown_from(110),
            TableColumn::number("winnable").shown_from(130),
            TableColumn::text("shapes").shown_from(140),
            TableColumn::path("source"),
        ])
        .max_row_height(1);
        for group in &groups {
            let first = group.kernels[0];
            let count = match group.kernels.len() {
                1 => String::new(),
                count => format!("×{count}"),
            };
            let winnable_ms = sum_of_known(group.kernels.iter().map(|saved| saved.winnable_ms));
            let source = common_pattern(group.sources.iter().map(String::as_str));
            table.add([
                group.first_index.to_string(),
                clipped(&first.kernel.name, MAX_CELL_LENGTH),
                count,
                self.brief_time(group.total_ms(), &first.clock),
                doubt(&group.kernels),
                spread(first),
                self.share(self.time_of(&group.kernels)),
                first.bound.map_or("", Bound::name).to_owned(),
                self.winnable(winnable_ms),
                clipped(&signature(&first.kernel), MAX_CELL_LENGTH),
                clipped(&source, MAX_CELL_LENGTH),
            ]);
        }

        let others: Vec<_> = left_out
            .into_iter()
            .flat_map(|group| group.kernels)
            .collect();
        if !others.is_empty() {
            let time_ms = self.time_of(&others);
            let mut cells = [const { String::new() }; 11];
            cells[1] = counted(others.len(), "other");
            cells[3] = time_ms.map(ms).unwrap_or_default();
            cells[4] = doubt(&others);
            cells[6] = self.share(time_ms);
            cells[10] = "--by kernel lists them all".to_owned();
            table.add(cells);
        }
        table
    }

    /// Where all kernels ran on the host, the summary says so, and the room is better spent on their sources.
    fn brief_time(&self, time_ms: Option<f64>, clock: &str) -> String {
        match time_ms {
            Some(time_ms) if clock == self.clock => ms(time_ms),
            _ => time(time_ms, clock),
        }
    }

    /// The time of kernels by the device's clock.
    fn time_of(&self, kernels: &[&SavedKernel]) -> Option<f64> {
        sum_of_known(kernels.iter().map(|saved| saved.time_by(self.clock)))
    }

    fn repeated_kernels(&self) -> Vec<RepeatedKernel<'a>> {
        let mut groups = Vec::new();
        let mut positions = HashMap::new();
        for (index, saved) in self.report.kernels.iter().enumerate() {
            let kernel = &saved.kernel;
            let source = saved.brief_source();
            // Two lines of code are not repeats of each other, though they differ only in a number.
            let line = (&kernel.location, &saved.caller);
            let work = (&kernel.name, &kernel.inputs, &saved.clock);
            let key = (work, line, without_numbers(&source));
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                groups.push(RepeatedKernel {
                    first_index: index,
                    kernels: Vec::new(),
                    sources: Vec::new(),
                });
            }
            groups[position].kernels.push(saved);
            groups[position].sources.push(source);
        }
        groups
    }

    /// No layer is slower than the one that holds it, so the slowest few are a tree.
    fn folded_layers(&self, max_rows: usize) -> TextTable<5> {
        let layers = self.repeated_layers();
        // A layer that holds nothing but one other, as a wrapper does, shares a row with it.
        let mut is_wrapper = vec![false; layers.len()];
        for layer in &layers {
            if let Some(parent) = layer.parent {
                is_wrapper[parent] |= layers[parent].kernels == layer.kernels;
            }
        }
        let mut shown: Vec<usize> = (0..layers.len()).filter(|&at| !is_wrapper[at]).collect();
        let heading = if shown.len() > max_rows {
            "slowest layers"
        } else {
            "layer"
        };
        shown.sort_by(|&a, &b| layers[b].time_ms.total_cmp(&layers[a].time_ms));
        shown.truncate(max_rows);
        shown.sort_by_cached_key(|&index| path_to(&layers, index));

        let mut table = TextTable::new([
            TableColumn::text(heading),
            TableColumn::number("kernels").shown_from(60),
            TableColumn::number("time"),
            TableColumn::number("share"),
            TableColumn::number("winnable").shown_from(75),
        ])
        .max_row_height(1);
        for index in shown {
            let mut depth = 0;
            let mut names = Vec::new();
            for outer in path_to(&layers, index) {
                names.push(label(&layers[outer]));
                if !is_wrapper[outer] && outer != index {
                    depth += 1;
                    names.clear();
                }
            }
            let layer = &layers[index];
            table.add([
                "· ".repeat(depth) + &clipped(&names.join("/"), MAX_CELL_LENGTH),
                layer.kernels.to_string(),
                self.time_if_any(layer.time_ms),
                self.share(Some(layer.time_ms)),
                self.winnable(layer.winnable_ms),
            ]);
        }
        table
    }

    /// Parents come before their children.
    fn repeated_layers(&self) -> Vec<RepeatedLayer<'a>> {
        let has_winnable = self.layers_with_winnable_time();
        let mut folded: Vec<RepeatedLayer<'a>> = Vec::new();
        let mut positions = HashMap::new();
        let mut position_of_layer: Vec<usize> = Vec::new();
        for (index, layer) in self.report.layers.iter().enumerate() {
            let parent = layer
                .parent
                .and_then(|at| position_of_layer.get(at).copied());
            let key = (parent, without_indices(&layer.name));
            let position = *positions.entry(key).or_insert(folded.len());
            if position == folded.len() {
                folded.push(RepeatedLayer {
                    parent,
                    ..RepeatedLayer::default()
                });
            }
            position_of_layer.push(position);

            let repeated = &mut folded[position];
            repeated.names.push(&layer.name);
            repeated.kernels = repeated.kernels.saturating_add(layer.kernels);
            repeated.time_ms += layer.time_ms;
            if has_winnable[index] {
                *repeated.winnable_ms.get_or_insert(0.0) += layer.winnable_ms;
            }
        }
        folded
    }
}

/// A layer's name with `*` for each index, as in `layer.3` or `block_3`. But `fc1` and `fc2` are different layers.
fn without_indices(name: &str) -> String {
    let parts = name.split(['.', '_']).map(|part| {
        let is_index = part.parse::<usize>().is_ok();
        if is_index { "*" } else { part }
    });
    parts.collect::<Vec<_>>().join(".")
}

/// The layers that hold one, outermost first, and then itself.
fn path_to(layers: &[RepeatedLayer<'_>], index: usize) -> Vec<usize> {
    let mut path: Vec<_> = std::iter::successors(Some(index), |&at| layers[at].parent).collect();
    path.reverse();
    path
}

/// A name such as `layer.* ×12`, where that counts the different names.
fn label(layer: &RepeatedLayer<'_>) -> String {
    let mut names = layer.names.clone();
    names.sort_unstable();
    names.dedup();
    let pattern = common_pattern(names.iter().copied());
    match names.len() {
        1 => pattern,
        count => format!("{pattern} ×{count}"),
    }
}
