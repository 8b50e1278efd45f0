//! Numbers, names and tables as a terminal shows them.

use std::fmt;

use comfy_table::{
    Attribute, Cell, CellAlignment, Color, ColumnConstraint, ContentArrangement, Row, Table,
    presets,
};

pub(crate) const BOLD: u8 = 1;
pub(crate) const RED: u8 = 31;
pub(crate) const GREEN: u8 = 32;
pub(crate) const YELLOW: u8 = 33;
pub(crate) const BLUE: u8 = 34;
pub(crate) const CYAN: u8 = 36;

pub(crate) fn paint(coloured: bool, style: u8, text: &str) -> String {
    if coloured {
        format!("\x1b[{style}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

/// Escapes what a terminal would obey or hide. Quotes and backslashes stay as they are.
fn printable(text: &str) -> String {
    const KEPT: [char; 3] = ['\'', '"', '\\'];
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(KEPT);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(KEPT).map(escape).collect()
}

pub(crate) fn ms(time: f64) -> String {
    // A sum of nothing is minus zero.
    format!("{:.3} ms", time + 0.0)
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..0x400 => format!("{bytes} B"),
        0x400..0x10_0000 => format!("{:.1} KiB", bytes as f64 / f64::from(1 << 10)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

/// A rate to three digits, such as `41.2 TFLOP/s`.
pub(crate) fn rate(per_second: f64, unit: &str) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G")];
    let (scale, prefix) = prefixes
        .into_iter()
        .find(|(scale, _)| per_second >= *scale)
        .unwrap_or((1e6, "M"));
    let value = per_second / scale;
    format!(
        "{value:.*} {prefix}{unit}",
        usize::from(value < 100.0) + usize::from(value < 10.0)
    )
}

/// A heading, and the least width of a line at which its column is shown. A heading that starts with `>` is that
/// of a column of numbers, and one that starts with `<` of labels. Neither ever wraps.
pub(crate) type Column = (&'static str, u16);

/// Writes tables with a blank line between them, as wide and as coloured as a formatter asks.
pub(crate) struct Sheet<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    /// `None` where there is no limit, as in a pipe.
    width: Option<u16>,
    is_empty: bool,
}

/// A table that is being filled.
pub(crate) struct Rows<const COLUMNS: usize> {
    columns: [Column; COLUMNS],
    rows: Vec<([String; COLUMNS], Option<u8>)>,
    one_line_each: bool,
}

impl<const COLUMNS: usize> Rows<COLUMNS> {
    pub(crate) fn new(columns: [Column; COLUMNS]) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            one_line_each: false,
        }
    }

    /// Cuts long cells short, where they would otherwise wrap.
    pub(crate) fn one_line_each(self, one_line_each: bool) -> Self {
        Self {
            one_line_each,
            ..self
        }
    }

    pub(crate) fn add(&mut self, cells: [String; COLUMNS]) {
        self.add_styled(cells, None);
    }

    /// Adds a row that has only its last cell.
    pub(crate) fn add_below(&mut self, cell: String) {
        let mut cells = [const { String::new() }; COLUMNS];
        cells[COLUMNS - 1] = cell;
        self.add(cells);
    }

    pub(crate) fn add_styled(&mut self, cells: [String; COLUMNS], colour: Option<u8>) {
        self.rows.push((cells, colour));
    }
}

impl<'a, 'f> Sheet<'a, 'f> {
    pub(crate) fn new(out: &'a mut fmt::Formatter<'f>) -> Self {
        let asked = out
            .width()
            .map(|width| u16::try_from(width).unwrap_or(u16::MAX));
        Self {
            width: asked
                .or_else(|| Table::new().width())
                .filter(|&width| width > 0),
            out,
            is_empty: true,
        }
    }

    /// Columns that are empty, or for which the line is too short, are left out.
    pub(crate) fn write<const COLUMNS: usize>(&mut self, rows: &Rows<COLUMNS>) -> fmt::Result {
        let is_shown = |&at: &usize| {
            self.width.is_none_or(|width| width >= rows.columns[at].1)
                && rows.rows.iter().any(|(cells, _)| !cells[at].is_empty())
        };
        let shown: Vec<_> = (0..COLUMNS).filter(is_shown).collect();
        if shown.is_empty() {
            return Ok(());
        }
        let mut table = Table::new();
        table
            .force_no_tty()
            .load_style(presets::NOTHING)
            .set_truncation_indicator("…");
        if let Some(width) = self.width {
            table
                .set_width(width)
                .set_content_arrangement(ContentArrangement::Dynamic);
        }
        let headings = rows
            .columns
            .map(|(heading, _)| heading.trim_start_matches(['<', '>']).to_owned());
        let header = headings
            .iter()
            .any(|heading| !heading.is_empty())
            .then_some((headings, Some(BOLD)));
        for (cells, colour) in header.iter().chain(&rows.rows) {
            let mut row = Row::from(shown.iter().map(|&at| {
                let cell = Cell::new_owned(printable(&cells[at]));
                match *colour {
                    Some(BOLD) => cell.add_attribute(Attribute::Bold),
                    Some(RED) => cell.fg(Color::DarkRed),
                    Some(_) => cell.fg(Color::DarkGreen),
                    None => cell,
                }
            }));
            if rows.one_line_each {
                row.max_height(1);
            }
            table.add_row(row);
        }
        for (column, &at) in table.column_iter_mut().zip(&shown) {
            let heading = rows.columns[at].0;
            column.set_padding((0, if Some(&at) == shown.last() { 0 } else { 2 }));
            if heading.starts_with(['<', '>']) {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        if self.out.alternate() {
            table.enforce_styling().style_text_only();
        }
        let gap = if std::mem::take(&mut self.is_empty) {
            ""
        } else {
            "\n\n"
        };
        write!(self.out, "{gap}{}", table.trim_fmt())
    }
}
