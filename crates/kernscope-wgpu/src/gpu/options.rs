//! How to open a GPU.

use std::time::Duration;

use crate::device::DeviceOptions;
use crate::tuner::Tuning;

/// How to open a GPU. By default: the best adapter, with all that it offers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GpuOptions {
    pub(super) device: DeviceOptions,
    pub(super) tuning: Option<Tuning>,
}

impl GpuOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the best adapter whose [name](crate::Adapter::name) contains `name`, in any case.
    pub fn adapter(mut self, name: &str) -> Self {
        self.device.adapter_name = Some(name.to_owned());
        self
    }

    /// Keeps to WebGPU's default limits and uses no optional feature, as a phone or a browser might.
    pub fn portable(mut self, portable: bool) -> Self {
        self.device.portable = portable;
        self
    }

    /// Takes no more than this many bytes for tensors. An allocation past it fails as if the device were full.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.device.memory_limit = Some(bytes);
        self
    }

    /// Gives the device up as lost when one wait for it lasts this long. By default that is ten minutes, and a
    /// software driver may take as long as it needs.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.device.timeout = Some(timeout);
        self
    }

    /// Keeps wgpu's bounds and loop checks in the built-in kernels, which can halve their speed. Users'
    /// kernels always have them.
    pub fn runtime_checks(mut self, runtime_checks: bool) -> Self {
        self.device.runtime_checks = runtime_checks;
        self
    }

    /// Turns off a built-in kernel, a technique of one, or one of the [features](crate::Adapter::features), so that
    /// the next best way is taken. A name that is none of these fails the opening, with a list of them.
    pub fn disable(mut self, name: &str) -> Self {
        self.device.switches.turn_off(name);
        self
    }

    /// Times the ways to run each new matmul and convolution, where otherwise an estimate chooses one. That
    /// takes up to a few seconds for each shape, and results may then differ in rounding from device to device.
    pub fn tune(mut self, tuning: Tuning) -> Self {
        self.tuning = Some(tuning);
        self
    }
}
