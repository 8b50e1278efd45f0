//! Copies between this backend's buffers and the buffers of a caller who shares its device.

use kernscope_registry::{Backend, Buffer};
use kernscope_tensor::{ErrorKind, Result, ensure};
use wgpu::BufferUsages;

use super::backend::Gpu;
use crate::memory::Storage;

/// Both copies stay on the GPU, and are submitted before the call returns, so they fall between the caller's
/// earlier and later submissions. They move whole 4-byte words.
impl Gpu {
    /// The device and the queue that this backend uses.
    pub fn wgpu(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.executor.context.device, &self.executor.context.queue)
    }

    /// A copy of the first `size` bytes of a buffer that has the usage `COPY_SRC`.
    pub fn import(&self, source: &wgpu::Buffer, size: usize) -> Result<Buffer> {
        let words = whole_words(source, size, BufferUsages::COPY_SRC)?;
        let buffer = self.allocate(size)?;
        self.copy(
            Storage::of(&buffer, size)?,
            words,
            |encoder, chunk, start, length| {
                encoder.copy_buffer_to_buffer(source, start, chunk, 0, length);
            },
        )?;
        Ok(buffer)
    }

    /// Copies the first `size` bytes of `source` to the start of a buffer that has the usage `COPY_DST`.
    pub fn export(&self, source: &Buffer, target: &wgpu::Buffer, size: usize) -> Result<()> {
        let words = whole_words(target, size, BufferUsages::COPY_DST)?;
        self.copy(
            Storage::of(source, size)?,
            words,
            |encoder, chunk, start, length| {
                encoder.copy_buffer_to_buffer(chunk, 0, target, start, length);
            },
        )
    }

    /// The copy has a submission to itself, so that a buffer which wgpu refuses loses no other work.
    fn copy(
        &self,
        storage: &Storage,
        size: u64,
        encode: impl Fn(&mut wgpu::CommandEncoder, &wgpu::Buffer, u64, u64),
    ) -> Result<()> {
        self.executor.stream.lock().flush()?;
        self.executor.context.guard(ErrorKind::Invalid, || {
            let label = Some("kernscope copy");
            let mut encoder = self
                .executor
                .context
                .device
                .create_command_encoder(&wgpu::CommandEncoderDescriptor { label });
            for (chunk, range) in storage.parts(size as usize) {
                encode(
                    &mut encoder,
                    &chunk.buffer,
                    range.start as u64,
                    range.len() as u64,
                );
            }
            self.executor.context.queue.submit([encoder.finish()]);
        })
    }
}

fn whole_words(buffer: &wgpu::Buffer, size: usize, usage: BufferUsages) -> Result<u64> {
    let size = (size as u64).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
    ensure!(
        buffer.usage().contains(usage),
        "the wgpu buffer lacks {usage:?}"
    );
    ensure!(
        size <= buffer.size(),
        "the copy takes {size} bytes, but the wgpu buffer has {}",
        buffer.size()
    );
    Ok(size)
}
