//! A line for each kernel output, for debug mode.

use std::io::{IsTerminal, Write};
use std::{fmt, panic::Location, time::Duration};

use crate::text::{TextStyle, paint, plus_or_minus};
use crate::time::milliseconds;
use crate::{Kernel, ProgramTime, TensorInfo, Time};

/// Receives debug mode's output, in the order in which kernels ended, once their times are known.
pub trait Logger: Send + Sync {
    /// Reports one output of one kernel.
    fn kernel(&self, entry: &LogEntry<'_>);

    /// Reports a finding, such as a NaN.
    fn warning(&self, message: &str);
}

/// One output of one run of a kernel. It prints as one line, which `{:#}` colours.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LogEntry<'a> {
    /// The kernel, with its inputs.
    pub kernel: &'a Kernel,
    /// The output.
    pub output: &'a TensorInfo,
    /// The kernel's time, or why there is none.
    pub time: Time,
    /// How far the time may be off, if the GPU's timestamps are coarse.
    pub doubt: Option<Duration>,
    /// Each program that the kernel launched.
    pub programs: &'a [ProgramTime],
    /// The code that asked for the kernel.
    pub caller: &'static Location<'static>,
}

impl fmt::Display for LogEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TensorInfo { dtype, shape, .. } = self.output;
        let size: usize = shape.iter().product();
        let name = self.kernel.name.escape_debug().to_string();
        let rank = shape.len();
        let tensor_type = format!("{}{shape:?}", dtype.escape_debug());
        let programs: Vec<_> = self
            .programs
            .iter()
            .map(|program| format!("{}: {}", program.name.escape_debug(), program.time))
            .collect();
        let mut time = self.time.to_string();
        if let Some(doubt) = self.doubt {
            time += &format!(" {}", plus_or_minus(milliseconds(doubt)));
        }
        let columns = [
            (TextStyle::Bold, format!("{name:<16}")),
            (TextStyle::Red, format!("{time:>16}")),
            (TextStyle::Blue, format!("{rank}D {tensor_type:<20}")),
            (TextStyle::Yellow, format!("{size:>8}")),
            (TextStyle::Green, TensorInfo::list(&self.kernel.inputs)),
            (TextStyle::Cyan, programs.join(", ")),
        ];
        let painted = columns.map(|(style, text)| paint(f.alternate(), style, &text));
        f.write_str(&painted.join("  "))
    }
}

/// The default [`Logger`]. It writes to standard error, in colour on a terminal unless `NO_COLOR` is set.
#[derive(Clone, Copy, Debug)]
pub struct TerminalLogger {
    coloured: bool,
}

impl Default for TerminalLogger {
    fn default() -> Self {
        let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            coloured: std::io::stderr().is_terminal() && !plain,
        }
    }
}

// A log that cannot be written must not fail the program that is being logged.
impl Logger for TerminalLogger {
    fn kernel(&self, entry: &LogEntry<'_>) {
        let line = if self.coloured {
            format!("{entry:#}")
        } else {
            entry.to_string()
        };
        let _ = writeln!(std::io::stderr(), "{line}");
    }

    fn warning(&self, message: &str) {
        let _ = writeln!(
            std::io::stderr(),
            "{} {message}",
            paint(self.coloured, TextStyle::Yellow, "warning:")
        );
    }
}
