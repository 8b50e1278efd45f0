//! The time of a whole run, from inputs on the host to outputs on the host.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use kernscope::{Benchmark, Device, GenerationRates, Memory, Statistics, TensorInfo};
use serde::Serialize;
use web_time::Instant;

use crate::listener::Listener;
use crate::loading::{ComputeType, LoadOptions};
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) generation: Option<GenerationRates>,
}

impl BenchFigures {
    /// The figures as they are saved.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

/// Times a first run, warms up for `length`, and then measures for as long again.
pub fn bench(workload: &Workload, length: Duration) -> Result<BenchFigures> {
    workload.listener.warn_of_debug_build();
    let loaded = &workload.loaded;
    let start = Instant::now();
    workload.run()?;
    let first_result = loaded.load_time + start.elapsed();
    let warm = Benchmark::new(length, length).run(|| workload.run().map(drop))?;
    let memory = loaded.device.memory();
    let (_, profile) = loaded.device.profile(|| workload.run())?;
    let subject = BenchSubject {
        name: &loaded.source.name,
        device: &loaded.device,
        options: &loaded.options,
        inputs: workload.describe_inputs(),
        load_time: loaded.load_time,
    };
    let kernels = profile.kernels.len();
    Ok(subject.figures(first_result, warm, kernels, memory, &workload.listener))
}

/// What was timed.
pub(crate) struct BenchSubject<'a> {
    pub(crate) name: &'a str,
    pub(crate) device: &'a Device,
    pub(crate) options: &'a LoadOptions,
    pub(crate) inputs: Vec<TensorInfo>,
    pub(crate) load_time: Duration,
}

impl BenchSubject<'_> {
    pub(crate) fn figures(
        self,
        first_result: Duration,
        warm: Statistics,
        kernels: usize,
        memory: Memory,
        listener: &Listener,
    ) -> BenchFigures {
        if !warm.steady {
            listener.notice(
                "the times drifted while they were measured; is something else using the machine?",
            );
        }
        BenchFigures {
            version: 1,
            model: self.name.to_owned(),
            device: self.device.name().to_owned(),
            precision: match self.options.precision {
                Some(ComputeType::F16) => "f16",
                Some(ComputeType::F32) => "f32",
                None => "declared",
            },
            inputs: self.inputs,
            load_ms: self.load_time.as_secs_f64() * 1e3,
            first_result_ms: first_result.as_secs_f64() * 1e3,
            warm,
            kernels,
            resident_bytes: memory.bytes_in_use,
            peak_bytes: memory.peak_bytes,
            reserved_bytes: memory.bytes_reserved,
            generation: None,
        }
    }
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
        let mut span = "from host inputs to host outputs";
        if let Some(rates) = &self.generation {
            write_rates(f, rates)?;
            span = "from the prompt to the last token";
        }
        writeln!(
            f,
            "median        {median_ms:.3} ms over {runs} runs, {span}"
        )?;
        write!(
            f,
            "spread        fastest {min_ms:.3} ms, p10 {p10_ms:.3} ms, p90 {p90_ms:.3} ms"
        )
    }
}

fn write_rates(f: &mut fmt::Formatter<'_>, rates: &GenerationRates) -> fmt::Result {
    writeln!(f, "first token   {:.3} ms", rates.first_token_ms)?;
    writeln!(
        f,
        "prefill       {:.1} tokens/s over {} tokens",
        rates.prefill_tokens_per_second, rates.prompt_tokens
    )?;
    writeln!(
        f,
        "decoding      {:.1} tokens/s over {} tokens",
        rates.decoding_tokens_per_second, rates.new_tokens
    )?;
    writeln!(
        f,
        "cache         {:.1} MiB",
        rates.cache_bytes as f64 / f64::from(1 << 20)
    )
}
