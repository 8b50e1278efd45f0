//! Tests every kernel of the table on the user's own GPU, against the CPU.
//!
//! Each sample runs on the kernel that a model would get for it, and on any later kernel that has not yet run. After a
//! failure it runs again without each technique and feature in turn, to find what must be turned off.

mod report;
mod sample;
mod samples;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_platform::{interruption, threads};
use kernscope_profiler::Declined;
use kernscope_tensor::{ErrorKind, HostTensor, Result};
pub use report::DeviceTest;
use report::{KernelFailure, KernelTest};
pub use sample::ReferenceKernels;
use sample::Sample;
use samples::samples;

use crate::codegen::ShaderText;
use crate::device::Switches;
use crate::gpu::{Gpu, GpuOptions};
use crate::selection::table::{KERNELS, KernelRow};

impl DeviceTest {
    /// Tests the GPU that the options open. It takes devices of its own, since a faulty kernel may lose one.
    ///
    /// A kernel that fails is a finding. An error means that the test could not run.
    pub fn run(options: &GpuOptions, reference: ReferenceKernels) -> Result<Self> {
        test_kernels(KERNELS, options, reference)
    }
}

fn test_kernels(
    rows: &[KernelRow],
    options: &GpuOptions,
    reference: ReferenceKernels,
) -> Result<DeviceTest> {
    let mut tester = Tester::open(options.clone())?;
    let mut samples = samples(tester.gpu.capabilities())?;
    samples.retain(|sample| rows.iter().any(|row| (row.handles)(sample.call.op())));
    let prepare = |sample: &Sample| {
        compile_first_choice(&tester.gpu, rows, sample);
        sample.expected(reference)
    };
    let expected_outputs = threads::map(samples.iter().collect(), prepare);

    let untested = |row: &KernelRow| KernelTest {
        name: row.name,
        passes: 0,
        failures: Vec::new(),
        declined: "there is no sample for it".to_owned(),
    };
    let mut kernels: Vec<_> = rows.iter().map(untested).collect();
    for (sample, expected) in samples.iter().zip(expected_outputs) {
        let expected = expected?;
        let mut is_computed = false;
        for (row, kernel) in rows.iter().zip(&mut kernels) {
            if !(row.handles)(sample.call.op()) || (is_computed && kernel.has_run()) {
                continue;
            }
            interruption::check()?;
            let case = KernelCase {
                row,
                sample,
                expected: &expected,
            };
            is_computed |= tester.test(&case, kernel)?;
        }
    }
    Ok(DeviceTest::new(&tester.gpu, kernels))
}

/// Fills the cache of pipelines, so that the samples can compile in parallel. Whatever goes wrong here will do so again
/// under its kernel's name.
fn compile_first_choice(gpu: &Gpu, rows: &[KernelRow], sample: &Sample) {
    let switches = &gpu.capabilities().switches;
    for row in rows {
        let is_offered = (row.handles)(sample.call.op()) && !row.is_off(switches);
        if is_offered && gpu.built_ins.program(row, &sample.call).is_ok() {
            return;
        }
    }
}

/// One kernel on one sample.
struct KernelCase<'a> {
    row: &'a KernelRow,
    sample: &'a Sample,
    expected: &'a [HostTensor],
}

enum CaseOutcome {
    Passed,
    Declined(String),
    Failed(String),
}

impl KernelCase<'_> {
    fn run(&self, gpu: &Gpu) -> CaseOutcome {
        if self.row.is_off(&gpu.capabilities().switches) {
            return CaseOutcome::Declined(Declined::DISABLED.to_owned());
        }
        let program = gpu.built_ins.program(self.row, &self.sample.call);
        let checked =
            program.and_then(|program| self.sample.check(&gpu.executor, &program, self.expected));
        let Err(error) = checked else {
            return CaseOutcome::Passed;
        };
        let message = error.to_string();
        if error.kind() == ErrorKind::Unsupported && !message.contains(Declined::REJECTED) {
            CaseOutcome::Declined(message)
        } else {
            CaseOutcome::Failed(message)
        }
    }

    /// The shaders that the kernel has for the sample on this device, unless it declines.
    fn shaders(&self, gpu: &Gpu) -> Option<Vec<ShaderText>> {
        let probes = &gpu.built_ins.probes;
        let plan = probes.plan(self.row.plan, &self.sample.call).ok()?;
        Some(plan.shaders.into_iter().map(|shader| shader.text).collect())
    }
}

/// The device under test, and those like it that lack one technique or feature.
struct Tester {
    options: GpuOptions,
    gpu: Arc<Gpu>,
    /// By the name of what they lack. They are opened only after a failure.
    lesser_gpus: HashMap<String, Arc<Gpu>>,
}

impl Tester {
    fn open(options: GpuOptions) -> Result<Self> {
        Ok(Self {
            gpu: Gpu::open(&options)?,
            options,
            lesser_gpus: HashMap::new(),
        })
    }

    /// Adds the case's outcome to its kernel's, and returns whether it passed.
    fn test(&mut self, case: &KernelCase<'_>, kernel: &mut KernelTest) -> Result<bool> {
        match case.run(&self.gpu) {
            CaseOutcome::Passed => {
                kernel.passes += 1;
                return Ok(true);
            }
            CaseOutcome::Declined(reason) => kernel.declined = reason,
            CaseOutcome::Failed(cause) => {
                if is_lost(&self.gpu) {
                    self.gpu = Gpu::open(&self.options)?;
                }
                kernel.failures.push(KernelFailure {
                    sample: case.sample.to_string(),
                    cause,
                    remedy: self.remedy(case)?,
                });
            }
        }
        Ok(false)
    }

    /// The technique or feature without which the kernel passes, or else the kernel's own name. A driver's fault in
    /// a feature is likely to show in other calls too, and without it the work stays with the best kernel.
    fn remedy(&mut self, case: &KernelCase<'_>) -> Result<String> {
        let failed_shaders = case.shaders(&self.gpu);
        for name in Switches::within_kernels(self.gpu.capabilities().features) {
            let lesser = self.gpu_without(&name)?;
            // A kernel that fails only now and then must not clear a feature that it makes no use of.
            if case.shaders(&lesser) != failed_shaders
                && matches!(case.run(&lesser), CaseOutcome::Passed)
            {
                return Ok(name);
            }
        }
        Ok(case.row.name.to_owned())
    }

    fn gpu_without(&mut self, name: &str) -> Result<Arc<Gpu>> {
        if let Some(gpu) = self.lesser_gpus.get(name)
            && !is_lost(gpu)
        {
            return Ok(gpu.clone());
        }
        let gpu = Gpu::open(&self.options.clone().disable(name))?;
        self.lesser_gpus.insert(name.to_owned(), gpu.clone());
        Ok(gpu)
    }
}

fn is_lost(gpu: &Gpu) -> bool {
    gpu.executor.context.check().is_err()
}
