//! Results go to stdout, and all else to stderr. Unlike `println!`, nothing here panics on a closed stream.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::{env, fmt::Display};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernscope_workload::{Listener, Message, ProgressUnit};

/// Prints a result. A reader that has seen enough and closed the pipe, as `head` does, is no failure.
pub(crate) fn print(result: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Prints a report or a diff, as wide as `COLUMNS` or else the terminal, and in colour unless `NO_COLOR` is set.
pub(crate) fn print_tables(tables: impl Display) -> Result<()> {
    let coloured =
        io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    // A format's width must fit 16 bits, and its alternate form, `#`, asks for colour.
    let columns = env::var("COLUMNS").unwrap_or_default().parse::<u16>().ok();
    match (columns.map(usize::from), coloured) {
        (Some(width), true) => print(format_args!("{tables:#width$}")),
        (Some(width), false) => print(format_args!("{tables:width$}")),
        (None, true) => print(format_args!("{tables:#}")),
        (None, false) => print(tables),
    }
}

/// Tells the user why a result may mislead.
pub(crate) fn warning(message: impl Display) {
    report("warning", message);
}

/// Tells the user of something that was decided for them.
pub(crate) fn notice(message: impl Display) {
    report("note", message);
}

/// Prints a line on stderr, such as the speed of a text that has stdout to itself.
pub(crate) fn print_aside(line: impl Display) {
    // If stderr is closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr().lock(), "{line}");
}

/// Prints an error and its causes on one line.
pub(crate) fn error(error: &anyhow::Error) {
    report("error", format_args!("{error:#}"));
}

/// Shows the messages of a task on stderr. Progress shows only if that is a terminal.
pub(crate) fn listener() -> Listener {
    let current_bar = Mutex::new(None::<ProgressBar>);
    Listener::new(move |message| {
        let mut bar = current_bar.lock().unwrap_or_else(PoisonError::into_inner);
        let report_above_bar = |label, text: String| match &*bar {
            Some(bar) => bar.suspend(|| report(label, text)),
            None => report(label, text),
        };
        match message {
            Message::Notice(text) => report_above_bar("note", text),
            Message::Warning(text) => report_above_bar("warning", text),
            Message::Progress {
                label,
                done,
                total,
                unit,
            } => {
                let bar = bar.get_or_insert_with(|| progress_bar(unit, total));
                bar.set_length(total);
                bar.set_message(label);
                bar.set_position(done);
            }
            Message::ProgressEnded => *bar = None,
        }
    })
}

fn progress_bar(unit: ProgressUnit, total: u64) -> ProgressBar {
    let template = match unit {
        ProgressUnit::Bytes => "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        ProgressUnit::Steps => "{msg} {wide_bar} {pos} of {len}",
    };
    let style = ProgressStyle::with_template(template);
    ProgressBar::new(total)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

fn report(label: &str, message: impl Display) {
    print_aside(format_args!("{label}: {message}"));
}
