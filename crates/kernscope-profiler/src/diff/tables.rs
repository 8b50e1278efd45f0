//! A diff as tables of text.

use std::fmt;

use super::{Change, Diff, Verdict};
use crate::text::{GREEN, RED, Rows, Sheet, counted, ms};

/// Prints the kernels that changed, and then the totals. The warnings are left to the caller.
impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sheet = Sheet::new(f);
        let changed = self
            .changes
            .iter()
            .filter(|change| change.verdict != Verdict::Same);
        sheet.write(&table("kernel", changed))?;
        sheet.write(&table("total", self.kernels.iter().chain(&self.run)))?;

        let count = |verdict| {
            self.changes
                .iter()
                .filter(|change| change.verdict == verdict)
                .count()
        };
        let mut summary = Rows::new([("", 0)]);
        summary.add([format!(
            "{}, {}, {} unchanged",
            counted(count(Verdict::Slower), "regression"),
            counted(count(Verdict::Faster), "improvement"),
            count(Verdict::Same),
        )]);
        sheet.write(&summary)
    }
}

fn table<'a>(heading: &'static str, changes: impl Iterator<Item = &'a Change>) -> Rows<6> {
    let columns = [
        (heading, 0),
        (">before", 70),
        (">after", 70),
        (">change", 0),
        ("<verdict", 0),
        ("source", 0),
    ];
    let mut rows = Rows::new(columns);
    for change in changes {
        let (verdict, colour) = match change.verdict {
            Verdict::Slower => ("slower", Some(RED)),
            Verdict::Same => ("noise", None),
            Verdict::Faster => ("faster", Some(GREEN)),
        };
        let Change {
            name,
            source,
            before_ms,
            after_ms,
            percent,
            ..
        } = change.clone();
        let cells = [
            name,
            ms(before_ms),
            ms(after_ms),
            format!("{percent:+.1}%"),
            verdict.to_owned(),
            source,
        ];
        rows.add_styled(cells, colour);
    }
    rows
}
