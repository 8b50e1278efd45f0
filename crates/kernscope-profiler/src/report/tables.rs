//! A profile as tables of text.

use std::{collections::BTreeMap, fmt, path::Path};

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};

use crate::time::milliseconds;
use crate::{Profile, Record, TensorInfo, Time, TreeNode};

impl fmt::Display for Profile {
    /// Prints the kernels, their totals by operator, and the tree if anything is nested. On a terminal
    /// the text wraps to its width.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.kernel_time();
        writeln!(f, "{}\n", kernels(self, total).trim_fmt())?;
        writeln!(f, "{}\n", operators(self, total).trim_fmt())?;
        if self.tree.iter().any(|node| !node.children.is_empty()) {
            let mut tree = table(&["scope", ">total", ">self"]);
            add_branches(&mut tree, &self.tree, 0);
            writeln!(f, "{}\n", tree.trim_fmt())?;
        }
        let time = match total {
            Time::Gpu(_) => format!("GPU time {total}"),
            Time::Host(_) => format!("time {total}"),
            Time::Unavailable(reason) => format!("no time ({reason})"),
        };
        write!(
            f,
            "{} {} on {}: {time}, in a profiled run of {:.3} ms; peak memory {}",
            self.kernels.len(),
            if self.kernels.len() == 1 { "kernel" } else { "kernels" },
            self.device.escape_debug(),
            milliseconds(self.wall),
            size(self.peak_bytes),
        )?;
        let on_host =
            self.kernels.iter().map(|record| record.self_time).filter(|time| matches!(time, Time::Host(_)));
        match on_host.clone().count() {
            count @ 1.. if total.gpu().is_some() => {
                write!(
                    f,
                    "\nnot in the GPU time: {} in waits and host steps ({count})",
                    on_host.sum::<Time>()
                )
            }
            _ => Ok(()),
        }
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..0x400 => format!("{bytes} B"),
        0x400..0x10_0000 => format!("{:.1} KiB", bytes as f64 / f64::from(1 << 10)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

/// A heading that starts with `>` is that of a column of numbers, which never wraps.
fn table(headings: &[&str]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_constraint(ColumnConstraint::ContentWidth).set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

fn kernels(profile: &Profile, total: Time) -> Table {
    let mut table = table(&[">#", "kernel", ">time", ">share", "shapes", "source"]);
    for (index, record) in profile.kernels.iter().enumerate() {
        table.add_row([
            index.to_string(),
            record.kernel.name.escape_debug().to_string(),
            record.self_time.to_string(),
            share(record.self_time, total),
            format!("{} → {}", shapes(&record.kernel.inputs, false), shapes(&record.kernel.outputs, true)),
            source(record),
        ]);
    }
    table
}

fn operators(profile: &Profile, total: Time) -> Table {
    let mut groups: BTreeMap<&str, Vec<Time>> = BTreeMap::new();
    for record in &profile.kernels {
        groups.entry(&record.kernel.op).or_default().push(record.self_time);
    }
    let mut rows: Vec<_> =
        groups.into_iter().map(|(op, times)| (op, times.len(), times.into_iter().sum::<Time>())).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.2.duration()));

    let mut table = table(&["operator", ">kernels", ">time", ">share"]);
    for (op, count, time) in rows {
        table.add_row([
            op.escape_debug().to_string(),
            count.to_string(),
            time.to_string(),
            share(time, total),
        ]);
    }
    table
}

fn add_branches(table: &mut Table, nodes: &[TreeNode], depth: usize) {
    for node in nodes {
        let name = format!("{}{}", "· ".repeat(depth), node.name.escape_debug());
        table.add_row([name, node.total.to_string(), node.self_time.to_string()]);
        add_branches(table, &node.children, depth + 1);
    }
}

/// A share is only given of a total by the same clock.
fn share(part: Time, total: Time) -> String {
    match (part, total) {
        (Time::Gpu(part), Time::Gpu(total)) | (Time::Host(part), Time::Host(total)) if !total.is_zero() => {
            format!("{:.1}%", 100.0 * part.div_duration_f64(total))
        }
        _ => String::new(),
    }
}

/// Shapes as `2×3`, with no spaces inside, so that lines wrap between them.
fn shapes(tensors: &[TensorInfo], typed: bool) -> String {
    let shape = |tensor: &TensorInfo| {
        let sizes = tensor.shape.iter().map(usize::to_string).collect::<Vec<_>>().join("×");
        format!("{}[{sizes}]", if typed { tensor.dtype.as_str() } else { "" }.escape_debug())
    };
    tensors.iter().map(shape).collect::<Vec<_>>().join(" ")
}

/// The source nodes with their common folder given once, or the caller if there are none.
fn source(record: &Record) -> String {
    let text = match &record.kernel.nodes[..] {
        [] => {
            let file = Path::new(record.caller.file());
            format!("{}:{}", file.file_name().unwrap_or_default().display(), record.caller.line())
        }
        [only] => only.clone(),
        nodes @ [first, ..] => {
            let mut folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
            let folder =
                folders.find(|folder| nodes.iter().all(|node| node.starts_with(folder))).unwrap_or("");
            let rest = nodes.iter().map(|node| &node[folder.len()..]).collect::<Vec<_>>().join(", ");
            if folder.is_empty() { rest } else { format!("{folder}{{{rest}}}") }
        }
    };
    text.escape_debug().to_string()
}
