//! Where the time of a warm run goes.

use std::time::Duration;

use anyhow::Result;
use kernscope::{Benchmark, Device, Report, Warning, WhatIfTrial};

use crate::device;
use crate::listener::ProgressUnit;
use crate::loading::LoadedModel;
use crate::workload::Workload;

/// Warms up for `length`, and then profiles runs for as long again.
pub fn profile(workload: Workload, length: Duration) -> Result<Report> {
    let report = measure(&workload, Benchmark::new(length, length))?;
    Ok(with_roofline(report, workload))
}

/// Like [`profile`], and also tries the changes that can be made in memory. Each takes as long as the profile.
pub fn profile_what_if(workload: Workload, length: Duration) -> Result<Report> {
    let benchmark = Benchmark::new(length, length);
    let mut report = measure(&workload, benchmark)?;
    report.what_if = try_changes(&workload, &report, benchmark)?;
    Ok(with_roofline(report, workload))
}

fn measure(workload: &Workload, benchmark: Benchmark) -> Result<Report> {
    workload.listener.warn_of_debug_build();
    let loaded = &workload.loaded;
    let mut report = loaded.device.report(benchmark, || workload.run())?;
    report.title.clone_from(&loaded.source.name);
    report.load_ms = Some(loaded.load_time.as_secs_f64() * 1e3);
    Ok(loaded.model.annotate(report, &workload.upload_inputs()?)?)
}

fn try_changes(
    workload: &Workload,
    report: &Report,
    benchmark: Benchmark,
) -> Result<Vec<WhatIfTrial>> {
    let progress = workload.listener.progress(ProgressUnit::Steps);
    let on_trial = |option: &str, done: usize, total: usize| {
        let label = format!("trying {}", option.escape_debug());
        progress.set(&label, done as u64, total as u64);
    };
    let inputs = workload.upload_inputs()?;
    let model = &workload.loaded.model;
    Ok(model.what_if(report, &inputs, benchmark, on_trial)?)
}

fn with_roofline(report: Report, workload: Workload) -> Report {
    // The probes get the device to themselves, and the memory that the model had.
    let LoadedModel { device, model, .. } = workload.loaded;
    drop(model);
    with_peaks(report, &device)
}

/// Adds the roofline to a report of a device's kernels, or else a warning that says why there is none.
pub fn with_peaks(mut report: Report, device: &Device) -> Report {
    device.trim();
    match device::peaks_for(device, &report) {
        Ok(peaks) => report.with_peaks(peaks),
        Err(error) => {
            report
                .warnings
                .push(Warning::new("peaks unknown", error.to_string()));
            report
        }
    }
}
