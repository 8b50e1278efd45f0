//! Measures what a check costs beside a plain run, in time and in device memory, and prints a line of JSON. The
//! arguments are a model's file and an archive of its inputs.

use std::error::Error;
use std::fs::File;
use std::time::{Duration, Instant};

use kernscope::{Benchmark, DebugOptions, Device, Model, Result, Tensor, npy};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, archive] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: check_speed MODEL INPUTS.npz".into());
    };
    let device = Device::gpu()?;
    let model = Model::load(&device, model)?;
    let values = npy::read_archive(File::open(archive)?)?;
    let upload = || -> Result<Vec<(&str, Tensor)>> {
        values
            .iter()
            .map(|(name, value)| Ok((name.as_str(), device.upload(value)?)))
            .collect()
    };
    let run = || {
        let tensors = upload()?;
        let inputs: Vec<_> = tensors.iter().map(|(name, x)| (*name, x)).collect();
        let outputs = model.run(&inputs)?;
        device.download(&Vec::from_iter(&outputs)).map(drop)
    };
    let check = |quick| model.check(&upload()?, &DebugOptions::new().quick(quick));

    // The peak only ever rises, so the cheapest comes first.
    let benchmark = Benchmark::new(Duration::from_millis(500), Duration::from_millis(500));
    let run_ms = benchmark.run(run)?.median_ms;
    let run_bytes = device.memory().peak_bytes;
    let plan_ms = benchmark.run(|| check(true).map(drop))?.median_ms;
    let plan_bytes = device.memory().peak_bytes;
    let start = Instant::now();
    let findings = check(false)?.findings.len();
    let whole_ms = start.elapsed().as_secs_f64() * 1e3;
    let whole_bytes = device.memory().peak_bytes;
    let figures = serde_json::json!({
        "run_ms": run_ms, "plan_ms": plan_ms, "whole_ms": whole_ms, "findings": findings,
        "run_bytes": run_bytes, "plan_bytes": plan_bytes, "whole_bytes": whole_bytes,
    });
    println!("{figures}");
    Ok(())
}
