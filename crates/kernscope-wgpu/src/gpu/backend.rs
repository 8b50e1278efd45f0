//! Ties a device to the built-in kernels.

use std::sync::Arc;

use kernscope_registry::{Backend, Buffer, Memory, Pending, Registry};
use kernscope_tensor::{Bytes, Result};

use super::options::GpuOptions;
use crate::device::{Capabilities, OpenDevice, Technique, adapter};
use crate::execution::Executor;
use crate::selection::{self, BuiltIns};
use crate::tuner::Tuner;

/// A wgpu device as a [`Backend`].
///
/// Work is collected and submitted in batches, each as one compute pass. No wgpu failure reaches a panic.
/// One that loses work, such as a lost device, is the result of every later call.
pub struct Gpu {
    name: String,
    driver: String,
    pub(crate) executor: Arc<Executor>,
    pub(crate) built_ins: Arc<BuiltIns>,
}

impl Gpu {
    /// Opens a device of its own.
    pub fn open(options: &GpuOptions) -> Result<Arc<Self>> {
        options.device.switches.check(selection::kernel_names())?;
        Ok(Self::new(OpenDevice::open(&options.device)?, options))
    }

    /// Shares the caller's device, and uses the features and limits with which it was opened. Its error
    /// handler and its callback for loss stay the caller's.
    pub fn from_wgpu(
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Arc<Self> {
        let options = GpuOptions::new();
        let device = OpenDevice::adopt(adapter, device.clone(), queue.clone(), &options.device);
        Self::new(device, &options)
    }

    /// Opens a device whose capabilities `adjust` has changed.
    #[cfg(test)]
    pub(crate) fn claiming(adjust: impl FnOnce(&mut Capabilities)) -> Arc<Self> {
        let options = GpuOptions::new();
        let mut device = OpenDevice::open(&options.device).unwrap();
        adjust(&mut device.capabilities);
        Self::new(device, &options)
    }

    pub(crate) fn new(device: OpenDevice, options: &GpuOptions) -> Arc<Self> {
        let mut name = adapter::name(&device.info);
        if options.device.portable {
            name.push_str(", portable");
        }
        let driver = device.driver.clone();
        let tuner = options
            .tuning
            .as_ref()
            .map(|tuning| Tuner::new(tuning, &name, &driver));
        let executor = Arc::new(Executor::new(device, &options.device));
        let built_ins = Arc::new(BuiltIns::new(&executor, tuner));
        Arc::new(Self {
            name,
            driver,
            executor,
            built_ins,
        })
    }

    /// The name of the adapter, which says so if the device is [portable](GpuOptions::portable).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name by which [`GpuOptions::adapter`] selects this device's adapter.
    pub fn adapter_name(&self) -> String {
        adapter::name(&adapter::info(&self.executor.context.device))
    }

    /// The name and version of the driver.
    pub fn driver(&self) -> String {
        self.driver.clone()
    }

    /// Whether the adapter is a driver that computes on the CPU, such as Mesa's lavapipe.
    pub fn is_software(&self) -> bool {
        self.executor.context.is_software
    }

    /// The kinds of timestamp that this device lacks, by the names that [`GpuOptions::disable`] takes.
    pub fn missing_timestamps(&self) -> Vec<&'static str> {
        let capabilities = self.capabilities();
        let mut missing = adapter::missing_timestamps(capabilities.features);
        if !capabilities.switches.allows(Technique::FineTimestamps) {
            missing.push(Technique::FineTimestamps.name());
        }
        missing
    }

    /// The built-in kernels, for this device.
    pub fn registry(self: &Arc<Self>) -> Registry {
        selection::registry(&self.built_ins)
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.executor.capabilities
    }
}

impl Backend for Gpu {
    fn allocate(&self, size: usize) -> Result<Buffer> {
        self.executor.allocate(size)
    }

    fn upload(&self, data: &Bytes) -> Result<Buffer> {
        self.executor.upload(data)
    }

    fn upload_pieces(
        &self,
        size: usize,
        pieces: &mut dyn Iterator<Item = Result<Bytes>>,
    ) -> Result<Buffer> {
        self.executor.upload_pieces(size, pieces)
    }

    fn write(&self, buffer: &Buffer, data: &Bytes) -> Result<()> {
        self.executor.write(buffer, data)
    }

    fn read(&self, buffer: &Buffer, size: usize) -> Result<Pending<Bytes>> {
        self.executor.read(buffer, size)
    }

    fn submit(&self, wait: bool) -> Result<()> {
        if wait {
            self.executor.wait_unless_interrupted()
        } else {
            self.executor.submit(false)
        }
    }

    fn memory(&self) -> Memory {
        self.executor.memory()
    }

    fn trim(&self) {
        self.executor.trim();
    }
}
