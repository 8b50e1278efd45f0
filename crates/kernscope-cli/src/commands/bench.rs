//! `kernscope bench`: the time of a whole run, from inputs on the host to outputs on the host.

use std::time::{Duration, Instant};
use std::{fmt, path::Path};

use anyhow::Result;
use kernscope::{Benchmark, Statistics, TensorInfo};
use serde::Serialize;

use crate::arguments::{Precision, WorkloadArguments};
use crate::output_file::OutputFile;
use crate::workload::Workload;
use crate::{archive, console};

/// What a benchmark found, in the form in which it is saved. `docs/command.md` describes the fields.
#[derive(Serialize)]
struct Figures {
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

pub(crate) fn bench(
    arguments: &WorkloadArguments,
    length: Duration,
    outputs: Option<&Path>,
    json: Option<&Path>,
) -> Result<()> {
    let outputs_file = outputs.map(OutputFile::check).transpose()?;
    let json_file = json.map(OutputFile::check).transpose()?;
    let workload = Workload::open_for_timing(arguments)?;
    let figures = measure(&workload, arguments, length)?;
    if let Some(file) = outputs_file {
        file.write(&archive::encode(&workload.run()?)?)?;
    }
    if !figures.warm.steady {
        console::notice(
            "the times drifted while they were measured; is something else using the machine?",
        );
    }
    if let Some(file) = json_file {
        file.write((serde_json::to_string_pretty(&figures)? + "\n").as_bytes())?;
    }
    console::print(figures)
}

fn measure(
    workload: &Workload,
    arguments: &WorkloadArguments,
    length: Duration,
) -> Result<Figures> {
    let start = Instant::now();
    workload.run()?;
    let first_result = workload.load_time + start.elapsed();
    let warm = Benchmark::new(length, length).run(|| workload.run().map(drop))?;
    let memory = workload.device.memory();
    let (_, profile) = workload.device.profile(|| workload.run())?;
    Ok(Figures {
        version: 1,
        model: arguments.model.display().to_string(),
        device: workload.device.name().to_owned(),
        precision: match arguments.precision {
            Some(Precision::F16) => "f16",
            Some(Precision::F32) => "f32",
            None => "declared",
        },
        inputs: workload.describe_inputs(),
        load_ms: workload.load_time.as_secs_f64() * 1e3,
        first_result_ms: first_result.as_secs_f64() * 1e3,
        warm,
        kernels: profile.kernels.len(),
        resident_bytes: memory.bytes_in_use,
        peak_bytes: memory.peak_bytes,
        reserved_bytes: memory.bytes_reserved,
    })
}

impl fmt::Display for Figures {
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
