//! Tables of text, for a terminal or a pipe.
//!
//! A cell can be as long as the model is large, such as the shapes of a `Concat` of thousands of tensors. No
//! other row is padded to such a cell, so a table's size and cost are in proportion to its contents.

use std::fmt;

use comfy_table::{Cell, CellAlignment, ColumnConstraint, ContentArrangement, Row, Table, presets};
use unicode_width::UnicodeWidthStr;

use crate::text::{TextStyle, paint, printable};

const COLUMN_GAP: u16 = 2;
/// Where lines have no limit, a longer cell does not widen its column. It pushes the rest of its row aside.
const WIDEST_COLUMN: usize = 120;
/// Tables are fitted to at most this width, since every row may be padded to it.
const WIDEST_LINE: u16 = 1000;

#[derive(Clone, Copy)]
pub(crate) struct TableColumn {
    heading: &'static str,
    wraps: bool,
    is_right_aligned: bool,
    /// Whether a cell that is too long loses its start, and not its end.
    keeps_end: bool,
    /// The column is left out where lines are shorter than this.
    min_line_width: u16,
}

impl TableColumn {
    /// A column whose cells wrap to fit the line.
    pub(crate) fn text(heading: &'static str) -> Self {
        Self {
            heading,
            wraps: true,
            is_right_aligned: false,
            keeps_end: false,
            min_line_width: 0,
        }
    }

    /// A last column of paths, whose ends say most. One that is too long for the line loses its start.
    pub(crate) fn path(heading: &'static str) -> Self {
        Self {
            keeps_end: true,
            ..Self::text(heading)
        }
    }

    /// A column of short words, which never wrap.
    pub(crate) fn label(heading: &'static str) -> Self {
        Self {
            wraps: false,
            ..Self::text(heading)
        }
    }

    /// A column that is aligned to the right, and never wraps.
    pub(crate) fn number(heading: &'static str) -> Self {
        Self {
            is_right_aligned: true,
            ..Self::label(heading)
        }
    }

    /// Leaves the column out where lines are shorter than this.
    pub(crate) fn shown_from(self, min_line_width: u16) -> Self {
        Self {
            min_line_width,
            ..self
        }
    }
}

/// A table that is being filled.
#[derive(Clone)]
pub(crate) struct TextTable<const COLUMNS: usize> {
    columns: [TableColumn; COLUMNS],
    rows: Vec<TableRow>,
    /// The most lines that a row may wrap to.
    max_row_height: Option<usize>,
}

#[derive(Clone)]
struct TableRow {
    cells: Vec<String>,
    style: Option<TextStyle>,
}

impl<const COLUMNS: usize> TextTable<COLUMNS> {
    pub(crate) fn new(columns: [TableColumn; COLUMNS]) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            max_row_height: None,
        }
    }

    /// Cuts long cells short, where they would otherwise wrap to more lines than this.
    pub(crate) fn max_row_height(self, lines: usize) -> Self {
        Self {
            max_row_height: Some(lines),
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

    pub(crate) fn add_styled(&mut self, cells: [String; COLUMNS], style: Option<TextStyle>) {
        let cells = cells.iter().map(|cell| printable(cell)).collect();
        self.rows.push(TableRow { cells, style });
    }
}

/// Writes tables with a blank line between them, as wide and as coloured as a formatter asks.
pub(crate) struct TableWriter<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    /// `None` where there is no limit, as in a pipe.
    line_width: Option<u16>,
    has_written: bool,
}

impl<'a, 'f> TableWriter<'a, 'f> {
    pub(crate) fn new(out: &'a mut fmt::Formatter<'f>) -> Self {
        let line_width = match out.width() {
            Some(asked) => Some(u16::try_from(asked).unwrap_or(u16::MAX)),
            None => Table::new().width(),
        };
        Self {
            out,
            line_width: line_width.filter(|&width| width > 0),
            has_written: false,
        }
    }

    /// How many lines a table would take, with the blank line that parts it from another.
    pub(crate) fn height<const COLUMNS: usize>(&self, table: &TextTable<COLUMNS>) -> usize {
        let width = usize::from(self.line_width.unwrap_or(0));
        let alone = fmt::from_fn(|f| TableWriter::new(f).write(table.clone()));
        match format!("{alone:width$}").lines().count() {
            0 => 0,
            lines => lines + 1,
        }
    }

    /// Columns that are empty, or for which the line is too short, are left out.
    pub(crate) fn write<const COLUMNS: usize>(&mut self, table: TextTable<COLUMNS>) -> fmt::Result {
        let line_width = self.line_width.unwrap_or(u16::MAX);
        let is_shown = |&index: &usize| {
            line_width >= table.columns[index].min_line_width
                && table.rows.iter().any(|row| !row.cells[index].is_empty())
        };
        let shown: Vec<usize> = (0..COLUMNS).filter(is_shown).collect();
        if shown.is_empty() {
            return Ok(());
        }

        let mut rows = table.rows;
        let headings = table.columns.map(|column| column.heading.to_owned());
        if headings.iter().any(|heading| !heading.is_empty()) {
            let header = TableRow {
                cells: headings.into(),
                style: Some(TextStyle::Bold),
            };
            rows.insert(0, header);
        }
        for row in &mut rows {
            let cells = shown.iter().map(|&at| std::mem::take(&mut row.cells[at]));
            row.cells = cells.collect();
        }
        let columns: Vec<_> = shown.iter().map(|&at| table.columns[at]).collect();

        if self.has_written {
            self.out.write_str("\n\n")?;
        }
        self.has_written = true;
        match self.line_width {
            Some(width) => self.write_fitted(&columns, rows, width, table.max_row_height),
            None => self.write_unwrapped(&columns, &rows),
        }
    }

