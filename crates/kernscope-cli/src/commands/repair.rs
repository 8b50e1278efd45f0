//! `kernscope repair`: writes a model in mixed precision, and prints its error, size and time.

use std::path::Path;

use anyhow::Result;
use kernscope_workload::temporary_file;

use crate::arguments::WorkloadArguments;
use crate::console;

pub(crate) fn repair(
    arguments: &WorkloadArguments,
    path: &Path,
    tolerance: Option<f64>,
) -> Result<()> {
    let repair = kernscope_workload::repair(&arguments.open()?, tolerance)?;
    let written = temporary_file::with_signals_deferred(|| repair.save(path))??;
    let mut report = format!("{repair}\n\nSaved as {}", path.display());
    if let [_, data] = &written[..] {
        report += &format!(", with its weights in {}", data.display());
    }
    console::print(report)
}
