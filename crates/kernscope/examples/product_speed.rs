//! Measures matrix products in TFLOP/s, and checks their results. Each argument is a size as `MxNxK`.

use std::time::Duration;

use kernscope::{Benchmark, DType, Device, Tensor, Tolerance};

/// The products between two waits, so that the cost of a wait hardly counts.
const BURST: usize = 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::gpu()?;
    let mut sizes: Vec<String> = std::env::args().skip(1).collect();
    if sizes.is_empty() {
        sizes.push("4096x4096x4096".to_owned());
    }
    println!("{}", device.name());
    for size in sizes {
        let [m, n, k] = size
            .split('x')
            .map(str::parse)
            .collect::<Result<Vec<usize>, _>>()?[..]
        else {
            return Err(format!("{size:?} is not MxNxK").into());
        };
        for dtype in [DType::F32, DType::F16] {
            let a = device.randn([m, k], 1)?.cast(dtype)?;
            let b = device.randn([k, n], 2)?.cast(dtype)?;
            let (product, profile) = device.profile(|| a.matmul(&b))?;
            let error = check(&a, &b, &product)?;
            let burst = || {
                (0..BURST)
                    .try_for_each(|_| a.matmul(&b).map(drop))
                    .and_then(|()| device.wait())
            };
            let statistics =
                Benchmark::new(Duration::from_secs(1), Duration::from_secs(1)).run(burst)?;
            println!(
                "{size} {dtype}: {:.1} TFLOP/s by {}, {}; greatest error {error:.1e}",
                (BURST * 2 * m * n * k) as f64 / statistics.median_ms / 1e9,
                profile.kernels[0].programs[0].name,
                if statistics.steady {
                    "steady"
                } else {
                    "not steady"
                },
            );
        }
    }
    Ok(())
}

/// Compares every 61st row, which falls on many positions of a tile, with the CPU's result.
fn check(a: &Tensor, b: &Tensor, product: &Tensor) -> kernscope::Result<f64> {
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
    .check(&sample(product)?, &expected)
}
