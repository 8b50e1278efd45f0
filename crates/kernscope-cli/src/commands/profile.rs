//! `kernscope profile`: where the time of a warm run goes.

use std::{io, time::Duration};

use anyhow::Result;
use kernscope::{Grouping, Report};
use kernscope_workload::output_file::OutputFile;

use crate::arguments::{By, ProfileFiles, PromptArguments, WorkloadArguments};
use crate::console;

pub(crate) fn profile(
    arguments: &WorkloadArguments,
    prompt: &PromptArguments,
    by: Option<By>,
    what_if: bool,
    length: Duration,
    files: &ProfileFiles,
) -> Result<()> {
    let files = check_files(files)?;
    let report = if let Some(task) = prompt.open(arguments)? {
        task.profile(length)?
    } else if what_if {
        kernscope_workload::profile_what_if(arguments.open()?, length)?
    } else {
        kernscope_workload::profile(arguments.open()?, length)?
    };
    for (file, format) in files {
        file.write(format(&report)?.as_bytes())?;
    }
    let grouping = match by {
        None => return console::print_tables(report),
        Some(By::Kernel) => Grouping::Kernel,
        Some(By::Operator) => Grouping::Operator,
        Some(By::Layer) => Grouping::Layer,
        Some(By::Node) => Grouping::Node,
    };
    console::print_tables(report.by(grouping))
}

type ReportFormat = fn(&Report) -> io::Result<String>;

/// The files that were asked for, each with what to write to it.
fn check_files(files: &ProfileFiles) -> Result<Vec<(OutputFile, ReportFormat)>> {
    let formats: [(_, ReportFormat); 3] = [
        (&files.json, Report::to_json),
        (&files.trace, Report::to_trace),
        (&files.html, Report::to_html),
    ];
    let mut checked = Vec::new();
    for (path, format) in formats {
        if let Some(path) = path {
            checked.push((OutputFile::check(path)?, format));
        }
    }
    Ok(checked)
}
