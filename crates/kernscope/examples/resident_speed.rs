//! Measures a model whose inputs and outputs stay on the GPU, and prints the milliseconds of one run. The arguments
//! are a model's file, an archive of its inputs, and the archive to write its outputs to.

use std::error::Error;
use std::fs::File;
use std::time::Duration;

use kernscope::{Benchmark, Device, Model, Tensor, npy};

/// The runs between two waits, so that the cost of a wait hardly counts.
const BURST: usize = 20;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, input_file, output_file] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: resident_speed MODEL INPUTS.npz OUTPUTS.npz".into());
    };
    let device = Device::gpu()?;
    let model = Model::load(&device, model)?;
    let mut tensors = Vec::new();
    for (name, value) in npy::read_archive(File::open(input_file)?)? {
        tensors.push((name, device.upload(&value)?));
    }
    let inputs: Vec<(&str, &Tensor)> = tensors.iter().map(|(name, x)| (name.as_str(), x)).collect();

    let mut outputs = Vec::new();
    for (port, tensor) in model.outputs().iter().zip(model.run(&inputs)?) {
        outputs.push((port.name.clone(), tensor.to_host()?));
    }
    npy::write_archive(File::create(output_file)?, &outputs)?;

    let burst = || {
        for _ in 0..BURST {
            model.run(&inputs)?;
        }
        device.wait()
    };
    let bursts =
        Benchmark::new(Duration::from_millis(500), Duration::from_millis(200)).run(burst)?;
    println!("{}", bursts.median_ms / BURST as f64);
    Ok(())
}