    /// Writes each row as one line, however long.
    fn write_unwrapped(&mut self, columns: &[TableColumn], rows: &[TableRow]) -> fmt::Result {
        let column_width = |index: usize| {
            let widths = rows.iter().map(|row| row.cells[index].width());
            widths.filter(|&width| width <= WIDEST_COLUMN).max()
        };
        let widths: Vec<_> = (0..columns.len())
            .map(|index| column_width(index).unwrap_or(0))
            .collect();
        let gap = " ".repeat(COLUMN_GAP.into());

        for (number, row) in rows.iter().enumerate() {
            let mut line = String::new();
            for (index, cell) in row.cells.iter().enumerate() {
                let padding = " ".repeat(widths[index].saturating_sub(cell.width()));
                let painted = match row.style {
                    Some(style) if !cell.is_empty() => &paint(self.out.alternate(), style, cell),
                    _ => cell,
                };
                if columns[index].is_right_aligned {
                    line += &format!("{padding}{painted}{gap}");
                } else {
                    line += &format!("{painted}{padding}{gap}");
                }
            }
            if number > 0 {
                self.out.write_str("\n")?;
            }
            self.out.write_str(line.trim_end())?;
        }
        Ok(())
    }

    /// Wraps or cuts the cells so that no line is longer than `line_width`.
    fn write_fitted(
        &mut self,
        columns: &[TableColumn],
        mut rows: Vec<TableRow>,
        line_width: u16,
        max_row_height: Option<usize>,
    ) -> fmt::Result {
        if columns.last().is_some_and(|column| column.keeps_end) {
            cut_paths(&mut rows, columns.len() - 1, line_width.into());
        }
        let mut table = Table::new();
        table
            .load_style(presets::NOTHING)
            .set_truncation_indicator("…")
            .set_width(line_width.min(WIDEST_LINE))
            .set_content_arrangement(ContentArrangement::Dynamic);
        #[cfg(not(target_family = "wasm"))]
        table.force_no_tty();
        #[cfg(not(target_family = "wasm"))]
        if self.out.alternate() {
            table.enforce_styling().style_text_only();
        }
        for TableRow { cells, style } in rows {
            let mut row = Row::from(cells.iter().map(|text| styled_cell(text, style)));
            if let Some(lines) = max_row_height {
                row.max_height(lines);
            }
            table.add_row(row);
        }
        for (index, layout) in table.column_iter_mut().enumerate() {
            let is_last = index + 1 == columns.len();
            layout.set_padding((0, if is_last { 0 } else { COLUMN_GAP }));
            if !columns[index].wraps {
                layout.set_constraint(ColumnConstraint::ContentWidth);
            }
            if columns[index].is_right_aligned {
                layout.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.out.write_str(&table.trim_fmt())
    }
}

/// Cuts the start of each cell in the last column to what the other columns leave, or to a third of the line.
fn cut_paths(rows: &mut [TableRow], last_column: usize, line_width: usize) {
    let mut taken = 0;
    for column in 0..last_column {
        let widths = rows.iter().map(|row| row.cells[column].width());
        taken += widths.max().unwrap_or(0) + usize::from(COLUMN_GAP);
    }
    let room = line_width.saturating_sub(taken).max(line_width / 3);
    for row in rows {
        let path = &mut row.cells[last_column];
        let length = path.chars().count();
        if length > room {
            let end: String = path.chars().skip(length - room + 1).collect();
            *path = format!("…{end}");
        }
    }
}

/// A browser has no terminal, and so no styles.
#[cfg(target_family = "wasm")]
fn styled_cell(text: &str, _: Option<TextStyle>) -> Cell {
    Cell::new_owned(break_long_words(text))
}

#[cfg(not(target_family = "wasm"))]
fn styled_cell(text: &str, style: Option<TextStyle>) -> Cell {
    use comfy_table::{Attribute, Color};

    let cell = Cell::new_owned(break_long_words(text));
    match style {
        None => cell,
        Some(TextStyle::Bold) => cell.add_attribute(Attribute::Bold),
        Some(TextStyle::Red) => cell.fg(Color::DarkRed),
        Some(TextStyle::Green) => cell.fg(Color::DarkGreen),
        Some(TextStyle::Yellow) => cell.fg(Color::DarkYellow),
        Some(TextStyle::Blue) => cell.fg(Color::DarkBlue),
        Some(TextStyle::Cyan) => cell.fg(Color::DarkCyan),
    }
}

/// Breaks each word that no line can hold. `comfy-table` would measure the rest of it for every line that it fills.
fn break_long_words(text: &str) -> String {
    let mut broken = String::with_capacity(text.len());
    let mut word_length = 0;
    for character in text.chars() {
        if character == ' ' {
            word_length = 0;
        } else if word_length == WIDEST_LINE {
            broken.push('\n');
            word_length = 1;
        } else {
            word_length += 1;
        }
        broken.push(character);
    }
    broken
}
