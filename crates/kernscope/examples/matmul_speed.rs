//! Measures matmuls in TFLOP/s, and checks their results. Each argument is a size as `MxNxK`.

use std::time::Duration;

use kernscope::{Benchmark, DType, Device, Tensor, Tolerance};

/// The matmuls between two waits, so that the cost of a wait hardly counts.
const BURST: usize = 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::gpu()?;
    let mut sizes: Vec<String> = std::env::args().skip(1).collect();
    if sizes.is_empty() {
        sizes.push("4096x4096x4096".to_owned());
    }
    println!("{}", device.name());
    for size in sizes {
        let sides: Vec<usize> = size.split('x').map(str::parse).collect::<Result<_, _>>()?;
        let [m, n, k] = sides[..] else {
            return Err(format!("{size:?} is not MxNxK").into());
        };
        for dtype in [DType::F32, DType::F16] {
            let a = device.randn([m, k], 1)?.cast(dtype)?;
            let b = device.randn([k, n], 2)?.cast(dtype)?;
            let (result, profile) = device.profile(|| a.matmul(&b))?;
            let error = check(&a, &b, &result)?;
            let burst = || {
                for _ in 0..BURST {
                    a.matmul(&b)?;
                }
                device.wait()
            };
            let second = Duration::from_secs(1);
            let bursts = Benchmark::new(second, second).run(burst)?;
            let teraflops = (BURST * 2 * m * n * k) as f64 / bursts.median_ms / 1e9;
            let program = &profile.kernels[0].programs[0].name;
            let steadiness = if bursts.steady {
                "steady"
            } else {
                "not steady"
            };
            println!(
                "{size} {dtype}: {teraflops:.1} TFLOP/s by {program}, {steadiness}; greatest error {error:.1e}"
            );
        }
    }
    Ok(())
}

/// Compares every 61st row, which falls on many positions of a tile, with the CPU's result.
fn check(a: &Tensor, b: &Tensor, result: &Tensor) -> kernscope::Result<f64> {
    let cpu = Device::cpu();
    let sample = |x: &Tensor| x.slice_by(0, .., 61)?.to_host();
    let expected = cpu
        .upload(&sample(a)?)?
        .matmul(&cpu.upload(&b.to_host()?)?)?
        .to_host()?;
    let relative = if a.dtype() == DType::F16 { 1e-3 } else { 1e-5 };
    Tolerance {
        absolute: 1e-6 * a.shape()[1] as f64,
        relative,
    }
    .check(&sample(result)?, &expected)
}
