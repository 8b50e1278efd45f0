//! The kernels that the peaks are measured with.

use std::{convert::Infallible, hint::black_box, time::Duration};

use kernscope_graph::Tensor;
use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Benchmark, Kernel, Peaks, Profile, Report};
use kernscope_tensor::{DType, ErrorKind, Result};
use kernscope_wgpu::wgpu;

use super::load;
use super::rounds::ProbeRound;
use crate::{Compiled, Device};

/// A probe grows until it takes this long, which makes it quick on a slow device.
const LONG_ENOUGH: Duration = Duration::from_millis(8);
/// How long each probe is sampled in a round.
const SAMPLING: Duration = Duration::from_millis(50);
/// An idle GPU drops its clock, and needs this much work to raise it again.
const GPU_WARM_UP: Duration = Duration::from_millis(300);

/// The M, N and K of the matmuls. Even the first has enough rows and columns to give every compute unit of a slow
/// device the largest tiles, and a K that outweighs their setup. A small square would get small tiles and
/// split-K, at half the rate.
const MATMUL_SIZES: [[usize; 3]; 5] = [
    [1024, 128, 512],
    [1024, 512, 512],
    [1024, 1024, 1024],
    [2048, 2048, 2048],
    [4096, 4096, 4096],
];
/// The sides of the square tensors that are streamed. The last is 256 MiB, which no GPU's cache holds.
const STREAMED_SIDES: [usize; 6] = [512, 1024, 2048, 4096, 5632, 8192];
const COPIED_BYTES: usize = 64 << 20;
/// The kernels of the chain that tells the cost of one. Submitting and waiting add little to so many.
const CHAIN_LENGTH: usize = 512;

/// Queues one kernel on inputs that it holds.
type ProbeKernel = Box<dyn Fn() -> Result<Tensor>>;

pub(super) struct PeakProbes {
    device: Device,
    /// False for the CPU backend and for a software driver, which both run on the host's processors.
    is_hardware: bool,
    f32_matmul: ProbeKernel,
    f16_matmul: Option<ProbeKernel>,
    /// The CPU backend has none.
    stream: Option<ProbeKernel>,
}

impl PeakProbes {
    /// Finds the size of each probe for this device.
    pub(super) fn prepare(device: Device) -> Result<Self> {
        device.set_strict(true);
        let gpu = device.wgpu().map(|(gpu, _)| gpu);
        let is_hardware = device.is_gpu() && !device.is_software();
        let has_f16 = gpu.is_some_and(|gpu| gpu.features().contains(wgpu::Features::SHADER_F16));

        let matmul = |dtype| {
            grow(&device, &MATMUL_SIZES, |[m, n, k]| {
                let a = random_matrix(&device, m, k, dtype)?;
                let b = random_matrix(&device, k, n, dtype)?;
                Ok(Box::new(move || a.matmul(&b)))
            })
        };
        let stream = || {
            grow(&device, &STREAMED_SIDES, |side| {
                let x = random_matrix(&device, side, side, DType::F32)?;
                Ok(Box::new(move || x.neg()))
            })
        };
        Ok(Self {
            is_hardware,
            f32_matmul: matmul(DType::F32)?,
            f16_matmul: has_f16.then(|| matmul(DType::F16)).transpose()?,
            stream: device.is_gpu().then(stream).transpose()?,
            device,
        })
    }

    pub(super) fn run_round(&self) -> Result<ProbeRound> {
        if self.is_hardware {
            let start = Instant::now();
            while start.elapsed() < GPU_WARM_UP {
                self.profile(&self.f32_matmul)?;
            }
        }
        let flops = |matmul| self.best_rate(matmul, |kernel| kernel.flops);
        let f32_flops = flops(&self.f32_matmul)?;
        let f16_flops = self.f16_matmul.as_ref().map(flops).transpose()?;
        let bytes = match &self.stream {
            Some(stream) => self.best_rate(stream, |kernel| kernel.bytes)?,
            None => host_bandwidth(),
        };
        let (dispatch_ms, floor_ms) = self.dispatch_cost()?;

        let mut peaks = Peaks::new(f32_flops, bytes, dispatch_ms);
        peaks.f16_flops_per_second = f16_flops;
        peaks.floor_ms = floor_ms;
        Ok(ProbeRound {
            peaks,
            machine_was_busy: load::is_busy(self.host_threads()),
        })
    }

    /// How many of the host's processors the device's speed depends on.
    fn host_threads(&self) -> usize {
        if self.is_hardware {
            return 1;
        }
        kernscope_platform::threads::processors()
    }

    fn profile(&self, probe: &ProbeKernel) -> Result<Profile> {
        // A real GPU keeps its clock up only if it is seldom idle.
        let repeats = if self.is_hardware { 8 } else { 1 };
        let burst = || (0..repeats).try_for_each(|_| probe().map(drop));
        let ((), profile) = self.device.profile(burst)?;
        Ok(profile)
    }

    /// The most of some cost that a probe got through in a second, in at least two samples.
    fn best_rate(&self, probe: &ProbeKernel, cost: fn(&Kernel) -> u64) -> Result<f64> {
        let start = Instant::now();
        let mut samples = vec![self.profile(probe)?];
        while samples.len() < 2 || start.elapsed() < SAMPLING {
            samples.push(self.profile(probe)?);
        }
        let kernels = samples[0].kernels.iter();
        let total_cost: u64 = kernels.map(|run| cost(&run.kernel)).sum();
        Ok(total_cost as f64 / best_seconds(&samples))
    }

