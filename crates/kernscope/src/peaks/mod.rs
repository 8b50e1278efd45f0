//! Measures what a device can do at best, with the kernels that suit it most.

mod cache;

use std::{convert::Infallible, hint::black_box, path::Path, time::Duration};

use kernscope_graph::Tensor;
use kernscope_profiler::{Benchmark, Peaks, Report, SavedKernel};
use kernscope_tensor::{DType, ErrorKind, Result};
use kernscope_wgpu::{GpuOptions, wgpu};

use crate::Device;

/// A probe grows until it takes this long, which makes it quick on a slow device.
const LONG_ENOUGH: Duration = Duration::from_millis(8);
/// The sides of the square matrices that are multiplied.
const SIDES: [usize; 6] = [128, 256, 512, 1024, 2048, 4096];
/// The sides of the square tensors that are streamed. The last is 256 MiB, which no GPU's cache holds.
const STREAMED_SIDES: [usize; 6] = [512, 1024, 2048, 4096, 5632, 8192];
const COPIED_BYTES: usize = 64 << 20;
/// The kernels of the chain that tells the cost of one. Submitting and waiting add little to so many.
const CHAIN: usize = 512;

/// Peaks.
impl Device {
    /// The adapter's peaks of arithmetic, bandwidth and dispatch, as far as the built-in kernels reach them.
    ///
    /// Measuring takes a few seconds, on a device of its own, so no kernel that was disabled or registered on
    /// this one counts. With a `cache` folder it is done once for each adapter, driver and release of Kernscope.
    pub fn peaks(&self, cache: Option<&Path>) -> Result<Peaks> {
        // What a timestamp costs depends on how it is taken, so the probes must take theirs as this device does.
        let lacking = self
            .gpu
            .as_ref()
            .map(|gpu| gpu.missing_timestamps())
            .unwrap_or_default();
        let measure = || {
            let Some(gpu) = &self.gpu else {
                return Probes::new(Self::cpu()).peaks();
            };
            let options = GpuOptions::new().adapter(&gpu.adapter_name());
            let options = lacking
                .iter()
                .fold(options, |options, name| options.disable(name));
            Probes::new(Self::gpu_with(&options)?).peaks()
        };
        let build = if cfg!(debug_assertions) {
            "debug"
        } else {
            "release"
        };
        let mut key = format!(
            "{}; {}; {} {build}",
            self.name(),
            self.driver(),
            env!("CARGO_PKG_VERSION")
        );
        key.extend(lacking.iter().map(|name| format!("; no {name}")));
        cache.map_or_else(measure, |folder| cache::cached(folder, &key, measure))
    }
}

struct Probes {
    device: Device,
    benchmark: Benchmark,
    /// How often a run repeats its kernel. A real GPU keeps its clock up only if it is seldom idle.
    repeats: usize,
}

impl Probes {
    fn new(device: Device) -> Self {
        device.set_strict(true);
        let is_hardware = device
            .wgpu()
            .is_some_and(|(gpu, _)| gpu.adapter_info().device_type != wgpu::DeviceType::Cpu);
        let (warm_up, repeats) = if is_hardware { (400, 8) } else { (0, 1) };
        let benchmark = Benchmark::new(Duration::from_millis(warm_up), Duration::from_millis(100));
        Self {
            device,
            benchmark,
            repeats,
        }
    }

    fn peaks(&self) -> Result<Peaks> {
        let product = |dtype| self.rate(&SIDES, dtype, |x| x.matmul(x), |saved| saved.kernel.flops);
        let flops = product(DType::F32)?;
        let has_f16 = self
            .device
            .wgpu()
            .is_some_and(|(gpu, _)| gpu.features().contains(wgpu::Features::SHADER_F16));
        let f16_flops = has_f16.then(|| product(DType::F16)).transpose()?;
        let bytes = match self.device.is_gpu() {
            true => self.rate(
                &STREAMED_SIDES,
                DType::F32,
                |x| x.neg(),
                |saved| saved.kernel.bytes,
            )?,
            false => self.host_bandwidth(),
        };

        // The transposes cost nothing, and keep the negations from being fused.
        let link = |x: Tensor, _| x.transpose(0, 1)?.neg();
        let chain = self
            .device
            .compile(|x| Ok(vec![(0..CHAIN).try_fold(x[0].clone(), link)?]));
        let x = self.device.randn([2, 2], 0)?;
        let report = self.device.report(self.benchmark, || chain.run(&[&x]))?;
        let count = report.kernels.len() as f64;

        let mut peaks = Peaks::new(flops, bytes, fastest_run_ms(&report) / count);
        peaks.f16_flops_per_second = f16_flops;
        peaks.floor_ms = report.gpu_ms.map(|total| total / count);
        Ok(peaks)
    }

    /// The reference kernels are far too slow to fill the memory's bandwidth, so a plain copy tells it.
    fn host_bandwidth(&self) -> f64 {
        let from = vec![1_u8; COPIED_BYTES];
        let mut to = vec![0; COPIED_BYTES];
        let Ok(runs) = self.benchmark.run(|| {
            black_box(&mut to).copy_from_slice(black_box(&from));
            Ok::<_, Infallible>(())
        });
        2e3 * COPIED_BYTES as f64 / runs.min_ms
    }

    /// The most of some cost that a kernel gets through in a second, on a square that is large enough.
    fn rate(
        &self,
        sides: &[usize],
        dtype: DType,
        kernel: impl Fn(&Tensor) -> Result<Tensor>,
        cost: fn(&SavedKernel) -> u64,
    ) -> Result<f64> {
        let attempt = |side| {
            // Zeros would draw less power than real data does, and so allow a higher clock.
            let x = (self.device.randn([side, 1], 1)? * self.device.randn([1, side], 2)?)?
                .cast(dtype)?;
            // The first compiles, and one stall must not leave the probe too small.
            let time = || self.device.time(|| kernel(&x)).map(|(_, times)| times.wall);
            let took = time()?.min(time()?).min(time()?);
            Ok((x, took))
        };
        let (mut x, mut took) = attempt(sides[0])?;
        for &side in &sides[1..] {
            match (took < LONG_ENOUGH).then(|| attempt(side)) {
                Some(Ok(larger)) => (x, took) = larger,
                Some(Err::<_, crate::Error>(error)) if !is_past_a_limit(error.kind()) => {
                    return Err(error);
                }
                _ => break,
            }
        }
        let report = self.device.report(self.benchmark, || {
            (0..self.repeats).try_for_each(|_| kernel(&x).map(drop))
        })?;
        // A peak is the best that was seen, which something else on the machine is least likely to have spoilt.
        let time_ms = report
            .spread
            .map_or_else(|| fastest_run_ms(&report), |spread| spread.min_ms);
        Ok(1e3 * report.kernels.iter().map(cost).sum::<u64>() as f64 / time_ms)
    }
}

fn is_past_a_limit(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Unsupported | ErrorKind::OutOfMemory)
}

fn fastest_run_ms(report: &Report) -> f64 {
    report
        .unprofiled
        .as_ref()
        .map_or(report.wall_ms, |runs| runs.min_ms)
}
