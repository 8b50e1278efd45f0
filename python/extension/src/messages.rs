//! Passes the notices, warnings and progress of a task to `kernscope._messages`.

use kernscope::Spelling;
use kernscope_workload::{Listener, Message, ProgressUnit};
use pyo3::prelude::*;

use crate::call::call_back;

pub(crate) fn listener() -> Listener {
    // A message that cannot be shown is no reason to end the work.
    Listener::new(|message| drop(call_back("showing a message", |py| show(py, message))))
        .spelling(Spelling::Keywords)
}

fn show(py: Python<'_>, message: Message) -> PyResult<()> {
    let messages = py.import("kernscope._messages")?;
    match message {
        Message::Notice(text) => messages.call_method1("notice", (text,)),
        Message::Warning(text) => messages.call_method1("warning", (text,)),
        Message::Progress {
            label,
            done,
            total,
            unit,
        } => {
            let counts_bytes = unit == ProgressUnit::Bytes;
            messages.call_method1("show_progress", (label, done, total, counts_bytes))
        }
        Message::ProgressEnded => messages.call_method0("end_progress"),
    }?;
    Ok(())
}
