//! Measures memory-bound kernels, as shares of a plain copy's bandwidth, and checks their results.
//! The argument is a size as `ROWSxCOLUMNS`. It should be far larger than the GPU's cache.

use std::time::Duration;

use kernscope::{Benchmark, DType, Device, Result, Tensor, Tolerance};

/// The kernels between two waits, so that the cost of a wait hardly counts.
const BURST: usize = 20;
/// The check takes every so many rows, which falls on many positions of a tile.
const SAMPLE_STEP: isize = 127;

/// Two matrices and a row.
struct StreamInputs {
    x: Tensor,
    y: Tensor,
    row: Tensor,
}

impl StreamInputs {
    fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self {
            x: change(&self.x)?,
            y: change(&self.y)?,
            row: change(&self.row)?,
        })
    }
}

/// What part of `x` a sample of the result's rows can be checked against.
enum Dependence {
    /// Each row of the result depends on that row of `x`.
    SameRow,
    /// Each row of the result depends on that column of `x`.
    SameColumn,
    /// The result is checked against the sums of the rows, which another kernel's check covers.
    Everything,
}

struct StreamingKernel {
    name: &'static str,
    /// How many matrices it reads and writes.
    matrices: usize,
    dependence: Dependence,
    run: fn(&StreamInputs) -> Result<Tensor>,
}

const COPY: StreamingKernel = StreamingKernel {
    name: "copy",
    matrices: 2,
    dependence: Dependence::SameRow,
    run: |inputs| inputs.x.copy(),
};

const KERNELS: &[StreamingKernel] = &[
    COPY,
    StreamingKernel {
        name: "add",
        matrices: 3,
        dependence: Dependence::SameRow,
        run: |inputs| inputs.x.add(&inputs.y),
    },
    StreamingKernel {
        name: "add a row",
        matrices: 2,
        dependence: Dependence::SameRow,
        run: |inputs| inputs.x.add(&inputs.row),
    },
    StreamingKernel {
        name: "gelu",
        matrices: 2,
        dependence: Dependence::SameRow,
        run: |inputs| inputs.x.gelu(),
    },
    StreamingKernel {
        name: "softmax",
        matrices: 2,
        dependence: Dependence::SameRow,
        run: |inputs| inputs.x.softmax(-1),
    },
    StreamingKernel {
        name: "layer norm",
        matrices: 2,
        dependence: Dependence::SameRow,
        run: |StreamInputs { x, row, .. }| x.layer_norm(-1, Some(row), Some(row), 1e-5),
    },
    StreamingKernel {
        name: "RMS norm",
        matrices: 2,
        dependence: Dependence::SameRow,
        run: |inputs| inputs.x.rms_norm(-1, Some(&inputs.row), 1e-5),
    },
    StreamingKernel {
        name: "sum over the last axis",
        matrices: 1,
        dependence: Dependence::SameRow,
        run: |inputs| inputs.x.sum(1),
    },
    StreamingKernel {
        name: "sum over the first axis",
        matrices: 1,
        dependence: Dependence::SameColumn,
        run: |inputs| inputs.x.sum(0),
    },
    StreamingKernel {
        name: "sum over all axes",
        matrices: 1,
        dependence: Dependence::Everything,
        run: |inputs| inputs.x.sum(..),
    },
    StreamingKernel {
        name: "transpose",
        matrices: 2,
        dependence: Dependence::SameColumn,
        run: |inputs| inputs.x.transpose(0, 1)?.copy(),
    },
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = std::env::args().nth(1);
    let size = argument.as_deref().unwrap_or("32768x4096");
    let Some((rows, columns)) = size.split_once('x') else {
        return Err(format!("{size:?} is not ROWSxCOLUMNS").into());
    };
    let rows: usize = rows.parse()?;
    let columns: usize = columns.parse()?;

    let device = Device::gpu()?;
    let in_f32 = StreamInputs {
        x: matrix(&device, rows, columns, 1)?,
        y: matrix(&device, rows, columns, 2)?,
        row: device.randn([columns], 3)?,
    };
    let in_f16 = in_f32.map(|tensor| tensor.cast(DType::F16))?;
    // Everything is compiled before the clock is warmed up, since it drops again in any pause.
    for inputs in [&in_f32, &in_f16] {
        for kernel in KERNELS {
            check(kernel, inputs)
                .map_err(|error| error.at(format_args!("{} of {}", kernel.name, inputs.x.ty())))?;
        }
    }
    let peak = gigabytes_per_second(&device, &COPY, &in_f32, Duration::from_millis(500))?;

    println!(
        "{}, {size}: a copy moves {peak:.0} GB/s. All results agree with the CPU's.\n",
        device.name()
    );
    println!("| Kernel | f32, GB/s | Share | f16, GB/s | Share |\n|---|--:|--:|--:|--:|");
    for kernel in KERNELS {
        print!("| {} |", kernel.name);
        for inputs in [&in_f32, &in_f16] {
            let rate = gigabytes_per_second(&device, kernel, inputs, Duration::from_millis(50))?;
            print!(" {rate:.0} | {:.2} |", rate / peak);
        }
        println!();
    }
    Ok(())
}

