//! A diff as tables of text.

use std::collections::HashMap;
use std::fmt;

use super::{Change, Diff, Verdict, percent};
use crate::repeats::{common_pattern, without_numbers};
use crate::table::{TableColumn, TableWriter, TextTable};
use crate::text::{TextStyle, counted, ms};

/// Prints the kernels that changed, with their repeats folded, and then the totals. The warnings are left to the caller.
impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut writer = TableWriter::new(f);
        writer.write(table("kernel", self.repeated_changes()))?;
        let totals = self.kernels.iter().chain(&self.run);
        writer.write(table("total", totals.map(|total| vec![total]).collect()))?;

        let count = |verdict| {
            self.changes
                .iter()
                .filter(|change| change.verdict == verdict)
                .count()
        };
        let removed = match count(Verdict::Removed) {
            0 => String::new(),
            removed => format!("{removed} removed, "),
        };
        let mut summary = TextTable::new([TableColumn::text("")]);
        summary.add([format!(
            "{}, {}, {removed}{} unchanged",
            counted(count(Verdict::Slower), "regression"),
            counted(count(Verdict::Faster), "improvement"),
            count(Verdict::Same),
        )]);
        writer.write(summary)
    }
}

impl Diff {
    /// What is more than noise, in groups that changed alike in repeats of a layer. The largest loss comes first.
    fn repeated_changes(&self) -> Vec<Vec<&Change>> {
        let mut groups: Vec<Vec<&Change>> = Vec::new();
        let mut positions = HashMap::new();
        for change in self
            .changes
            .iter()
            .filter(|change| change.verdict != Verdict::Same)
        {
            let key = (
                &change.name,
                change.verdict,
                without_numbers(&change.source),
            );
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Vec::new());
            }
            groups[position].push(change);
        }
        let loss_ms = |group: &[&Change]| {
            group
                .iter()
                .map(|change| change.difference_ms())
                .sum::<f64>()
        };
        groups.sort_by(|a, b| loss_ms(b).total_cmp(&loss_ms(a)));
        groups
    }
}

/// A row for each group of changes, which has their sum.
fn table(heading: &'static str, groups: Vec<Vec<&Change>>) -> TextTable<7> {
    let mut table = TextTable::new([
        TableColumn::text(heading),
        TableColumn::number("count").shown_from(50),
        TableColumn::number("before").shown_from(70),
        TableColumn::number("after").shown_from(70),
        TableColumn::number("change"),
        TableColumn::label("verdict"),
        TableColumn::text("source"),
    ]);
    for group in groups {
        let first = group[0];
        let (verdict, style) = match first.verdict {
            Verdict::Slower => ("slower", Some(TextStyle::Red)),
            Verdict::Same => ("noise", None),
            Verdict::Faster => ("faster", Some(TextStyle::Green)),
            Verdict::Removed => ("removed", None),
        };
        let before_ms: f64 = group.iter().map(|change| change.before_ms).sum();
        let after_ms: f64 = group.iter().map(|change| change.after_ms).sum();
        let change = if first.verdict == Verdict::Removed {
            String::new()
        } else if before_ms > 0.0 {
            format!("{:+.1}%", percent(after_ms - before_ms, before_ms))
        } else {
            // New work is a share of all the earlier kernels' time, so its shares add up.
            format!(
                "{:+.1}%",
                group.iter().map(|change| change.percent).sum::<f64>()
            )
        };
        let count = match group.len() {
            1 => String::new(),
            count => format!("×{count}"),
        };
        let cells = [
            first.name.clone(),
            count,
            ms(before_ms),
            ms(after_ms),
            change,
            verdict.to_owned(),
            common_pattern(group.iter().map(|change| change.source.as_str())),
        ];
        table.add_styled(cells, style);
    }
    table
}
