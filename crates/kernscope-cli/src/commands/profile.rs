//! `kernscope profile`: where the time of a warm run goes.

use std::{io, time::Duration};

use anyhow::Result;
use kernscope::{Benchmark, Grouping, Report, Warning};

use crate::arguments::{By, ProfileFiles, WorkloadArguments};
use crate::output_file::OutputFile;
use crate::workload::Workload;
use crate::{console, device};

pub(crate) fn profile(
    arguments: &WorkloadArguments,
    by: Option<By>,
    length: Duration,
    files: &ProfileFiles,
) -> Result<()> {
    let files = check_files(files)?;
    let mut report = measure(Workload::open_for_timing(arguments)?, length)?;
    report.title = arguments.model.display().to_string();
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

fn measure(workload: Workload, length: Duration) -> Result<Report> {
    let mut report = workload
        .device
        .report(Benchmark::new(length, length), || workload.run())?;
    report.inputs = workload.describe_inputs();
    report.load_ms = Some(workload.load_time.as_secs_f64() * 1e3);
    report.source_nodes = workload.source_nodes()?;

    // The probes get the device to themselves, and the memory that the model had.
    let Workload { device, model, .. } = workload;
    drop(model);
    device.trim();
    match device.peaks_for(&report, device::cache_folder().as_deref()) {
        Ok(peaks) => Ok(report.with_peaks(peaks)),
        Err(error) => {
            report
                .warnings
                .push(Warning::new("peaks unknown", error.to_string()));
            Ok(report)
        }
    }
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