fn gigabytes_per_second(
    device: &Device,
    kernel: &StreamingKernel,
    inputs: &StreamInputs,
    warm_up: Duration,
) -> Result<f64> {
    let burst = || {
        for _ in 0..BURST {
            (kernel.run)(inputs)?;
        }
        device.wait()
    };
    let bursts = Benchmark::new(warm_up, Duration::from_millis(100)).run(burst)?;
    let bytes = BURST * kernel.matrices * inputs.x.ty().bytes();
    Ok(bytes as f64 / bursts.median_ms / 1e6)
}

/// Random values with a prime period, so that the host draws few and no two rows are alike. Their sum stays small.
fn matrix(device: &Device, rows: usize, columns: usize, seed: u64) -> Result<Tensor> {
    const PERIOD: usize = 100_003;
    let values = device.randn([PERIOD], seed)?;
    let repeats = (rows * columns).div_ceil(PERIOD);
    let repeated = values
        .sub(values.mean(..)?)?
        .broadcast_to([repeats, PERIOD])?
        .reshape([repeats * PERIOD])?;
    repeated
        .slice(0, ..rows * columns)?
        .reshape([rows, columns])
}

/// Compares a sample of the result's rows with the CPU's.
fn check(kernel: &StreamingKernel, inputs: &StreamInputs) -> Result<()> {
    let x = &inputs.x;
    let mut result = (kernel.run)(inputs)?;
    let summed_elements = (x.shape().elements() / result.shape().elements()) as f64;
    if result.rank() > 0 {
        result = result.slice_by(0, .., SAMPLE_STEP)?;
    }

    let sample = StreamInputs {
        x: match kernel.dependence {
            Dependence::SameRow => x.slice_by(0, .., SAMPLE_STEP)?,
            Dependence::SameColumn => x.slice_by(1, .., SAMPLE_STEP)?,
            Dependence::Everything => x.cast(DType::F32)?.sum(1)?,
        },
        y: inputs.y.slice_by(0, .., SAMPLE_STEP)?,
        row: inputs.row.clone(),
    };
    let cpu = Device::cpu();
    let on_cpu = sample.map(|tensor| cpu.upload(&tensor.to_host()?))?;
    let expected = (kernel.run)(&on_cpu)?.cast(x.dtype())?;
    let tolerance = Tolerance {
        absolute: 1e-5 * summed_elements.sqrt(),
        relative: if x.dtype() == DType::F16 { 1e-3 } else { 1e-5 },
    };
    tolerance.check(&result.to_host()?, &expected.to_host()?)?;
    Ok(())
}