    /// What a tiny kernel adds to a run, and what its timestamps read if the device has them. Both are in ms.
    fn dispatch_cost(&self) -> Result<(f64, Option<f64>)> {
        let chain = chain_of_tiny_kernels(&self.device);
        let x = self.device.randn([2, 2], 0)?;
        let run = || {
            chain.run(&[&x])?;
            self.device.wait()
        };
        let unprofiled = Benchmark::new(Duration::ZERO, SAMPLING).run(run)?;

        let start = Instant::now();
        let mut profiles = Vec::new();
        while profiles.is_empty() || start.elapsed() < SAMPLING {
            let ((), profile) = self.device.profile(run)?;
            profiles.push(profile);
        }
        let report = Report::from_runs(&profiles);
        let kernel_count = report.kernels.len() as f64;
        let floor_ms = report.gpu_ms.map(|total_ms| total_ms / kernel_count);
        Ok((unprofiled.min_ms / kernel_count, floor_ms))
    }
}

/// The time of the kernels in the fastest of some like runs.
///
/// Under coarse timestamps that run would be the one that rounding favoured most, so there it is the runs' mean.
fn best_seconds(runs: &[Profile]) -> f64 {
    let is_coarse = runs.last().is_some_and(|run| run.clock_step.is_some());
    if is_coarse && let Some(mean_ms) = Report::from_runs(runs).gpu_ms {
        return mean_ms / 1e3;
    }
    let time = |run: &Profile| run.kernel_time().duration().unwrap_or(run.wall);
    runs.iter()
        .map(time)
        .min()
        .unwrap_or_default()
        .as_secs_f64()
}

/// The probe at the first size that takes long enough, or else at the largest that the device can hold.
fn grow<Size: Copy>(
    device: &Device,
    sizes: &[Size],
    make: impl Fn(Size) -> Result<ProbeKernel>,
) -> Result<ProbeKernel> {
    let make_and_time = |size| -> Result<(ProbeKernel, Duration)> {
        let probe = make(size)?;
        // The first run compiles, and one stall must not leave the probe too small.
        let mut fastest = Duration::MAX;
        for _ in 0..3 {
            let (_, times) = device.time(&probe)?;
            fastest = fastest.min(times.wall);
        }
        Ok((probe, fastest))
    };
    let (mut probe, mut time) = make_and_time(sizes[0])?;
    for &size in &sizes[1..] {
        if time >= LONG_ENOUGH {
            break;
        }
        match make_and_time(size) {
            Ok(larger) => (probe, time) = larger,
            Err(error) if is_past_a_limit(error.kind()) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(probe)
}

fn is_past_a_limit(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Unsupported | ErrorKind::OutOfMemory)
}

/// Zeros would draw less power than real data does, and so allow a higher clock. An outer product of two random
/// vectors is quick to make.
fn random_matrix(device: &Device, rows: usize, columns: usize, dtype: DType) -> Result<Tensor> {
    let column = device.randn([rows, 1], 1)?;
    let row = device.randn([1, columns], 2)?;
    column.mul(&row)?.cast(dtype)
}

fn chain_of_tiny_kernels(device: &Device) -> Compiled<impl Fn(&[Tensor]) -> Result<Vec<Tensor>>> {
    device.compile(|inputs| {
        let mut x = inputs[0].clone();
        for _ in 0..CHAIN_LENGTH {
            // The transposes cost nothing, and keep the negations from being fused.
            x = x.transpose(0, 1)?.neg()?;
        }
        Ok(vec![x])
    })
}

/// The reference kernels are far too slow to fill the memory's bandwidth, so a plain copy tells it.
fn host_bandwidth() -> f64 {
    let source = vec![1_u8; COPIED_BYTES];
    let mut target = vec![0; COPIED_BYTES];
    let Ok(copies) = Benchmark::new(Duration::ZERO, SAMPLING).run(|| {
        black_box(&mut target).copy_from_slice(black_box(&source));
        Ok::<_, Infallible>(())
    });
    let bytes_read_and_written = 2 * COPIED_BYTES;
    bytes_read_and_written as f64 / (copies.min_ms / 1e3)
}

#[cfg(test)]
mod tests {
    use std::panic::Location;
    use std::sync::Arc;

    use kernscope_profiler::{Lap, Profiler, Time, Timing, Usage};

    use super::*;

    fn run_of(timing: Timing) -> Profile {
        let profiler = Profiler::new("GPU", Usage::default);
        let recording = profiler.record();
        profiler.kernel(&Arc::new(Kernel::new("Neg")), Location::caller(), |laps| {
            laps.unwrap().push(Lap::new("neg", timing));
        });
        recording.finish(|| true)
    }

    #[test]
    fn a_peak_is_the_best_run_unless_rounding_made_it_so() {
        let readings = [2, 3, 3, 2].map(Duration::from_secs);
        let fine = readings.map(|time| run_of(Time::Gpu(time).into()));
        let coarse = readings.map(|time| run_of(Timing::coarse(time, Duration::from_secs(1))));
        assert_eq!((best_seconds(&fine), best_seconds(&coarse)), (2.0, 2.5));
    }
}
