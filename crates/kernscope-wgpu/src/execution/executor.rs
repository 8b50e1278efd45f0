//! Joins a device to its memory, its stream of work and its pipelines.

use std::sync::Arc;

use kernscope_registry::{Backend, Buffer, Memory, MemoryCounter, Pending};
use kernscope_tensor::{Bytes, ErrorKind, Result};
use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::pipelines::PipelineCache;
use crate::codegen::Shader;
use crate::device::{Capabilities, DeviceContext, DeviceOptions, OpenDevice};
use crate::memory::{BufferPool, GpuStorage};
use crate::shader::{Compiler, Pipeline};
use crate::stream::Stream;

const TENSOR_USAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST);

/// A browser tells later whether an allocation succeeded. From this size on the answer is worth a wait, so that a
/// failure can be tried again.
const CONFIRMED_BYTES: usize = 16 << 20;

/// All that it takes to run shaders on one device. It knows no kernel.
pub(crate) struct Executor {
    pub(crate) context: DeviceContext,
    pub(crate) capabilities: Capabilities,
    pub(crate) compiler: Compiler,
    pub(crate) stream: Mutex<Stream>,
    pipelines: PipelineCache,
    pool: Arc<BufferPool>,
    memory: Arc<Mutex<MemoryCounter>>,
}

impl Executor {
    pub(crate) fn new(device: OpenDevice, options: &DeviceOptions) -> Self {
        let context = device.context;
        let pool = Arc::new(BufferPool::new(
            &context,
            "kernscope tensor",
            TENSOR_USAGE,
            options.memory_limit,
        ));
        let stream = Stream::new(&context, &device.capabilities, &pool);
        Self {
            capabilities: device.capabilities,
            compiler: Compiler::new(&context, device.downlevel, options.runtime_checks),
            stream: Mutex::new(stream),
            pipelines: PipelineCache::default(),
            context,
            pool,
            memory: Arc::default(),
        }
    }

    /// The pipeline of a built-in shader, which is compiled on first use. This waits for a browser's answer, since
    /// after a rejection only selection can turn to the next kernel.
    pub(super) fn pipeline(&self, shader: &Shader) -> Result<Arc<Pipeline>> {
        let pipeline = self.pipelines.get_or_compile(&self.compiler, shader)?;
        pipeline.wait_for_built_in()?;
        Ok(pipeline)
    }

    /// Has a browser compile a built-in shader in the background. The cache keeps the outcome, even an error.
    pub(crate) fn start_compiling(&self, shader: &Shader) {
        drop(self.pipelines.get_or_compile(&self.compiler, shader));
    }

    /// A buffer of each size.
    pub(crate) fn allocate_each(&self, sizes: &[usize]) -> Result<Vec<Buffer>> {
        sizes.iter().map(|&size| self.allocate(size)).collect()
    }

    /// A buffer that counts neither in the device's memory figures nor towards its limit, which are about tensors.
    pub(crate) fn allocate_for_probe(&self, size: usize) -> Result<Buffer> {
        let pool = BufferPool::new(&self.context, "kernscope probe", TENSOR_USAGE, None);
        let uncounted = Arc::default();
        let lease_chunk = |bytes| pool.lease(bytes, None);
        GpuStorage::new(size, self.capabilities.chunk_bytes, &uncounted, lease_chunk)
            .map(Buffer::new)
    }

    fn lease(&self, size: usize, not_in_batch: Option<u64>) -> Result<Buffer> {
        let lease_once = |bytes| {
            let lease = self.pool.lease(bytes, not_in_batch)?;
            if bytes >= CONFIRMED_BYTES {
                let place = format_args!("allocating {bytes} bytes");
                lease.validity.wait().map_err(|error| error.at(place))?;
            }
            Ok(lease)
        };
        let lease_chunk = |bytes| self.retry_after_trim(|| lease_once(bytes));
        let storage = GpuStorage::new(
            size,
            self.capabilities.chunk_bytes,
            &self.memory,
            lease_chunk,
        )?;
        Ok(Buffer::new(storage))
    }

    /// Queues a copy of `data` to a buffer, from the byte `start` on, which is a multiple of four.
    fn write_at(&self, buffer: &Buffer, start: usize, data: &[u8]) -> Result<()> {
        let end = start + data.len();
        let storage = GpuStorage::of(buffer, end)?;
        let mut stream = self.stream.lock();
        for (chunk, range) in storage.chunks(end).filter(|(_, range)| range.end > start) {
            let first = range.start.max(start);
            stream.write(
                chunk,
                first - range.start,
                &data[first - start..range.end - start],
            )?;
        }
        Ok(())
    }

    /// If memory is short, this frees all that is idle and tries once more.
    fn retry_after_trim<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.trim();
                allocate()
            }
            allocated => allocated,
        }
    }

    /// Submits the open batch and waits for it, for a user's call. Probes and the tuner wait with
    /// [`Backend::submit`], since they would keep an interruption as their result.
    pub(crate) fn wait_unless_interrupted(&self) -> Result<()> {
        self.context.wait_to_submit()?;
        self.stream.lock().flush_before_wait()?;
        self.context.wait_unless_interrupted()
    }
}

impl Backend for Executor {
    fn allocate(&self, size: usize) -> Result<Buffer> {
        self.lease(size, None)
    }

    fn upload(&self, data: &Bytes) -> Result<Buffer> {
        self.upload_pieces(data.len(), &mut std::iter::once(Ok(data.clone())))
    }

    fn upload_pieces(
        &self,
        size: usize,
        pieces: &mut dyn Iterator<Item = Result<Bytes>>,
    ) -> Result<Buffer> {
        // Writing to a buffer that the open batch uses would force a submit.
        let batch = self.stream.lock().batch();
        let buffer = self.lease(size, Some(batch))?;
        let mut start = 0;
        for piece in pieces {
            let piece = piece?;
            self.write_at(&buffer, start, &piece)?;
            start += piece.len();
        }
        Ok(buffer)
    }

    fn write(&self, buffer: &Buffer, data: &Bytes) -> Result<()> {
        self.write_at(buffer, 0, data)
    }

    fn read(&self, buffer: &Buffer, size: usize) -> Result<Pending<Bytes>> {
        let storage = GpuStorage::of(buffer, size)?;
        self.retry_after_trim(|| self.stream.lock().read(storage, size))
    }

    fn submit(&self, wait: bool) -> Result<()> {
        if wait {
            self.stream.lock().flush_before_wait()?;
            self.context.wait()
        } else {
            self.stream.lock().flush_and_poll()
        }
    }

    fn memory(&self) -> Memory {
        let mut memory = self.memory.lock().memory();
        memory.bytes_reserved = self.pool.reserved_bytes();
        memory
    }

    fn trim(&self) {
        // A buffer's memory is only freed once the work on it is done. A failure stays, for the next call.
        let _ = self.submit(true);
        self.stream.lock().trim();
    }
}
