//! Measures the kernels that memory limits, as shares of a plain copy's bandwidth, and checks their results.
//! The argument is a size as `ROWSxCOLUMNS`. It should be far larger than the GPU's cache.

use std::time::Duration;

use kernscope::{Benchmark, DType, Device, Result, Tensor, Tolerance};

/// The kernels between two waits, so that the cost of a wait hardly counts.
const BURST: usize = 20;
/// The check takes every so many rows, which falls on many positions of a tile.
const SAMPLE: isize = 127;

/// A function of two matrices and a row.
type Function = fn(&[Tensor; 3]) -> Result<Tensor>;

/// How a result depends on the first matrix, and so what part of it can be checked against what part of that.
#[derive(Clone, Copy)]
enum Check {
    RowByRow,
    RowByColumn,
    /// By the sums of the rows, which another case checks.
    Total,
}

/// The name, the matrices that are read and written, the check, and the function.
const CASES: &[(&str, usize, Check, Function)] = &[
    ("copy", 2, Check::RowByRow, |[x, ..]| x.copy()),
    ("add", 3, Check::RowByRow, |[x, y, _]| x.add(y)),
    ("add a row", 2, Check::RowByRow, |[x, _, row]| x.add(row)),
    ("gelu", 2, Check::RowByRow, |[x, ..]| x.gelu()),
    ("softmax", 2, Check::RowByRow, |[x, ..]| x.softmax(-1)),
    ("layer norm", 2, Check::RowByRow, |[x, _, row]| {
        x.layer_norm(-1, Some(row), Some(row), 1e-5)
    }),
    ("RMS norm", 2, Check::RowByRow, |[x, _, row]| {
        x.rms_norm(-1, Some(row), 1e-5)
    }),
    ("sum over the last axis", 1, Check::RowByRow, |[x, ..]| {
        x.sum(1)
    }),
    (
        "sum over the first axis",
        1,
        Check::RowByColumn,
        |[x, ..]| x.sum(0),
    ),
    ("sum over all axes", 1, Check::Total, |[x, ..]| x.sum(..)),
    ("transpose", 2, Check::RowByColumn, |[x, ..]| {
        x.transpose(0, 1)?.copy()
    }),
];

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let size = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "32768x4096".to_owned());
    let [rows, columns] = size
        .split('x')
        .map(str::parse)
        .collect::<std::result::Result<Vec<usize>, _>>()?[..]
    else {
        return Err(format!("{size:?} is not ROWSxCOLUMNS").into());
    };
    let device = Device::gpu()?;
    let floats = [
        matrix(&device, [rows, columns], 1)?,
        matrix(&device, [rows, columns], 2)?,
        device.randn([columns], 3)?,
    ];
    let halves = try_each(&floats, |x| x.cast(DType::F16))?;
    let seconds = |function: Function, inputs: &[Tensor; 3], warm_up| {
        let burst = || {
            (0..BURST)
                .try_for_each(|_| function(inputs).map(drop))
                .and_then(|()| device.wait())
        };
        let benchmark = Benchmark::new(Duration::from_millis(warm_up), Duration::from_millis(100));
        benchmark
            .run(burst)
            .map(|statistics| statistics.median_ms / 1e3 / BURST as f64)
    };
    // Everything is compiled before the clock is warmed up, since it drops again in any pause.
    for inputs in [&floats, &halves] {
        for &(name, _, how, function) in CASES {
            check(function, inputs, how)
                .map_err(|error| error.at(format_args!("{name} of {}", inputs[0].ty())))?;
        }
    }
    let peak = (2 * floats[0].ty().bytes()) as f64 / seconds(CASES[0].3, &floats, 500)?;

    println!(
        "{}, {size}: a copy moves {:.0} GB/s. All results agree with the CPU's.\n",
        device.name(),
        peak / 1e9
    );
    println!("| Kernel | f32, GB/s | Share | f16, GB/s | Share |\n|---|--:|--:|--:|--:|");
    for &(name, matrices, _, function) in CASES {
        print!("| {name} |");
        for inputs in [&floats, &halves] {
            let rate = (matrices * inputs[0].ty().bytes()) as f64 / seconds(function, inputs, 50)?;
            print!(" {:.0} | {:.2} |", rate / 1e9, rate / peak);
        }
        println!();
    }
    Ok(())
}

/// Random values with a prime period, so that the host draws few and no two rows are alike. Their sum stays small.
fn matrix(device: &Device, [rows, columns]: [usize; 2], seed: u64) -> Result<Tensor> {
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

fn check(function: Function, inputs: &[Tensor; 3], how: Check) -> Result<()> {
    let cpu = Device::cpu();
    let [x, y, row] = inputs;
    let mut result = function(inputs)?;
    let part = match how {
        Check::RowByRow => [
            x.slice_by(0, .., SAMPLE)?,
            y.slice_by(0, .., SAMPLE)?,
            row.clone(),
        ],
        Check::RowByColumn => [x.slice_by(1, .., SAMPLE)?, row.clone(), row.clone()],
        Check::Total => [x.cast(DType::F32)?.sum(1)?, row.clone(), row.clone()],
    };
    let terms = (x.shape().elements() / result.shape().elements()) as f64;
    if result.rank() > 0 {
        result = result.slice_by(0, .., SAMPLE)?;
    }
    let expected = function(&try_each(&part, |x| cpu.upload(&x.to_host()?))?)?.cast(x.dtype())?;
    let relative = if x.dtype() == DType::F16 { 1e-3 } else { 1e-5 };
    Tolerance {
        absolute: 1e-5 * terms.sqrt(),
        relative,
    }
    .check(&result.to_host()?, &expected.to_host()?)
    .map(drop)
}

fn try_each(
    [x, y, row]: &[Tensor; 3],
    change: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<[Tensor; 3]> {
    Ok([change(x)?, change(y)?, change(row)?])
}
