//! The backend: joins a device to its pool, its stream of work and its pipelines.

use std::sync::{Arc, atomic::AtomicU64};

use kernscope_registry::{Backend, Buffer, Memory, Pending, Registry};
use kernscope_tensor::{Bytes, ErrorKind, Result};
use parking_lot::Mutex;
use wgpu::BufferUsages;

use crate::adapter::{self, GpuOptions};
use crate::capabilities::Capabilities;
use crate::context::Context;
use crate::kernels::SelfCheck;
use crate::pool::Pool;
use crate::shader::Compiler;
use crate::storage::Storage;
use crate::stream::Stream;
use crate::tuner::Tuner;

/// A wgpu device as a [`Backend`].
///
/// Work is collected and submitted in batches, each as one compute pass. No wgpu failure reaches a panic.
/// One that loses work, such as a lost device, is the result of every later call.
pub struct Gpu {
    name: String,
    pub(crate) context: Context,
    pub(crate) capabilities: Capabilities,
    pub(crate) compiler: Compiler,
    pub(crate) stream: Mutex<Stream>,
    pub(crate) launches_made: AtomicU64,
    pub(crate) self_check: SelfCheck,
    pub(crate) tuner: Option<Tuner>,
    pool: Arc<Pool>,
    memory: Arc<Mutex<Memory>>,
}

impl Gpu {
    /// Opens a device of its own.
    pub fn open(options: &GpuOptions) -> Result<Arc<Self>> {
        options.switches.check()?;
        let adapter = adapter::choose(options)?;
        let (device, queue) = adapter::open(&adapter, options)?;
        let context = Context::new(device, queue, options.patience(&adapter));
        context.claim_handlers();
        Ok(Self::new(&adapter, context, options))
    }

    /// Shares the caller's device, and uses the features and limits with which it was opened. Its error
    /// handler and its callback for loss stay the caller's.
    pub fn from_wgpu(
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Arc<Self> {
        let options = GpuOptions::new();
        Self::new(
            adapter,
            Context::new(device.clone(), queue.clone(), options.patience(adapter)),
            &options,
        )
    }

    fn new(adapter: &wgpu::Adapter, context: Context, options: &GpuOptions) -> Arc<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let pool = Pool::new(&context, "kernscope tensor", usage, options.memory_limit);
        let name =
            adapter::name(&adapter.get_info()) + if options.portable { ", portable" } else { "" };
        let driver = adapter::driver(&adapter.get_info());
        Arc::new(Self {
            tuner: options
                .tuning
                .as_ref()
                .map(|tuning| Tuner::new(tuning, &name, &driver)),
            self_check: SelfCheck::default(),
            name,
            capabilities: Capabilities::new(adapter, &context.device, options.switches.clone()),
            compiler: Compiler::new(
                &context,
                adapter.get_downlevel_capabilities().flags,
                options.runtime_checks,
            ),
            stream: Mutex::new(Stream::new(&context, &pool)),
            launches_made: AtomicU64::new(0),
            context,
            pool,
            memory: Arc::default(),
        })
    }

    /// The name of the adapter, which says so if the device is [portable](GpuOptions::portable).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name by which [`GpuOptions::adapter`] selects this device's adapter.
    pub fn adapter_name(&self) -> String {
        adapter::name(&self.context.device.adapter_info())
    }

    /// The name and version of the driver.
    pub fn driver(&self) -> String {
        adapter::driver(&self.context.device.adapter_info())
    }

    /// The kinds of timestamp that this device lacks, by the names that [`GpuOptions::disable`] takes.
    pub fn missing_timestamps(&self) -> Vec<&'static str> {
        adapter::missing_timestamps(self.capabilities.features)
    }

    /// The built-in kernels, for this device.
    pub fn registry(self: &Arc<Self>) -> Registry {
        crate::kernels::registry(self)
    }

    fn lease(&self, size: usize, not_in_batch: Option<u64>) -> Result<Buffer> {
        let page = |size| self.making_room(|| self.pool.lease(size, not_in_batch));
        Storage::new(size, self.capabilities.page_bytes, &self.memory, page).map(Buffer::new)
    }

    /// If memory is short, this frees all that is idle and tries once more.
    fn making_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.trim();
                allocate()
            }
            allocated => allocated,
        }
    }
}

impl Backend for Gpu {
    fn allocate(&self, size: usize) -> Result<Buffer> {
        self.lease(size, None)
    }

    fn upload(&self, data: &Bytes) -> Result<Buffer> {
        // Writing to a buffer that the open batch uses would force a submit.
        let batch = self.stream.lock().batch();
        let buffer = self.lease(data.len(), Some(batch))?;
        self.write(&buffer, data).map(|()| buffer)
    }

    fn write(&self, buffer: &Buffer, data: &Bytes) -> Result<()> {
        let storage = Storage::of(buffer, data.len())?;
        let mut stream = self.stream.lock();
        storage
            .parts(data.len())
            .try_for_each(|(page, range)| stream.write(page, &data[range]))
    }

    fn read(&self, buffer: &Buffer, size: usize) -> Result<Pending<Bytes>> {
        let storage = Storage::of(buffer, size)?;
        self.making_room(|| self.stream.lock().read(storage, size))
    }

    fn submit(&self, wait: bool) -> Result<()> {
        if wait {
            self.stream.lock().flush_before_wait()?;
            self.context.wait()
        } else {
            self.stream.lock().flush_and_watch()
        }
    }

    fn memory(&self) -> Memory {
        let mut memory = *self.memory.lock();
        memory.bytes_reserved = self.pool.reserved_bytes();
        memory
    }

    fn trim(&self) {
        // A buffer's memory is only freed once the work on it is done. A failure stays, for the next call.
        let _ = self.submit(true);
        self.stream.lock().trim();
    }
}
