//! `kernscope bench`: the time of a whole run, from inputs on the host to outputs on the host.

use std::time::{Duration, Instant};
use std::{fmt, path::Path};

use anyhow::Result;
use kernscope::{Benchmark, Statistics, TensorInfo};
use serde::Serialize;

use crate::arguments::{Precision, WorkloadArguments};
use crate::console;
use crate::inputs::Input;
use crate::output_file::OutputFile;
use crate::workload::Workload;

const WARM_UP: Duration = Duration::from_secs(1);
const MEASURE: Duration = Duration::from_secs(1);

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
}

pub(crate) fn bench(arguments: &WorkloadArguments, json: Option<&Path>) -> Result<()> {
    let file = json.map(OutputFile::check).transpose()?;
    let figures = measure(arguments)?;
    if !figures.warm.steady {
        console::notice("the times drifted while they were measured; is something else using the machine?");
    }
    if let Some(file) = file {
        file.write((serde_json::to_string_pretty(&figures)? + "\n").as_bytes())?;
    }
    console::print(figures)
}

fn measure(arguments: &WorkloadArguments) -> Result<Figures> {
    let workload = Workload::open_for_timing(arguments)?;
    let start = Instant::now();
    workload.run()?;
    let first_result = workload.load_time + start.elapsed();
    let describe = |input: &Input| TensorInfo::new(&input.name, input.value.dtype(), input.value.shape());
    Ok(Figures {
        version: 1,
        model: arguments.model.display().to_string(),
        device: workload.device.name().to_owned(),
        precision: if matches!(arguments.precision, Some(Precision::F16)) { "f16" } else { "declared" },
        inputs: workload.inputs.iter().map(describe).collect(),
        load_ms: workload.load_time.as_secs_f64() * 1e3,
        first_result_ms: first_result.as_secs_f64() * 1e3,
        warm: Benchmark::new(WARM_UP, MEASURE).run(|| workload.run().map(drop))?,
    })
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, load_ms, first_result_ms, .. } = self;
        let Statistics { runs, median_ms, min_ms, p10_ms, p90_ms, .. } = self.warm;
        writeln!(f, "device        {device}")?;
        writeln!(f, "first result  {first_result_ms:.1} ms, of which {load_ms:.1} ms loading")?;
        writeln!(f, "median        {median_ms:.3} ms over {runs} runs, from host inputs to host outputs")?;
        write!(f, "spread        fastest {min_ms:.3} ms, p10 {p10_ms:.3} ms, p90 {p90_ms:.3} ms")
    }
}
