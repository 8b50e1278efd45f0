//! What a test of a device has found, and its text.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fmt;

use crate::device::adapter;
use crate::gpu::Gpu;

/// The outcome of testing each kernel on a GPU against the CPU. It prints as all that a bug report needs.
#[derive(Clone, Debug)]
pub struct DeviceTest {
    /// What is known of the device, each with its heading.
    facts: Vec<(&'static str, String)>,
    pub(super) kernels: Vec<KernelTest>,
}

/// What one kernel made of the samples.
#[derive(Clone, Debug)]
pub(super) struct KernelTest {
    pub(super) name: &'static str,
    /// The number of samples that it got right.
    pub(super) passes: usize,
    pub(super) failures: Vec<KernelFailure>,
    /// Why it did not take the last sample that it was offered.
    pub(super) declined: String,
}

#[derive(Clone, Debug)]
pub(super) struct KernelFailure {
    pub(super) sample: String,
    pub(super) cause: String,
    /// The name of the kernel, technique or feature without which it does not occur.
    pub(super) remedy: String,
}

impl KernelTest {
    pub(super) fn has_run(&self) -> bool {
        self.passes > 0 || !self.failures.is_empty()
    }
}

impl DeviceTest {
    pub(super) fn new(gpu: &Gpu, kernels: Vec<KernelTest>) -> Self {
        Self {
            facts: facts(gpu),
            kernels,
        }
    }

    /// Whether every kernel that this GPU can run gave the CPU's results.
    pub fn passed(&self) -> bool {
        self.kernels.iter().all(|kernel| kernel.failures.is_empty())
    }

    /// The names to give [`GpuOptions::disable`](crate::GpuOptions::disable), so that none of the failures occurs.
    pub fn remedies(&self) -> Vec<&str> {
        let failures = self.kernels.iter().flat_map(|kernel| &kernel.failures);
        let names: BTreeSet<_> = failures.map(|failure| failure.remedy.as_str()).collect();
        names.into_iter().collect()
    }

    fn write_summary(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tested = self.kernels.iter().filter(|kernel| kernel.has_run());
        let tested_count = tested.clone().count();
        if self.passed() {
            return write!(
                f,
                "All {tested_count} kernels that this device can run give the CPU's results."
            );
        }
        let failed_count = tested.filter(|kernel| !kernel.failures.is_empty()).count();
        writeln!(
            f,
            "{failed_count} of {tested_count} kernels failed. Please put all of this text in a bug report."
        )?;
        let names = self.remedies().join(",");
        write!(f, "To avoid the failures, pass --disable {names}")
    }
}

impl fmt::Display for DeviceTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name_lengths = self.kernels.iter().map(|kernel| kernel.name.len());
        let width = name_lengths.max().unwrap_or(0);
        for (heading, fact) in &self.facts {
            writeln!(f, "{heading:width$}  {fact}")?;
        }
        writeln!(f)?;
        for kernel in &self.kernels {
            let name = kernel.name;
            if !kernel.has_run() {
                writeln!(f, "{name:width$}  not used: {}", kernel.declined)?;
            } else if kernel.failures.is_empty() {
                writeln!(f, "{name:width$}  ok")?;
            }
            for failure in &kernel.failures {
                writeln!(f, "{name:width$}  FAILED on {}", failure.sample)?;
                writeln!(f, "{:width$}  {}", "", failure.cause)?;
                writeln!(f, "{:width$}  --disable {} avoids it", "", failure.remedy)?;
            }
        }
        writeln!(f)?;
        self.write_summary(f)
    }
}

/// All that decides which shaders a device is given, so that they can be generated again on another machine.
fn facts(gpu: &Gpu) -> Vec<(&'static str, String)> {
    let capabilities = gpu.capabilities();
    let info = adapter::info(&gpu.executor.context.device);
    let limits = &capabilities.limits;
    let subgroups = capabilities.subgroup_sizes;
    let version = env!("CARGO_PKG_VERSION");

    let identity = format!(
        "{}, vendor {:#06x}, device {:#06x}",
        gpu.name(),
        info.vendor,
        info.device
    );
    let workgroups = format!(
        "{} threads, {} bytes of memory, subgroups of {} to {}, {} at a time",
        limits.max_compute_invocations_per_workgroup,
        limits.max_compute_workgroup_storage_size,
        subgroups.min,
        subgroups.max,
        capabilities.compute_units,
    );
    let bindings = format!(
        "{} of {} bytes, and {} bytes of immediates",
        limits.max_storage_buffers_per_shader_stage,
        capabilities.chunk_bytes,
        limits.max_immediate_size,
    );
    let mut in_use = Vec::new();
    if capabilities.consecutive_lanes.get() == Some(&true) {
        in_use.push("shuffles".to_owned());
    }
    if capabilities.native_halves.get() == Some(&true) {
        in_use.push("the driver's rounding to f16".to_owned());
    }
    if let Some(units) = capabilities.matrix_units {
        in_use.push(format!("matrices of {0}×{0}", units.size));
    }
    let features = adapter::feature_names(capabilities.features).map(str::to_owned);
    vec![
        ("kernscope", format!("{version} on {OS}, {ARCH}")),
        ("adapter", identity),
        ("driver", gpu.driver()),
        ("features", list(features)),
        ("workgroups", workgroups),
        ("bindings", bindings),
        ("in use", list(in_use)),
        ("disabled", list(capabilities.switches.names_off())),
    ]
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    if items.is_empty() {
        "none".to_owned()
    } else {
        items.join(", ")
    }
}
