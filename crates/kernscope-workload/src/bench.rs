//! The time of a whole run, from inputs on the host to outputs on the host.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use kernscope::{Benchmark, Statistics, TensorInfo};
use serde::Serialize;
use web_time::Instant;

use crate::loading::ComputeType;
use crate::workload::Workload;

/// What a benchmark found, in the form in which it is saved. `docs/command.md` describes the fields.
#[derive(Serialize)]
pub struct BenchFigures {
    version: u32,
    model: String,
    device: String,
    precision: &'static str,
    inputs: Vec<TensorInfo>,
    load_ms: f64,
    first_result_ms: f64,
    #[serde(flatten)]
    warm: Statistics,
    kernels: usize,
    resident_bytes: u64,
    peak_bytes: u64,
    reserved_bytes: u64,
}

impl BenchFigures {
    /// The figures as they are saved.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

/// Times a first run, warms up for `length`, and then measures for as long again.
pub fn bench(workload: &Workload, length: Duration) -> Result<BenchFigures> {
    workload.prepare_for_timing();
    let loaded = &workload.loaded;
    let start = Instant::now();
    workload.run()?;
    let first_result = loaded.load_time + start.elapsed();
    let warm = Benchmark::new(length, length).run(|| workload.run().map(drop))?;
    let memory = loaded.device.memory();
    let (_, profile) = loaded.device.profile(|| workload.run())?;
    if !warm.steady {
        workload.listener.notice(
            "the times drifted while they were measured; is something else using the machine?",
        );
    }
    Ok(BenchFigures {
        version: 1,
        model: loaded.source.name.clone(),
        device: loaded.device.name().to_owned(),
        precision: match loaded.options.precision {
            Some(ComputeType::F16) => "f16",
            Some(ComputeType::F32) => "f32",
            None => "declared",
        },
        inputs: workload.describe_inputs(),
        load_ms: loaded.load_time.as_secs_f64() * 1e3,
        first_result_ms: first_result.as_secs_f64() * 1e3,
        warm,
        kernels: profile.kernels.len(),
        resident_bytes: memory.bytes_in_use,
        peak_bytes: memory.peak_bytes,
        reserved_bytes: memory.bytes_reserved,
    })
}

impl fmt::Display for BenchFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            device,
            load_ms,
            first_result_ms,
            ..
        } = self;
        let Statistics {
            runs,
            median_ms,
            min_ms,
            p10_ms,
            p90_ms,
            ..
        } = self.warm;
        writeln!(f, "device        {device}")?;
        writeln!(
            f,
            "first result  {first_result_ms:.1} ms, of which {load_ms:.1} ms loading"
        )?;
        writeln!(
            f,
            "median        {median_ms:.3} ms over {runs} runs, from host inputs to host outputs"
        )?;
        write!(
            f,
            "spread        fastest {min_ms:.3} ms, p10 {p10_ms:.3} ms, p90 {p90_ms:.3} ms"
        )
    }
}
