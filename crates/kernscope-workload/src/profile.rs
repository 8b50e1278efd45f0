//! Where the time of a warm run goes.

use std::time::Duration;

use anyhow::Result;
use kernscope::{Benchmark, Report, Warning};

use crate::device;
use crate::loading::LoadedModel;
use crate::workload::Workload;

/// Warms up for `length`, and then profiles runs for as long again.
pub fn profile(workload: Workload, length: Duration) -> Result<Report> {
    workload.prepare_for_timing();
    let mut report = workload
        .loaded
        .device
        .report(Benchmark::new(length, length), || workload.run())?;
    report.title.clone_from(&workload.loaded.source.name);
    report.inputs = workload.describe_inputs();
    let outputs = workload.loaded.model.outputs();
    report.outputs = outputs.iter().map(|port| port.name.clone()).collect();
    report.load_ms = Some(workload.loaded.load_time.as_secs_f64() * 1e3);
    report.source_nodes = workload.source_nodes()?;

    // The probes get the device to themselves, and the memory that the model had.
    let LoadedModel { device, model, .. } = workload.loaded;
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
