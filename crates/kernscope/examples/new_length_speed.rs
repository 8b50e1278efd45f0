//! Measures the first run of a text encoder at each sequence length, and a warm one, and prints a line of JSON for
//! each. The arguments are a model's file and the lengths. Every input must be `i64[batch, length]`.

use std::error::Error;
use std::time::{Duration, Instant};

use kernscope::{Benchmark, Device, Model};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let usage = "usage: new_length_speed MODEL LENGTH...";
    let file = arguments.next().ok_or(usage)?;
    let device = Device::gpu()?;
    let model = Model::load(&device, file)?;
    for length in arguments {
        let length: usize = length.parse()?;
        let run = || {
            let ones = device.full(1_i64, [1, length])?;
            let inputs: Vec<_> = model
                .inputs()
                .iter()
                .map(|port| (port.name.as_str(), &ones))
                .collect();
            let outputs = model.run(&inputs)?;
            device.download(&Vec::from_iter(&outputs)).map(drop)
        };
        let start = Instant::now();
        run()?;
        let first_ms = start.elapsed().as_secs_f64() * 1e3;
        let warm_ms = Benchmark::new(Duration::from_millis(50), Duration::from_millis(50))
            .run(run)?
            .median_ms;
        println!(
            "{}",
            serde_json::json!({ "length": length, "first_ms": first_ms, "warm_ms": warm_ms })
        );
    }
    Ok(())
}
