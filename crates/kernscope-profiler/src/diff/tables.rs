//! A diff as tables of text.

use std::fmt;

use super::{Change, Diff, Verdict};
use crate::table::{TableColumn, TableWriter, TextTable};
use crate::text::{TextStyle, counted, ms};

/// Prints the kernels that changed, and then the totals. The warnings are left to the caller.
impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut writer = TableWriter::new(f);
        let changed = self
            .changes
            .iter()
            .filter(|change| change.verdict != Verdict::Same);
        writer.write(table("kernel", changed))?;
        writer.write(table("total", self.kernels.iter().chain(&self.run)))?;

        let count = |verdict| {
            self.changes
                .iter()
                .filter(|change| change.verdict == verdict)
                .count()
        };
        let mut summary = TextTable::new([TableColumn::text("")]);
        summary.add([format!(
            "{}, {}, {} unchanged",
            counted(count(Verdict::Slower), "regression"),
            counted(count(Verdict::Faster), "improvement"),
            count(Verdict::Same),
        )]);
        writer.write(summary)
    }
}

fn table<'a>(heading: &'static str, changes: impl Iterator<Item = &'a Change>) -> TextTable<6> {
    let mut table = TextTable::new([
        TableColumn::text(heading),
        TableColumn::number("before").shown_from(70),
        TableColumn::number("after").shown_from(70),
        TableColumn::number("change"),
        TableColumn::label("verdict"),
        TableColumn::text("source"),
    ]);
    for change in changes {
        let (verdict, style) = match change.verdict {
            Verdict::Slower => ("slower", Some(TextStyle::Red)),
            Verdict::Same => ("noise", None),
            Verdict::Faster => ("faster", Some(TextStyle::Green)),
        };
        let cells = [
            change.name.clone(),
            ms(change.before_ms),
            ms(change.after_ms),
            format!("{:+.1}%", change.percent),
            verdict.to_owned(),
            change.source.clone(),
        ];
        table.add_styled(cells, style);
    }
    table
}
